#include "server/options.h"

#include "CLI/CLI.hpp"
#include "engine/parallel/thread_pool.h"

namespace inferry {
namespace {

constexpr int kUsageError = 2;
constexpr int kMaxFixedBatchSize = 1024;

constexpr const char* kFooter = R"(Examples:
  inferry-server resnet50.onnx detr-resnet-50/
  inferry-server --model-repository /models --host 0.0.0.0

Port 0 picks a free port, and the log says which.
A model that does not load is reported, and the others are served.
SIGTERM or Ctrl-C finishes the accepted requests, then exits.)";

void AddPort(CLI::App& app, const std::string& flag, int& port,
             const std::string& help) {
  app.add_option(flag, port, help)
      ->type_name("PORT")
      ->check(CLI::Range(0, 65535).description(""))
      ->capture_default_str();
}

void AddOptions(CLI::App& app, ServerOptions& options) {
  app.add_option(
         "PATH", options.paths,
         "A model file, folder or MXNet prefix, served under the file's "
         "stem, the folder's name or the prefix")
      ->type_name("");
  app.add_option("--model-repository", options.model_repository,
                 "Also serve each model file or folder inside DIR")
      ->type_name("DIR");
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
         "A GPU's precision, unless a model's config says (default: f32)")
      ->transform(CLI::IsMember(kPrecisionNames, CLI::ignore_case))
      ->type_name("P");
  app.add_option("--threads", options.threads,
                 "Threads for all models and for decoding pictures (default: "
                 "every core that the process may use)")
      ->type_name("N")
      ->check(CLI::Range(0, ThreadPool::kMaxThreads).description(""));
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
  app.add_option("--host", options.host,
                 "The address to listen on; 0.0.0.0 lets other machines in")
      ->type_name("HOST")
      ->capture_default_str();
  AddPort(app, "--http-port", options.http_port,
          "For /v2/health/live and /v2/health/ready");
  AddPort(app, "--grpc-port", options.grpc_port, "For inference");
  AddPort(app, "--metrics-port", options.metrics_port,
          "For Prometheus, at /metrics");
}

}  // namespace

std::optional<int> ParseOptions(int argc, char** argv, ServerOptions& options) {
  CLI::App app("Serves neural networks over gRPC.", "inferry-server");
  app.set_version_flag("--version", std::string("inferry-server ") + kVersion);
  app.footer(kFooter);
  AddOptions(app, options);
  try {
    app.parse(argc, argv);
    if (options.paths.empty() && options.model_repository.empty()) {
      throw CLI::RequiredError("A model's PATH or --model-repository");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  return std::nullopt;
}

}  // namespace inferry
