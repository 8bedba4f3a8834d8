#include "server/flags/guard_flags.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"

namespace inferry {
namespace {

constexpr size_t kKiB = size_t{1} << 10;
constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kMostBytes = size_t{1} << 50;
constexpr double kMostSeconds = 1e6;
constexpr const char* kLimitsGroup = "Limits";
constexpr const char* kAccessGroup = "Access, logs and traces";

struct TimeUnit {
  const char* name;
  double seconds;
};

CLI::Option* AddTime(CLI::App& app, const std::string& name,
                     Clock::duration& time, const std::string& help,
                     TimeUnit unit, double least) {
  const double most = kMostSeconds / unit.seconds;
  const auto set = [=, &time](double count) {
    // Written so that NaN fails too.
    const bool fits = count >= least && count <= most;
    if (!fits) {
      throw CLI::ValidationError(name,
                                 absl::StrCat("must be from ", least, " to ",
                                              static_cast<int64_t>(most)));
    }
    time = DurationOf(count * unit.seconds);
  };
  return app
      .add_option_function<double>(
          name, set,
          absl::StrCat(help, " (default: ", Seconds(time) / unit.seconds, ")"))
      ->type_name(unit.name);
}

void AddSize(CLI::App& app, const std::string& name, size_t& bytes,
             const std::string& help, size_t least, size_t most = kMostBytes) {
  app.add_option(name, bytes, help)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->check(CLI::Range(least, most).description(""))
      ->type_name("SIZE")
      ->group(kLimitsGroup);
}

// A `count` of 0 has a default that the help must state.
template <typename Count>
void AddCount(CLI::App& app, const std::string& name, Count& count,
              const std::string& help, int64_t most = INT32_MAX) {
  app.add_option(
         name, count,
         count == 0 ? help : absl::StrCat(help, " (default: ", count, ")"))
      ->check(CLI::Range(int64_t{1}, most).description(""))
      ->type_name("N")
      ->group(kLimitsGroup);
}

void AddSizes(CLI::App& app, ServerOptions& options) {
  Limits& limits = options.limits;
  AddSize(
      app, "--memory-budget", limits.memory_budget,
      "Memory for requests, decoded pictures and replies, at least 1MiB. New "
      "requests may fill 75% of it, and one model's 50%; further ones are "
      "rejected with a retry hint (default: a quarter of the memory limit)",
      kMiB);
  AddSize(app, "--max-request-size", limits.max_request_bytes,
          "Maximum size of a gRPC message or HTTP body, before and after "
          "decompression, from 1KiB to under 2GiB. A larger one gets "
          "RESOURCE_EXHAUSTED or 413. gRPC may buffer twice this, and at least "
          "64MiB (default: 256MiB, or half of --memory-budget if less)",
          kKiB, INT32_MAX);
  AddSize(app, "--max-run-memory", limits.max_run_bytes,
          "Maximum working memory of one batch. Concurrent batches may each "
          "use this much (default: 4GiB, or half the memory limit if less)",
          kKiB);
  AddSize(app, "--plan-cache-size", options.plan_cache_bytes,
          "Memory for each model's execution plans, one per input shape. "
          "Rarely used ones are evicted when it is full (default: 64MiB)",
          kKiB);
  AddCount(app, "--max-pictures", options.picture_limits.pictures,
           "Maximum number of pictures in a request, up to 16000. More get "
           "INVALID_ARGUMENT",
           PictureLimits::kMostPictures);
  AddCount(app, "--max-picture-pixels", options.max_picture_pixels,
           "Maximum number of pixels in a picture, read from its header. More "
           "get INVALID_ARGUMENT");
  AddCount(app, "--max-request-pixels", options.picture_limits.pixels,
           "Maximum number of pixels in all pictures of a request. More get "
           "INVALID_ARGUMENT",
           INT64_MAX);
  AddCount(app, "--max-loop-iterations", options.max_loop_iterations,
           "Maximum total iterations of a model's loops in one run. More get "
           "RESOURCE_EXHAUSTED",
           INT64_MAX);
  AddCount(app, "--max-queue-size", options.max_queue_size,
           "Maximum number of queued requests per model. Further ones are "
           "rejected with a retry hint");
  AddCount(app, "--max-grpc-calls", limits.max_calls,
           "Maximum number of open gRPC calls and streams. Further ones are "
           "rejected with a retry hint. Health checks do not count, and health "
           "watches count separately (default: 8192, or one per 64KiB that "
           "gRPC may buffer if fewer)");
  AddCount(app, "--max-http-connections", limits.max_http_connections,
           "Maximum number of HTTP connections. Further ones are rejected with "
           "a retry hint. Health probes have up to 256 more (default: 4096, or "
           "a quarter of ulimit -Hn if less)");
}

void AddTimes(CLI::App& app, ServerOptions& options) {
  Limits& limits = options.limits;
  AddTime(
      app, "--max-queue-ms", limits.max_queue_time,
      "Maximum queue time of a request that has no deadline, and maximum wait "
      "for free memory. The request is then rejected with a retry hint",
      {"MS", 1e-3}, 1)
      ->group(kLimitsGroup);
  const auto add = [&](const char* name, Clock::duration& time,
                       const char* help, double least) {
    AddTime(app, name, time, help, {"S", 1}, least)->group(kLimitsGroup);
  };
  add("--idle-secs", limits.idle_time,
      "Close a connection that is idle, or cancel a message that stalls, for "
      "this many seconds",
      0.1);
  add("--idle-stream-secs", limits.idle_stream_time,
      "End a gRPC stream with UNAVAILABLE after this many seconds without a "
      "message",
      0.1);
  add("--max-connection-secs", limits.max_connection_time,
      "Ask a gRPC client to reconnect after this many seconds, so that it "
      "finds new replicas. Calls in progress continue. 0 means never",
      0);
  add("--stall-secs", options.stall_time,
      "Fail the liveness probe if a port is stuck, or work is waiting and no "
      "batch starts or ends, for this many seconds",
      0.001);
  add("--exit-delay-secs", options.exit_delay,
      "After SIGTERM, fail readiness but keep serving for this many seconds, "
      "so that a load balancer can notice",
      0);
  add("--exit-timeout-secs", options.grace_time,
      "Seconds that accepted requests have to finish at shutdown, after "
      "--exit-delay-secs. The rest get UNAVAILABLE",
      0);
}

CLI::Option* AddFile(CLI::App& app, const std::string& name, std::string& path,
                     const std::string& help) {
  // An unset variable in a script must not leave the server open.
  const auto is_named = [](const std::string& text) {
    return text.empty() ? "needs the path of a file" : "";
  };
  return app.add_option(name, path, help)
      ->check(is_named)
      ->type_name("FILE")
      ->group(kAccessGroup);
}

void AddAccess(CLI::App& app, ServerOptions& options) {
  CLI::Option* certificate =
      AddFile(app, "--tls-cert", options.tls.certificate,
              "Serve gRPC and HTTP over TLS 1.2 or later with this PEM "
              "certificate, followed by its chain. The file is reread every "
              "second, so renewal needs no restart");
  certificate->needs(AddFile(app, "--tls-key", options.tls.key,
                             "Unencrypted PEM private key for --tls-cert")
                         ->needs(certificate));
  AddFile(app, "--tls-client-ca", options.tls.client_ca,
          "Require client certificates (mutual TLS) issued by the CAs in this "
          "PEM file. Needs --tls-cert")
      ->needs(certificate);
  AddFile(app, "--token-file", options.token_file,
          "Require a bearer token from this file on all calls but health "
          "probes. It has one token per line, and # starts a comment line. It "
          "is reread four times a second. Loading and unloading then need "
          "--admin-token-file");
  AddFile(app, "--admin-token-file", options.admin_token_file,
          "Require a bearer token from this file to load and unload models. "
          "These tokens also work for all other calls");

  const auto add_list = [&](const char* name, std::vector<std::string>& list,
                            const char* type, const char* help) {
    app.add_option(name, list, help)
        ->allow_extra_args(false)
        ->delimiter(',')
        ->type_name(type)
        ->group(kAccessGroup);
  };
  add_list("--allow-origin", options.cross_site.origins, "ORIGIN",
           "Allow browser requests (CORS) from this origin, such as "
           "https://app.example.com, or * for any. Other origins get 403 "
           "without a valid token. Repeatable, or a list with commas");
  add_list("--allow-host", options.cross_site.hosts, "NAME",
           "Accept only this HTTP Host name, localhost and IP addresses, to "
           "stop DNS rebinding; * accepts any. Other names get 403 without a "
           "valid token. Repeatable, or a list with commas (default: none if "
           "the server listens on loopback, else *)");

  app.add_flag("--allow-client-shm", options.shared_memory.is_allowed,
               "Let clients on loopback pass tensors in system shared memory")
      ->group(kAccessGroup);
  app.add_option("--client-shm-prefix", options.shared_memory.key_prefix,
                 "Accept only shared memory keys that start with this "
                 "(default: any key)")
      ->type_name("PREFIX")
      ->group(kAccessGroup);

  // Triton's two formats differ only in how they write the time.
  const std::map<std::string, LogFormat> formats = {
      {"plain", LogFormat::kPlain},
      {"json", LogFormat::kJson},
      {"default", LogFormat::kPlain},
      {"ISO8601", LogFormat::kPlain}};
  app.add_option_function<std::string>(
         "--log-format",
         [&, formats](const std::string& name) {
           options.log_format = formats.at(name);
         },
         "Format of the log on standard error: plain, or json for one object "
         "per line (default: plain)")
      ->transform(CLI::IsMember(formats, CLI::ignore_case).description(""))
      ->type_name("FORMAT")
      ->group(kAccessGroup);
  app.add_flag("--log-requests", options.logs_requests,
               "Log every call except health probes. Otherwise only failed "
               "calls are logged, up to 20 per second")
      ->group(kAccessGroup);
}

void AddTritonsLimits(CLI::App& app, Limits& limits) {
  AddSize(app, "--http-max-input-size", limits.max_http_body_bytes,
          "Triton's flag: maximum size of an HTTP body. A larger one gets 413 "
          "(default: --max-request-size)",
          1);
  const auto add = [&](const char* name, Clock::duration& time,
                       const char* help) {
    app.add_option_function<int>(
           name,
           [&time](int count) {
             if (count > 0) time = std::chrono::milliseconds(count);
           },
           help)
        ->check(CLI::Range(0, INT32_MAX).description(""))
        ->type_name("MS")
        ->group(kLimitsGroup);
  };
  add("--grpc-max-connection-age", limits.max_connection_time,
      "Triton's flag: --max-connection-secs in milliseconds (default: no "
      "limit)");
  add("--grpc-max-connection-age-grace", limits.connection_grace_time,
      "Triton's flag: cancel a gRPC connection's calls this many milliseconds "
      "after it reaches its maximum age (default: never)");
}

void ParseEach(const char* flag, std::vector<std::string>& list,
               absl::StatusOr<std::string> (*parse)(absl::string_view)) {
  for (std::string& entry : list) {
    const absl::StatusOr<std::string> parsed = parse(entry);
    if (!parsed.ok())
      throw CLI::ValidationError(flag, std::string(parsed.status().message()));
    entry = *parsed;
  }
}

void AddTritonsTls(CLI::App& app, TlsFiles& files) {
  struct Switches {
    bool plain = false;
    bool mutual = false;
  };
  const auto on = std::make_shared<Switches>();
  app.add_flag("--grpc-use-ssl", on->plain,
               "Triton's flag: use TLS on the gRPC port only. Needs "
               "--grpc-server-cert and --grpc-server-key")
      ->group(kAccessGroup);
  app.add_flag("--grpc-use-ssl-mutual", on->mutual,
               "Triton's flag: use mutual TLS on the gRPC port only. Needs "
               "--grpc-root-cert. With --tls-client-ca, use this instead of "
               "--grpc-use-ssl")
      ->group(kAccessGroup);
  AddFile(app, "--grpc-server-cert", files.certificate,
          "Triton's flag: PEM certificate chain for the gRPC port");
  AddFile(app, "--grpc-server-key", files.key,
          "Triton's flag: PEM private key for --grpc-server-cert");
  AddFile(
      app, "--grpc-root-cert", files.client_ca,
      "Triton's flag: PEM file of the CAs that issue gRPC client certificates");
  app.final_callback([on, &files] {
    if (!on->mutual) files.client_ca.clear();
    if (!on->plain && !on->mutual) {
      if (files.certificate.empty() && files.key.empty()) return;
      throw CLI::RequiresError("--grpc-server-cert", "--grpc-use-ssl");
    }
    if (files.certificate.empty() || files.key.empty()) {
      throw CLI::RequiresError("--grpc-use-ssl",
                               "--grpc-server-cert and --grpc-server-key");
    }
    if (on->mutual && files.client_ca.empty())
      throw CLI::RequiresError("--grpc-use-ssl-mutual", "--grpc-root-cert");
  });
}

}  // namespace

void AddGuardFlags(CLI::App& app, ServerOptions& options) {
  AddSizes(app, options);
  AddTimes(app, options);
  AddTritonsLimits(app, options.limits);
  AddAccess(app, options);
  AddTritonsTls(app, options.grpc_tls);
}

void CompleteGuardOptions(ServerOptions& options) {
  ParseEach("--allow-origin", options.cross_site.origins, ParseOrigin);
  ParseEach("--allow-host", options.cross_site.hosts, ParseHostName);
  // Triton's may be any size, and no body of ours can.
  size_t& body_bytes = options.limits.max_http_body_bytes;
  body_bytes = std::min<size_t>(body_bytes, INT32_MAX);
  // Triton's flags would replace it for gRPC, and let anyone in there.
  if (!options.tls.client_ca.empty() && !options.grpc_tls.certificate.empty() &&
      options.grpc_tls.client_ca.empty()) {
    throw CLI::RequiresError("--grpc-use-ssl beside --tls-client-ca",
                             "--grpc-use-ssl-mutual");
  }
}

void AddSeconds(CLI::App& app, const std::string& name, Clock::duration& time,
                const std::string& help) {
  AddTime(app, name, time, help, {"S", 1}, 0.001);
}

}  // namespace inferry
