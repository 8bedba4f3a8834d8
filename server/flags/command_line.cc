#include "server/flags/command_line.h"

#include <algorithm>
#include <iostream>
#include <map>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "engine/parallel/thread_pool.h"
#include "flags/cache_flags.h"
#include "flags/manual.h"
#include "flags/misspelt_variables.h"
#include "flags/variables.h"
#include "server/flags/guard_flags.h"
#include "server/flags/trace_settings.h"
#include "server/flags/triton_flags.h"

namespace inferry {
namespace {

constexpr int kUsageError = 2;
constexpr int kMaxFixedBatchSize = 1024;
constexpr int kMaxHttpThreads = 256;

constexpr const char* kFooter = R"(Examples:
  inferry-server resnet50.onnx detr-resnet-50/
  inferry-server --model-repository /models --host 0.0.0.0

A switch is off unless it has a default, and also takes =true or =false.
A SIZE is in bytes, or has a unit, such as 512MiB or 2GB.
Port 0 picks a free port, and the log says which.
--man-page prints the manual page, and --bash-completion a script for bash.
The memory limit is the smaller of the machine's memory and the cgroup's limit.
Triton's flags that do not apply, such as --log-verbose, only log a warning.

Each flag has a variable, such as INFERRY_HTTP_PORT=80 or INFERRY_PATH=a,b.
Commas separate the values of a repeatable flag.
Flags override variables, and a misspelt variable is an error.
An empty variable counts as unset, but is an error if it should name a FILE.

SIGTERM or Ctrl-C finishes the accepted requests, then exits.
Exit codes: 0 a clean stop, 1 a failed start or an unfinished run at the stop,
2 a bad command line or variable.)";

void AddPort(CLI::App& app, const std::string& title, PortOptions& port,
             const std::string& help, const std::string& default_host) {
  const std::string name = absl::AsciiStrToLower(title);
  app.add_option("--" + name + "-port", port.number, help)
      ->type_name("PORT")
      ->check(CLI::Range(0, 65535).description(""))
      ->capture_default_str();
  app.add_option("--" + name + "-address", port.host,
                 "Listen address of the " + title +
                     " port (default: " + default_host + ")")
      ->type_name("HOST");
  app.add_flag("--allow-" + name, port.is_open,
               "Open the " + title + " port; =false closes it (default: true)");
}

void AddRepositoryOptions(CLI::App& app, RepositoryOptions& options) {
  app.add_option(
         "PATH", options.paths,
         "A model to serve: a file, a folder, an MXNet prefix or "
         "hf://OWNER/NAME[@REVISION]. Its name is the file's stem, the "
         "folder's name, the prefix or NAME. A PATH or --model-repository on "
         "the command line overrides the variables of both. Repeatable")
      ->type_name("");
  app.add_option("--model-repository,--model-store", options.folders,
                 "Serve every model file or folder directly inside DIR, except "
                 "hidden ones. Repeatable")
      ->allow_extra_args(false)
      ->type_name("DIR");
  const std::map<std::string, ControlMode> modes = {
      {"none", ControlMode::kNone},
      {"poll", ControlMode::kPoll},
      {"explicit", ControlMode::kExplicit},
      {"on-demand", ControlMode::kOnDemand}};
  app.add_option_function<std::string>(
         "--model-control-mode",
         [&, modes](const std::string& name) { options.mode = modes.at(name); },
         "When models load. none: once, at startup. poll: at startup and "
         "whenever their files change. explicit: on load and unload calls. "
         "on-demand: at their first request, evicting idle models when memory "
         "is low (default: none)")
      ->transform(CLI::IsMember(modes, CLI::ignore_case).description(""))
      ->type_name("MODE");
  app.add_option("--load-model", options.startup_models,
                 "In explicit or on-demand mode, load this model at startup "
                 "and keep it loaded; '*' means all. Repeatable")
      ->allow_extra_args(false)
      ->type_name("NAME");
  AddSeconds(app, "--repository-poll-secs", options.poll_interval,
             "In poll or on-demand mode, seconds between scans for changed "
             "model files");
  app.add_option("--model-config-name", options.config_name,
                 "Read a model's configs/NAME.pbtxt, if it exists, instead of "
                 "its config.pbtxt")
      ->check([](const std::string& name) {
        return name.empty() || absl::StrContains(name, '/')
                   ? "needs a name, with no folder"
                   : "";
      })
      ->type_name("NAME");
  app.add_flag("--exit-on-error", options.exit_on_error,
               "Exit if any model fails to load at startup. Otherwise the "
               "error is logged and the other models are served");
}

void AddEngineOptions(CLI::App& app, ServerOptions& options) {
  app.add_option("--context", options.context,
                 "Device for models whose config names none: cpu, gpu:N, "
                 "cuda:N, opencl:N, or reference, a slow unoptimised back end "
                 "for checking results")
      ->type_name("NAME")
      ->capture_default_str();
  app.add_option_function<std::string>(
         "--precision",
         [&](const std::string& name) {
           options.precision = *PrecisionNamed(name);
         },
         "Precision for models whose config sets none: f32, tf32, f16 or bf16 "
         "(default: f32)")
      ->transform(CLI::IsMember(kPrecisionNames, CLI::ignore_case))
      ->type_name("P");
  app.add_option("--threads", options.threads,
                 "Size of the thread pool that runs all models, decodes "
                 "pictures and tokenises, up to 1024. One run uses at most as "
                 "many threads as a NUMA node has cores (default: all cores "
                 "that the CPU affinity and cgroup quota allow)")
      ->type_name("N")
      ->check(CLI::Range(0, ThreadPool::kMaxThreads).description(""));
  AddCacheFlags(app, options.cache.path, options.cache.max_bytes);
  app.add_option("--fixed-batch-size", options.fixed_batch_size,
                 "For benchmarks: batch up to N rows (at most 1024), even if "
                 "that is slower (default: tuned automatically)")
      ->type_name("N")
      ->check(CLI::Range(0, kMaxFixedBatchSize).description(""));
  app.add_option("--fixed-batch-threads", options.fixed_batch_threads,
                 "For benchmarks: reserve N threads for each batch, which is "
                 "then never paused for a shorter one (default: a batch uses "
                 "the idle threads)")
      ->type_name("N")
      ->check(CLI::Range(0, ThreadPool::kMaxThreads).description(""));
}

void AddServingOptions(CLI::App& app, ServerOptions& options) {
  app.add_option("--host", options.host,
                 "Listen address of all three ports. 0.0.0.0 is every IPv4 "
                 "address (for gRPC, IPv6 too), and :: is every address")
      // An unset variable in a script must not stand for every address.
      ->check([](const std::string& host) {
        return host.empty() ? "needs an address" : "";
      })
      ->type_name("HOST")
      ->capture_default_str();
  AddPort(app, "HTTP", options.http,
          "Port for the HTTP APIs, the health probes and the console",
          "--host");
  AddPort(app, "gRPC", options.grpc,
          "Port for the gRPC APIs, health checks and reflection", "--host");
  AddPort(app, "metrics", options.metrics,
          "Port for Prometheus metrics at /metrics and the health probes. It "
          "never uses TLS or tokens, and shows model names",
          "the HTTP port's address");
  app.add_flag("--reuse-http-port", options.http.is_shared,
               "Share the HTTP port (SO_REUSEPORT) with the same user's other "
               "servers that have this flag");
  app.add_flag("--reuse-grpc-port", options.grpc.is_shared,
               "Share the gRPC port (SO_REUSEPORT) with the same user's other "
               "servers that have this flag");
  app.add_option("--http-thread-count", options.http_threads,
                 "Threads for large or compressed HTTP bodies, from 1 to 256 "
                 "(default: --threads, clamped to between 2 and 8)")
      ->type_name("N")
      ->check(CLI::Range(1, kMaxHttpThreads).description(""));
  app.add_flag("--allow-grpc-compression", options.grpc_compression,
               "Accept compressed gRPC requests. gRPC decompresses a message "
               "before checking its size, so their memory is unbounded");
  app.add_flag("--strict-readiness", options.strict_readiness,
               "Fail the readiness probe while any model has failed to load "
               "and has no version that serves");
  app.add_option("--id", options.id, "Server name in the metadata responses")
      ->type_name("NAME")
      ->capture_default_str();
}

// The arguments, last first as CLI11 wants them. Triton also takes a switch's
// value as a word of its own, which CLI11 would read as a PATH.
std::vector<std::string> JoinSwitches(const CLI::App& app,
                                      const std::vector<std::string>& words) {
  std::vector<std::string> joined;
  for (const std::string& word : words) {
    const bool follows_flag =
        !joined.empty() && joined.back().starts_with("--");
    const CLI::Option* before =
        follows_flag ? app.get_option_no_throw(joined.back()) : nullptr;
    if (before != nullptr && before->get_expected_min() == 0 &&
        IsSwitchValue(word)) {
      joined.back() += "=" + word;
    } else {
      joined.push_back(word);
    }
  }
  std::ranges::reverse(joined);
  return joined;
}

// Models on the command line replace those of both variables, so that a
// container's arguments replace its image's repository.
bool TakesItsVariable(const CLI::App& app, const CLI::Option& flag) {
  const CLI::Option* const paths = app.get_option("PATH");
  const CLI::Option* const folders = app.get_option("--model-repository");
  return (&flag != paths && &flag != folders) ||
         (paths->empty() && folders->empty());
}

void CheckTogether(const ServerOptions& options) {
  const RepositoryOptions& repository = options.repository;
  if (repository.paths.empty() && repository.folders.empty()) {
    throw CLI::RequiredError("A model's PATH or --model-repository");
  }
  if (!repository.startup_models.empty() && !repository.loads_on_request()) {
    throw CLI::RequiresError("--load-model",
                             "--model-control-mode explicit or on-demand");
  }
  if (!options.http.is_open && !options.grpc.is_open) {
    throw CLI::RequiredError("One of --allow-http and --allow-grpc");
  }
}

// Those that are no flag's: the GPU drivers', and the ones that the command and
// the clients read which lie near the server's own.
std::vector<std::string> OtherVariables() {
  return {"INFERRY_CUDA_CANDIDATES", "INFERRY_KERNEL_CACHE",
          "INFERRY_PLUGIN_DIR",      "INFERRY_TLS",
          "INFERRY_TLS_CA",          "INFERRY_TOKEN"};
}

}  // namespace

