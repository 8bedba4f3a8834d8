#include "clients/cli/arguments/shared_options.h"

#include <cstdlib>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "clients/cli/arguments/value_checks.h"
#include "engine/parallel/thread_pool.h"
#include "engine/tensor/precision.h"

namespace inferry::cli {
namespace {

// Throws what CLI11 reports as a bad command line.
InputShape ParseShape(const std::string& text) {
  const size_t equals = text.rfind('=');
  const bool has_name = equals != std::string::npos;
  InputShape shape;
  if (has_name) shape.name = text.substr(0, equals);
  const std::string sizes = has_name ? text.substr(equals + 1) : text;
  for (const absl::string_view word : absl::StrSplit(sizes, ',')) {
    int64_t& size = shape.sizes.emplace_back();
    if (!absl::SimpleAtoi(word, &size) || size < 0) {
      throw CLI::ValidationError(
          "expected NAME=SIZES, like x=1,3,224,224, not " + text);
    }
  }
  return shape;
}

CLI::Option* AddInputs(CLI::App& app, Options& options) {
  return app
      .add_option("--input", options.inputs,
                  "One for each input; NAME= is optional if there is only one")
      ->option_text("NAME=FILE.npy...");
}

}  // namespace

void AddServer(CLI::App& app, Options& options) {
  std::string& address = options.server.address;
  app.add_option(
         "--server", address,
         "The server's gRPC address, or its replicas' with commas (default: " +
             address + ")")
      ->option_text("HOST:PORT")
      ->check(CheckAddresses);
  AddAccess(app, options);
  AddTimeout(app, options, "no limit");
  app.add_option_function<int>(
         "--retries", [&options](int count) { options.retries = count; },
         "How often to try again if the server is busy or out of reach "
         "(default: 3)")
      ->option_text("N")
      ->check(CheckCount);
}

void AddAccess(CLI::App& app, Options& options) {
  Endpoint& server = options.server;
  const auto add_file = [&](const char* flag, std::string& path,
                            const char* help) {
    return app.add_option(flag, path, help)
        ->option_text("FILE")
        ->check(CheckFile);
  };
  app.add_flag("--tls", server.tls,
               "Use TLS, and trust the system's authorities");
  add_file("--tls-ca", server.ca_file, "Use TLS, and trust only these");
  CLI::Option* const cert =
      add_file("--tls-cert", server.cert_file,
               "Use mutual TLS, with this client certificate");
  cert->needs(add_file("--tls-key", server.key_file, "Its key")->needs(cert));
  // No option takes the token itself, because every user can see arguments.
  add_file("--token-file", server.token_file,
           "Holds the bearer token (default: the variable INFERRY_TOKEN)");
  if (const char* token = std::getenv("INFERRY_TOKEN")) server.token = token;
}

CLI::Option* AddTimeout(CLI::App& app, Options& options,
                        const std::string& usual) {
  return app
      .add_option_function<double>(
          "--timeout",
          [&options](double seconds) {
            options.timeout = std::chrono::duration<double>(seconds);
          },
          "Seconds before a request to the server fails (default: " + usual +
              ")")
      ->option_text("S")
      ->check(NumberFrom(0.001, 86400));
}

void AddModelName(CLI::App& app, Options& options) {
  app.add_option("NAME", options.model,
                 "A model's name, as `inferry models` lists it")
      ->type_name("")
      ->required();
  AddServer(app, options);
}

CLI::Option* AddModelVersion(CLI::App& app, Options& options) {
  return app
      .add_option("--model-version", options.model_version,
                  "The version to ask (default: the highest that is ready)")
      ->option_text("V");
}

void AddModelPath(CLI::App& app, Options& options) {
  app.add_option(
         "PATH", options.model,
         "A model's file or folder, an MXNet prefix, or hf://OWNER/NAME")
      ->type_name("")
      ->required();
}

CLI::Option* AddPictures(CLI::App& app, Options& options,
                         const std::string& top_k_help) {
  AddModelName(app, options);
  AddModelVersion(app, options);
  CLI::Option* const images =
      app.add_option("IMAGE", options.images,
                     "JPEG, PNG, WebP, BMP, GIF or TIFF files")
          ->type_name("");
  app.add_option("--top-k", options.top_k, top_k_help)
      ->option_text("K")
      ->check(CheckCount);
  app.add_flag("--json", options.json, "Print a line of JSON for each result");
  return images;
}

CLI::Option* AddTexts(CLI::App& app, Options& options, const std::string& name,
                      const std::string& help) {
  CLI::Option* const texts =
      app.add_option(name, options.texts, help)->type_name("");
  app.add_option("--file", options.text_file,
                 "A file with one on each line; blank lines are left out")
      ->option_text("LINES")
      ->check(CheckFile)
      ->excludes(texts);
  app.add_flag(
      "--refuse-long-texts", options.refuses_long_texts,
      "Fail if a text is past the model's length, instead of cutting it");
  return texts;
}

void AddSeededInputs(CLI::App& app, Options& options) {
  CLI::Option* const files = AddInputs(app, options);
  const CLI::Range positive(1, std::numeric_limits<int>::max());
  app.add_option("--batch", options.batch,
                 "Without --input, inputs are seeded: their first size, where "
                 "open (default: 1)")
      ->option_text("N")
      ->check(positive)
      ->excludes(files);
  app.add_option("--size", options.size,
                 "Their other open sizes, such as a length (default: a "
                 "picture's from the model's settings, else 128)")
      ->option_text("N")
      ->check(positive)
      ->excludes(files);
  app.add_option("--shape",
                 "One seeded input's whole shape, like x=1,3,224,224")
      ->option_text("NAME=SIZES")
      ->take_all()
      ->each([&options](const std::string& text) {
        options.shapes.push_back(ParseShape(text));
      })
      ->excludes(files);
}

void AddTensors(CLI::App& app, Options& options) {
  AddInputs(app, options);
  app.add_option("--output-dir", options.output_dir,
                 "Gets the outputs in the model's order: 0.npy, 1.npy, ...")
      ->option_text("DIR REQUIRED")
      ->check(CheckFolder)
      ->required();
}

void AddContext(CLI::App& app, Options& options) {
  app.add_option("--context", options.context,
                 "cpu, gpu:N, cuda:N, opencl:N, or reference: slow, plain and "
                 "unoptimised (default: the config's first, or cpu)")
      ->option_text("C");
  app.add_option("--precision", options.precision,
                 "f32, tf32, f16 or bf16 (default: the config's, or f32)")
      ->option_text("P")
      ->transform(CLI::IsMember(kPrecisionNames, CLI::ignore_case));
}

CLI::Option* AddThreads(CLI::App& app, Options& options) {
  return app
      .add_option("--threads", options.threads,
                  "How many threads to use (default: one for each core)")
      ->option_text("N")
      ->check(CLI::Range(0, ThreadPool::kMaxThreads));
}

}  // namespace inferry::cli
