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
      .add_option(
          "--input", options.inputs,
          "An input tensor as numpy.save writes it; repeat for each input. "
          "NAME= is optional for a model with one input. The type must match, "
          "except that f32 is rounded for a bf16 input")
      ->option_text("NAME=FILE.npy...");
}

}  // namespace

void AddServer(CLI::App& app, Options& options) {
  std::string& address = options.server.address;
  app.add_option(
         "--server", address,
         "gRPC address of the server. Requests go round robin to several "
         "addresses with commas, or to all DNS records of a name (default: " +
             address + ")")
      ->option_text("HOST:PORT")
      ->check(CheckAddresses);
  AddAccess(app, options);
  AddTimeout(app, options, "no limit");
  app.add_option_function<int>(
         "--retries", [&options](int count) { options.retries = count; },
         "Maximum number of retries if the server is overloaded, unreachable "
         "or still loading (default: 3)")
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
               "Use TLS, trusting the system's CAs. The server's certificate "
               "must name the host in --server");
  add_file("--tls-ca", server.ca_file,
           "Use TLS, trusting only the CAs in this PEM file");
  CLI::Option* const cert =
      add_file("--tls-cert", server.cert_file,
               "Use mutual TLS with this PEM client certificate");
  cert->needs(add_file("--tls-key", server.key_file,
                       "Unencrypted PEM private key for --tls-cert")
                  ->needs(cert));
  // No option takes the token itself, because every user can see arguments.
  add_file("--token-file", server.token_file,
           "Send this file's first token as the bearer token. No option takes "
           "the token itself, since other users can read arguments (default: "
           "the token in INFERRY_TOKEN)");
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
          "Timeout in seconds for each request to the server, including any "
          "retries (default: " +
              usual + ")")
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
                  "Model version to use (default: the highest that is ready)")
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
  app.add_flag("--json", options.json, "Print one line of JSON per result");
  return images;
}

CLI::Option* AddTexts(CLI::App& app, Options& options, const std::string& name,
                      const std::string& help) {
  CLI::Option* const texts =
      app.add_option(name, options.texts, help)->type_name("");
  app.add_option("--file", options.text_file,
                 "Read the texts from this file, one per line, or from "
                 "standard input for -. Blank lines are skipped")
      ->option_text("LINES")
      ->check(CheckFile)
      ->excludes(texts);
  app.add_flag("--refuse-long-texts", options.refuses_long_texts,
               "Fail instead of truncating a text that exceeds the model's "
               "maximum length");
  return texts;
}

void AddSeededInputs(CLI::App& app, Options& options) {
  CLI::Option* const files = AddInputs(app, options);
  const CLI::Range positive(1, std::numeric_limits<int>::max());
  app.add_option("--batch", options.batch,
                 "Batch size of the inputs that are generated without --input, "
                 "if it is dynamic. They hold seeded floats from 0 to 1, or "
                 "ones for integers and booleans (default: 1)")
      ->option_text("N")
      ->check(positive)
      ->excludes(files);
  app.add_option("--size", options.size,
                 "Size of the other dynamic dimensions of generated inputs, "
                 "such as a text's tokens; a picture gets 3 channels (default: "
                 "128, or a local model's configured picture size)")
      ->option_text("N")
      ->check(positive)
      ->excludes(files);
  app.add_option(
         "--shape",
         "Full shape of one generated input, such as x=1,3,224,224. Repeatable")
      ->option_text("NAME=SIZES")
      ->take_all()
      ->each([&options](const std::string& text) {
        options.shapes.push_back(ParseShape(text));
      })
      ->excludes(files);
}

void AddTensors(CLI::App& app, Options& options) {
  AddInputs(app, options);
  app.add_option(
         "--output-dir", options.output_dir,
         "Folder for the outputs, created if missing. They are 0.npy, 1.npy "
         "and so on in the model's order, with bf16 written as f32")
      ->option_text("DIR REQUIRED")
      ->check(CheckFolder)
      ->required();
}

void AddContext(CLI::App& app, Options& options) {
  app.add_option("--context", options.context,
                 "Device to run on: cpu, gpu:N, cuda:N, opencl:N, or "
                 "reference, a slow unoptimised back end for checking results "
                 "(default: the first in the model's config, or cpu)")
      ->option_text("C");
  app.add_option("--precision", options.precision,
                 "Precision to run in: f32, tf32, f16 or bf16 (default: from "
                 "the model's config, or f32)")
      ->option_text("P")
      ->transform(CLI::IsMember(kPrecisionNames, CLI::ignore_case));
}

CLI::Option* AddThreads(CLI::App& app, Options& options) {
  return app
      .add_option("--threads", options.threads,
                  "Number of threads, up to 1024 (default: one per core)")
      ->option_text("N")
      ->check(CLI::Range(0, ThreadPool::kMaxThreads));
}

}  // namespace inferry::cli
