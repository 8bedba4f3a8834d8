#include "server/flags/command_line.h"

#include <algorithm>
#include <iostream>
#include <map>

#include "CLI/CLI.hpp"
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

Port 0 picks a free port, and the log says which.
A model that does not load is reported, and the others are served.
A switch also takes =true or =false.
Each flag has a variable, such as INFERRY_HTTP_PORT=80 or INFERRY_PATH=a,b.
The command line comes before the variables. A misspelt one is an error.
Triton's flags that mean nothing here, such as --log-verbose, get a warning.
SIGTERM or Ctrl-C finishes the accepted requests, then exits.)";

void AddPort(CLI::App& app, const std::string& name, PortOptions& port,
             const std::string& help) {
  app.add_option("--" + name + "-port", port.number, help)
      ->type_name("PORT")
      ->check(CLI::Range(0, 65535).description(""))
      ->capture_default_str();
  app.add_option("--" + name + "-address", port.host,
                 "That port's own address, instead of --host")
      ->type_name("HOST");
  app.add_flag("--allow-" + name, port.is_open,
               "With =false, that port stays closed");
}

void AddRepositoryOptions(CLI::App& app, RepositoryOptions& options) {
  app.add_option("PATH", options.paths,
                 "A model file, folder, MXNet prefix or "
                 "hf://OWNER/NAME[@REVISION], served under the file's "
                 "stem, the folder's name, the prefix or NAME")
      ->type_name("");
  app.add_option("--model-repository,--model-store", options.folders,
                 "Also serve each model file or folder inside DIR; repeatable")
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
         "none: models load at the start; poll: they follow their files; "
         "explicit: they load and unload on request; on-demand: each loads at "
         "its first request, and idle ones make room (default: none)")
      ->transform(CLI::IsMember(modes, CLI::ignore_case).description(""))
      ->type_name("MODE");
  app.add_option("--load-model", options.startup_models,
                 "In explicit or on-demand mode, load this model at the start "
                 "and keep it, or all for "
                 "'*'; repeatable")
      ->allow_extra_args(false)
      ->type_name("NAME");
  AddSeconds(app, "--repository-poll-secs", options.poll_interval,
             "In poll or on-demand mode, the time between looks at the files");
  app.add_option("--model-config-name", options.config_name,
                 "Read a model's configs/NAME.pbtxt, where it has one, in "
                 "place of its config.pbtxt")
      ->check([](const std::string& name) {
        return name.empty() || absl::StrContains(name, '/')
                   ? "needs a name, with no folder"
                   : "";
      })
      ->type_name("NAME");
  app.add_flag("--exit-on-error", options.exit_on_error,
               "Exit if any model fails to load at the start");
}

void AddEngineOptions(CLI::App& app, ServerOptions& options) {
  app.add_option(
         "--context", options.context,
         "Where models run, unless their config says: cpu, gpu:N, cuda:N, "
         "opencl:N, or reference to check an answer")
      ->type_name("NAME")
      ->capture_default_str();
  app.add_option_function<std::string>(
         "--precision",
         [&](const std::string& name) {
           options.precision = *PrecisionNamed(name);
         },
         "The precision, unless a model's config says (default: f32)")
      ->transform(CLI::IsMember(kPrecisionNames, CLI::ignore_case))
      ->type_name("P");
  app.add_option("--threads", options.threads,
                 "Threads for all models and for decoding pictures (default: "
                 "every core that the process may use)")
      ->type_name("N")
      ->check(CLI::Range(0, ThreadPool::kMaxThreads).description(""));
  AddCacheFlags(app, options.cache.path, options.cache.max_bytes);
  app.add_option("--fixed-batch-size", options.fixed_batch_size,
                 "For comparisons: batch up to N rows, whatever that costs "
                 "(default: learn the best size)")
      ->type_name("N")
      ->check(CLI::Range(0, kMaxFixedBatchSize).description(""));
  app.add_option("--fixed-batch-threads", options.fixed_batch_threads,
                 "For comparisons: set N threads aside for each batch "
                 "(default: a batch takes the idle ones)")
      ->type_name("N")
      ->check(CLI::Range(0, ThreadPool::kMaxThreads).description(""));
}

void AddServingOptions(CLI::App& app, ServerOptions& options) {
  app.add_option("--host", options.host,
                 "The address to listen on; 0.0.0.0 lets other machines in")
      // An unset variable in a script must not stand for every address.
      ->check([](const std::string& host) {
        return host.empty() ? "needs an address" : "";
      })
      ->type_name("HOST")
      ->capture_default_str();
  AddPort(app, "http", options.http, "For inference and probes over HTTP");
  AddPort(app, "grpc", options.grpc, "For inference over gRPC");
  AddPort(app, "metrics", options.metrics, "For Prometheus, at /metrics");
  app.add_flag("--reuse-http-port", options.http.is_shared,
               "Share the HTTP port with other servers that have this flag");
  app.add_flag("--reuse-grpc-port", options.grpc.is_shared,
               "The same for the gRPC port");
  app.add_option("--http-thread-count", options.http_threads,
                 "Threads for large and compressed HTTP bodies (default: "
                 "--threads, within 2 to 8)")
      ->type_name("N")
      ->check(CLI::Range(1, kMaxHttpThreads).description(""));
  app.add_flag("--allow-grpc-compression", options.grpc_compression,
               "Take compressed gRPC requests, which inflate without a limit");
  app.add_flag("--strict-readiness", options.strict_readiness,
               "Be ready only while every model that should be loaded is");
  app.add_option("--id", options.id, "The server's name in its metadata")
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
  app.add_option("--trace-config", trace_config,
                 "Triton's settings for OpenTelemetry traces, such as "
                 "mode=opentelemetry or rate=100; repeatable. The OTEL_* "
                 "variables work too")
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