std::optional<int> ParseOptions(int argc, char** argv, ServerOptions& options) {
  CLI::App app("Serves neural networks over gRPC and HTTP.", "inferry-server");
  app.set_version_flag("--version", std::string("inferry-server ") + kVersion);
  app.footer(kFooter);
  AddRepositoryOptions(app, options.repository);
  AddEngineOptions(app, options);
  AddServingOptions(app, options);
  AddGuardFlags(app, options);
  std::vector<std::string> trace_config;
  app.add_option(
         "--trace-config", trace_config,
         "A trace setting in Triton's syntax: mode=opentelemetry turns tracing "
         "on; rate=N traces one request in N, 1000 unless set; count=N stops "
         "after N traces; level=off; opentelemetry,url=URL; "
         "opentelemetry,resource=KEY=VALUE; opentelemetry,bsp_*=N. These "
         "override the standard OTEL_* variables, which also work. Repeatable")
      ->allow_extra_args(false)
      ->type_name("SETTING")
      ->group(app.get_option("--log-requests")->get_group());
  AddManualFlags(app, "inferry");
  ReadVariablesWhenParsing(app, TakesItsVariable, options.variables);
  std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  DropTritonsName(words);
  options.idle_flags = TakeIdleFlags(words);
  const std::string misspelt =
      absl::StrJoin(DescribeMisspeltVariables(app, OtherVariables()), "\n");
  try {
    if (const std::optional<std::string> refusal = FindRefusedFlag(words))
      throw CLI::ValidationError(*refusal);
    app.parse(JoinSwitches(app, words));
    if (!misspelt.empty()) throw CLI::ValidationError(misspelt);
    CheckTogether(options);
    CompleteGuardOptions(options);
  } catch (const CLI::ParseError& error) {
    if (app.exit(error) == 0) return 0;
    // It may be the cause of the other error.
    if (!misspelt.empty() && misspelt != error.what())
      std::cerr << misspelt << "\n";
    if (!options.variables.empty()) {
      std::cerr << "Set in the environment: "
                << absl::StrJoin(options.variables, ", ") << "\n";
    }
    return kUsageError;
  }
  options.traces = ReadTraceSettings(trace_config);
  if (options.metrics.host.empty()) options.metrics.host = options.http.host;
  return std::nullopt;
}

}  // namespace inferry
