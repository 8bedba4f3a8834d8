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
constexpr const char* kAccessGroup = "Access and logs";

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
      "For requests, decoded pictures and replies, such as 512MiB (default: "
      "a quarter of the cgroup's or the machine's memory)",
      kMiB);
  AddSize(app, "--max-request-size", limits.max_request_bytes,
          "One message or body (default: 256MiB, or half the budget)", kKiB,
          INT32_MAX);
  AddSize(app, "--max-run-memory", limits.max_run_bytes,
          "The working memory of one run (default: 4GiB, or half the memory)",
          kKiB);
  AddSize(app, "--plan-cache-size", options.plan_cache_bytes,
          "The plans that each model keeps for its shapes (default: 64MiB)",
          kKiB);
  AddCount(app, "--max-pictures", options.picture_limits.pictures,
           "In one request", PictureLimits::kMostPictures);
  AddCount(app, "--max-picture-pixels", options.max_picture_pixels,
           "In one picture");
  AddCount(app, "--max-request-pixels", options.picture_limits.pixels,
           "In all pictures of one request", INT64_MAX);
  AddCount(app, "--max-loop-iterations", options.max_loop_iterations,
           "In one run", INT64_MAX);
  AddCount(app, "--max-queue-size", options.max_queue_size,
           "Requests that wait for one model");
  AddCount(app, "--max-grpc-calls", limits.max_calls,
           "Open calls and streams (default: 8192, or fewer in little memory)");
  AddCount(app, "--max-http-connections", limits.max_http_connections,
           "Not counting probes (default: 4096, or a quarter of ulimit -Hn)");
}

void AddTimes(CLI::App& app, ServerOptions& options) {
  Limits& limits = options.limits;
  AddTime(app, "--max-queue-ms", limits.max_queue_time,
          "How long a request with no deadline may wait", {"MS", 1e-3}, 1)
      ->group(kLimitsGroup);
  const auto add = [&](const char* name, Clock::duration& time,
                       const char* help, double least) {
    AddTime(app, name, time, help, {"S", 1}, least)->group(kLimitsGroup);
  };
  add("--idle-secs", limits.idle_time,
      "Ends a connection that is idle, or a message that stalls, for so long",
      0.1);
  add("--idle-stream-secs", limits.idle_stream_time,
      "Ends a stream that sends nothing for so long", 0.1);
  add("--max-connection-secs", limits.max_connection_time,
      "Asks a gRPC client to connect anew after this long, so that it finds "
      "new replicas; its calls go on. 0 is never",
      0);
  add("--stall-secs", options.stall_time,
      "Fails liveness when work or a port is stuck for so long", 0.001);
  add("--exit-delay-secs", options.exit_delay,
      "After SIGTERM, fail readiness but serve on for so long", 0);
  add("--exit-timeout-secs", options.grace_time,
      "After that, how long the accepted requests have to finish", 0);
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
              "Serve gRPC and HTTP over TLS with this PEM certificate chain");
  certificate->needs(AddFile(app, "--tls-key", options.tls.key, "Its key")
                         ->needs(certificate));
  AddFile(app, "--tls-client-ca", options.tls.client_ca,
          "Let in only clients with a certificate from these authorities")
      ->needs(certificate);
  AddFile(app, "--token-file", options.token_file,
          "Let in only calls with one of these bearer tokens, one a line");
  AddFile(app, "--admin-token-file", options.admin_token_file,
          "The tokens that may also load and unload models");

  const auto add_list = [&](const char* name, std::vector<std::string>& list,
                            const char* type, const char* help) {
    app.add_option(name, list, help)
        ->allow_extra_args(false)
        ->delimiter(',')
        ->type_name(type)
        ->group(kAccessGroup);
  };
  add_list("--allow-origin", options.cross_site.origins, "ORIGIN",
           "Let pages from here, such as https://app.example.com, call over "
           "HTTP; repeatable");
  add_list("--allow-host", options.cross_site.hosts, "NAME",
           "Answer HTTP only under this name, localhost and IP addresses "
           "(default: on loopback, only the latter); repeatable");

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
         "plain or json (default: plain)")
      ->transform(CLI::IsMember(formats, CLI::ignore_case).description(""))
      ->type_name("FORMAT")
      ->group(kAccessGroup);
  app.add_flag("--log-requests", options.logs_requests,
               "Log every call, and not only some that fail")
      ->group(kAccessGroup);
}

void AddTritonsLimits(CLI::App& app, Limits& limits) {
  AddSize(app, "--http-max-input-size", limits.max_http_body_bytes,
          "Triton's: as --max-request-size, for HTTP alone", 1);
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
      "Triton's: as --max-connection-secs");
  add("--grpc-max-connection-age-grace", limits.connection_grace_time,
      "Triton's: then cuts the connection's calls after this long (default: "
      "never)");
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
  app.add_flag("--grpc-use-ssl", on->plain, "Triton's: TLS for gRPC alone")
      ->group(kAccessGroup);
  app.add_flag("--grpc-use-ssl-mutual", on->mutual, "Triton's: mutual TLS")
      ->group(kAccessGroup);
  AddFile(app, "--grpc-server-cert", files.certificate, "As --tls-cert");
  AddFile(app, "--grpc-server-key", files.key, "As --tls-key");
  AddFile(app, "--grpc-root-cert", files.client_ca, "As --tls-client-ca");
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
