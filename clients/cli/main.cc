// The `inferry` command line. docs/cli.md is its manual.

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/output/text.h"
#include "engine/base/status.h"
#include "engine/parallel/thread_pool.h"
#include "engine/tensor/precision.h"
#include "flags/manual.h"
#include "flags/variables.h"

namespace inferry::cli {
namespace {

enum ExitCode : uint8_t {
  kSuccess = 0,
  kFailure = 1,
  kBadCommandLine = 2,
  kServerUnavailable = 3,
};

constexpr char kExitCodes[] =
    "Exit codes: 0 success, 1 a bad model, picture or tensor,\n"
    "2 a bad command line, 3 the server is unavailable.";

// CLI11's checks return what is wrong, or nothing.
std::string CheckAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  int port = 0;
  // gRPC's dns://SERVER/HOST:PORT names the DNS server to ask.
  const bool is_url =
      absl::StrContains(address, '/') && !address.starts_with("dns://");
  const bool fits = colon != std::string::npos && colon > 0 && !is_url &&
                    absl::SimpleAtoi(address.substr(colon + 1), &port) &&
                    port > 0 && port <= std::numeric_limits<uint16_t>::max();
  return fits ? "" : "expected HOST:PORT, like 127.0.0.1:8001, not " + address;
}

std::string CheckAddresses(const std::string& list) {
  for (const absl::string_view address : absl::StrSplit(list, ',')) {
    std::string fault =
        CheckAddress(std::string(absl::StripAsciiWhitespace(address)));
    if (!fault.empty()) return fault;
  }
  return "";
}

std::string CheckCount(const std::string& text) {
  int count = 0;
  const bool fits = absl::SimpleAtoi(text, &count) && count >= 0;
  return fits ? "" : "expected a whole number from 0 up, not " + text;
}

std::string CheckProbability(const std::string& text) {
  float value = 0;
  const bool fits = absl::SimpleAtof(text, &value) && value >= 0 && value <= 1;
  return fits ? "" : "expected a probability from 0 to 1, not " + text;
}

std::string CheckFolder(const std::string& path) {
  return path.empty() ? "expected a folder's path" : "";
}

std::string CheckFile(const std::string& path) {
  return path.empty() ? "expected a file's path" : "";
}

// CLI::Range lets NaN through.
auto NumberFrom(double least, double most) {
  return [least, most](const std::string& text) -> std::string {
    double value = 0;
    if (absl::SimpleAtod(text, &value) && value >= least && value <= most)
      return "";
    return absl::StrCat("expected a number from ", least, " to ", most,
                        ", not ", text);
  };
}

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

absl::Status Bench(const Options& options) {
  if (!options.remote) return BenchLocally(options);
  return options.images.empty() ? BenchTensors(options) : BenchPicture(options);
}

// Only its command line makes `bench` use a server, so that INFERRY_SERVER does
// not change what is measured.
bool TakesItsVariable(const CLI::App& command, const CLI::Option& flag) {
  if (flag.get_positional()) return false;
  if (command.get_name() != "bench") return true;
  const CLI::Option* const server = command.get_option("--server");
  if (&flag == server) return false;
  for (const CLI::Option* needed : flag.get_needs()) {
    if (needed == server) return !server->empty();
  }
  return true;
}

// CLI11 reads the argument "[a, b]" as two values. A last byte that no argument
// can hold hides the bracket from it, and each option takes that byte off.
std::vector<std::string> ArgumentsKeptWhole(CLI::App& app, int argc,
                                            char** argv) {
  for (CLI::App* command : app.get_subcommands({})) {
    for (CLI::Option* option : command->get_options()) {
      option->transform([](std::string value) {
        if (value.ends_with('\0')) value.pop_back();
        return value;
      });
    }
  }
  std::vector<std::string> last_first;
  for (int i = argc - 1; i > 0; --i) {
    std::string& argument = last_first.emplace_back(argv[i]);
    if (argument.starts_with('[') && argument.ends_with(']')) argument += '\0';
  }
  return last_first;
}

// Declares the commands and their options, and parses them into `options_`.
class CommandLine {
 public:
  CommandLine();

  int Execute(int argc, char** argv);

 private:
  using Command = absl::Status (*)(const Options&);

  CLI::App& AddCommand(const std::string& name, Command command,
                       const std::string& summary, const std::string& example);
  void AddServer(CLI::App& app);
  void AddAccess(CLI::App& app);
  CLI::Option* AddTimeout(CLI::App& app, const std::string& usual);
  void AddModelName(CLI::App& app);
  void AddModelPath(CLI::App& app);
  CLI::Option* AddPictures(CLI::App& app, const std::string& top_k_help);
  CLI::Option* AddTexts(CLI::App& app, const std::string& name,
                        const std::string& help);
  CLI::Option* AddInputs(CLI::App& app);
  void AddSeededInputs(CLI::App& app);
  void AddTensors(CLI::App& app);
  void AddContext(CLI::App& app);
  CLI::Option* AddThreads(CLI::App& app);
  void AddDetect();
  void AddClassify();
  void AddEmbed();
  void AddRerank();
  void AddRun();
  void AddProfile();
  void AddBench();
  void AddQuantize();
  void AddCompare();

  CLI::App app_{"Talks to inferry-server, or runs a model without one.",
                "inferry"};
  Options options_;
  std::vector<std::string> variables_;  // Those that took effect.
  Command chosen_ = nullptr;
};

CommandLine::CommandLine() {
  app_.set_version_flag("--version", "inferry " INFERRY_VERSION);
  app_.footer(absl::StrCat(
      "`inferry COMMAND --help` describes a command.\n"
      "Each option has a variable, such as INFERRY_SERVER or INFERRY_TOP_K.\n"
      "The command line comes before the variables.\n\n",
      kExitCodes));
  app_.require_subcommand(0, 1);

  AddDetect();
  AddClassify();
  AddEmbed();
  AddRerank();
  CLI::App& predict =
      AddCommand("predict", Predict, "Run a served model on .npy files",
                 "resnet-50 --input pixel_values=x.npy --output-dir out");
  AddModelName(predict);
  AddTensors(predict);
  AddServer(AddCommand("models", ListModels,
                       "List a server's models, their inputs and outputs",
                       "--server 127.0.0.1:8001"));
  AddModelName(AddCommand(
      "load", LoadOnServer,
      "Have a server load a model of its repository, or its changed files",
      "resnet-50"));
  AddModelName(AddCommand("unload", UnloadOnServer,
                          "Have a server unload a model", "resnet-50"));
  AddRun();
  CLI::App& inspect = AddCommand(
      "inspect", Inspect,
      "Show a model's inputs, outputs, settings and plan, with no server",
      "model.onnx");
  AddModelPath(inspect);
  AddContext(inspect);
  AddProfile();
  AddBench();
  AddQuantize();
  AddCompare();
  AddCommand("contexts", ListContexts,
             "List the CPU and the GPUs that models can run on", "");
  AddManualFlags(app_, "inferry-server");
  ReadVariablesWhenParsing(app_, TakesItsVariable, variables_);
}

CLI::App& CommandLine::AddCommand(const std::string& name, Command command,
                                  const std::string& summary,
                                  const std::string& example) {
  return *app_.add_subcommand(name, summary)
              ->footer(absl::StrCat("Example: inferry ", name, " ", example,
                                    "\n\n", kExitCodes))
              ->callback([this, command] { chosen_ = command; });
}

void CommandLine::AddServer(CLI::App& app) {
  std::string& address = options_.server.address;
  app.add_option(
         "--server", address,
         "The server's gRPC address, or its replicas' with commas (default: " +
             address + ")")
      ->option_text("HOST:PORT")
      ->check(CheckAddresses);
  AddAccess(app);
  AddTimeout(app, "no limit");
  app.add_option_function<int>(
         "--retries", [this](int count) { options_.retries = count; },
         "How often to try again if the server is busy or out of reach "
         "(default: 3)")
      ->option_text("N")
      ->check(CheckCount);
}

CLI::Option* CommandLine::AddTimeout(CLI::App& app, const std::string& usual) {
  return app
      .add_option_function<double>(
          "--timeout",
          [this](double seconds) {
            options_.timeout = std::chrono::duration<double>(seconds);
          },
          "Seconds before a request to the server fails (default: " + usual +
              ")")
      ->option_text("S")
      ->check(NumberFrom(0.001, 86400));
}

void CommandLine::AddAccess(CLI::App& app) {
  Endpoint& server = options_.server;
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

void CommandLine::AddModelName(CLI::App& app) {
  app.add_option("NAME", options_.model,
                 "A model's name, as `inferry models` lists it")
      ->type_name("")
      ->required();
  AddServer(app);
}

void CommandLine::AddModelPath(CLI::App& app) {
  app.add_option(
         "PATH", options_.model,
         "A model's file or folder, an MXNet prefix, or hf://OWNER/NAME")
      ->type_name("")
      ->required();
}

CLI::Option* CommandLine::AddPictures(CLI::App& app,
                                      const std::string& top_k_help) {
  AddModelName(app);
  CLI::Option* const images =
      app.add_option("IMAGE", options_.images, "JPEG, PNG or WebP files")
          ->type_name("");
  app.add_option("--top-k", options_.top_k, top_k_help)
      ->option_text("K")
      ->check(CheckCount);
  app.add_flag("--json", options_.json, "Print a line of JSON for each result");
  return images;
}

CLI::Option* CommandLine::AddTexts(CLI::App& app, const std::string& name,
                                   const std::string& help) {
  CLI::Option* const texts =
      app.add_option(name, options_.texts, help)->type_name("");
  app.add_option("--file", options_.text_file,
                 "A file with one on each line; blank lines are left out")
      ->option_text("LINES")
      ->check(CheckFile)
      ->excludes(texts);
  app.add_flag(
      "--refuse-long-texts", options_.refuses_long_texts,
      "Fail if a text is past the model's length, instead of cutting it");
  return texts;
}

CLI::Option* CommandLine::AddInputs(CLI::App& app) {
  return app
      .add_option("--input", options_.inputs,
                  "One for each input; NAME= is optional if there is only one")
      ->option_text("NAME=FILE.npy...");
}

void CommandLine::AddSeededInputs(CLI::App& app) {
  CLI::Option* const files = AddInputs(app);
  const CLI::Range positive(1, std::numeric_limits<int>::max());
  app.add_option("--batch", options_.batch,
                 "Without --input, inputs are seeded: their first size, where "
                 "open (default: 1)")
      ->option_text("N")
      ->check(positive)
      ->excludes(files);
  app.add_option("--size", options_.size,
                 "Their other open sizes, such as a length (default: a "
                 "picture's from the model's settings, else 128)")
      ->option_text("N")
      ->check(positive)
      ->excludes(files);
  app.add_option("--shape",
                 "One seeded input's whole shape, like x=1,3,224,224")
      ->option_text("NAME=SIZES")
      ->take_all()
      ->each([this](const std::string& text) {
        options_.shapes.push_back(ParseShape(text));
      })
      ->excludes(files);
}

void CommandLine::AddTensors(CLI::App& app) {
  AddInputs(app);
  app.add_option("--output-dir", options_.output_dir,
                 "Gets the outputs in the model's order: 0.npy, 1.npy, ...")
      ->option_text("DIR REQUIRED")
      ->check(CheckFolder)
      ->required();
}

void CommandLine::AddDetect() {
  CLI::App& app = AddCommand("detect", Detect, "Find objects in pictures",
                             "detr-resnet-50 photos/*.jpg --draw boxes");
  AddPictures(app, "The most objects for each picture (default: all)")
      ->required();
  app.add_option_function<float>(
         "--min-score", [this](float score) { options_.min_score = score; },
         "The lowest probability to keep (default: the model's own)")
      ->option_text("S")
      ->check(CheckProbability);
  app.add_option("--draw", options_.draw_dir,
                 "Write each picture with its boxes into DIR, as PNG")
      ->option_text("DIR")
      ->check(CheckFolder);
}

void CommandLine::AddClassify() {
  const auto classify = [](const Options& options) {
    return options.images.empty() ? ClassifyTexts(options) : Classify(options);
  };
  CLI::App& app = AddCommand(
      "classify", classify,
      "Give the likeliest labels of pictures or texts, or a text's entities",
      "resnet-50 cat.jpg --top-k 3");
  CLI::Option* const images =
      AddPictures(app, "The most labels for each (default: 5)");
  AddTexts(app, "--text", "A text, in place of pictures")
      ->option_text("TEXT")
      ->allow_extra_args(false);
  images->excludes("--text", "--file");
  app.callback([this, classify] {
    if (options_.images.empty() && options_.texts.empty() &&
        options_.text_file.empty())
      throw CLI::RequiredError("IMAGE, --text or --file");
    chosen_ = classify;
  });
}

void CommandLine::AddEmbed() {
  CLI::App& app =
      AddCommand("embed", Embed, "Give a vector for each text",
                 "all-MiniLM-L6-v2 --file lines.txt --output vectors.npy");
  AddModelName(app);
  AddTexts(app, "TEXT", "The texts");
  CLI::Option* const json = app.add_flag("--json", options_.json,
                                         "Print a line of JSON for each text");
  app.add_option("--output", options_.output_file,
                 "Write the vectors as the rows of an array")
      ->option_text("FILE.npy")
      ->check(CheckFile)
      ->excludes(json);
  app.add_option("--prompt-name", options_.prompt_name,
                 "One of the model's prompts, such as query (default: its own)")
      ->option_text("NAME");
  app.add_flag_function(
      "--normalize,!--no-normalize",
      [this](int64_t count) { options_.normalize = count > 0; },
      "Scale each vector to length 1, or do not (default: as the model says)");
  app.add_option("--dimensions", options_.dimensions,
                 "Keep only the first N values (default: all)")
      ->option_text("N")
      ->check(CheckCount);
}

void CommandLine::AddRerank() {
  CLI::App& app = AddCommand(
      "rerank", Rerank, "Order documents by how well they answer a query",
      "ms-marco-MiniLM-L6-v2 'Where is Oslo?' --file passages.txt --top-k 3");
  AddModelName(app);
  app.add_option("QUERY", options_.query, "The question")
      ->type_name("")
      ->required();
  AddTexts(app, "DOCUMENT", "The documents' texts");
  app.add_option("--top-k", options_.top_k,
                 "The most documents to show (default: all)")
      ->option_text("K")
      ->check(CheckCount);
  app.add_flag("--json", options_.json,
               "Print a line of JSON for each document");
}

void CommandLine::AddRun() {
  CLI::App& app =
      AddCommand("run", Run, "Run a model on .npy files, with no server",
                 "model.onnx --input images=x.npy --output-dir out");
  AddModelPath(app);
  AddTensors(app);
  AddContext(app);
  AddThreads(app);
  app.add_option("--dump", options_.dump_dir,
                 "Gets every step's result as .npy, and index.json")
      ->option_text("DIR")
      ->check(CheckFolder);
}

void CommandLine::AddQuantize() {
  CLI::App& app = AddCommand(
      "quantize", Quantize, "Make an int8 model, from samples of its inputs",
      "resnet-50 --calibration photos --output resnet-50-int8");
  AddModelPath(app);
  app.add_option("--calibration", options_.calibration_dir,
                 "Holds typical pictures, .npy tensors, or .txt files with a "
                 "text on each line; best 100 or more")
      ->option_text("DIR REQUIRED")
      ->check(CheckFolder)
      ->required();
  app.add_option("--output", options_.output_dir, "The new model's folder")
      ->option_text("DIR REQUIRED")
      ->check(CheckFolder)
      ->required();
  app.add_option("--tolerance", options_.tolerance,
                 "The error to allow, from 0 to 1; layers stay in f32 until it "
                 "holds (default: 0.05, or 0.1 for embeddings)")
      ->option_text("E")
      ->check(NumberFrom(0, 1));
  AddThreads(app);
}

void CommandLine::AddCompare() {
  CLI::App& app = AddCommand(
      "compare", Compare, "Find the step where a model departs from f32",
      "resnet-50-int8 --reference resnet-50 --image cat.jpg");
  AddModelPath(app);
  app.add_option("--reference", options_.reference,
                 "The model that this one was made from (default: itself)")
      ->option_text("PATH")
      ->check(CheckFile);
  AddSeededInputs(app);
  app.add_option_function<std::string>(
         "--image",
         [this](const std::string& path) { options_.images = {path}; },
         "Run on this picture, prepared as the model's settings say")
      ->option_text("FILE")
      ->check(CheckFile)
      ->excludes("--input", "--batch", "--size", "--shape");
  AddContext(app);
  app.add_option("--tolerance", options_.tolerance,
                 "The relative error past which a step departs (default: by "
                 "the precision)")
      ->option_text("E")
      ->check(NumberFrom(0, 1));
  AddThreads(app);
}

void CommandLine::AddContext(CLI::App& app) {
  app.add_option("--context", options_.context,
                 "cpu, gpu:N, cuda:N, opencl:N, or reference: slow, plain and "
                 "unoptimised (default: the config's first, or cpu)")
      ->option_text("C");
  app.add_option("--precision", options_.precision,
                 "f32, tf32, f16 or bf16 (default: the config's, or f32)")
      ->option_text("P")
      ->transform(CLI::IsMember(kPrecisionNames, CLI::ignore_case));
}

CLI::Option* CommandLine::AddThreads(CLI::App& app) {
  return app
      .add_option("--threads", options_.threads,
                  "How many threads to use (default: one for each core)")
      ->option_text("N")
      ->check(CLI::Range(0, ThreadPool::kMaxThreads));
}

void CommandLine::AddProfile() {
  CLI::App& app = AddCommand("profile", Profile,
                             "Time each step of a model, with no server",
                             "model.onnx --batch 8 --trace trace.json");
  AddModelPath(app);
  AddSeededInputs(app);
  AddContext(app);
  AddThreads(app);
  app.add_option("--runs", options_.runs, "How many runs to time (default: 20)")
      ->option_text("N")
      ->check(CLI::Range(1, 10000));
  app.add_option("--trace", options_.trace,
                 "Write a trace for Perfetto or chrome://tracing")
      ->option_text("FILE")
      ->check(CheckFile);
}

void CommandLine::AddBench() {
  CLI::App& app = AddCommand(
      "bench", Bench,
      "Measure a model's latency and throughput, here or on a server",
      "resnet-50 --server 127.0.0.1:8001 --image cat.jpg --rate 20");
  app.add_option("MODEL", options_.model,
                 "A model's file or folder; with --server, its name")
      ->type_name("")
      ->required();
  CLI::Option* const server =
      app.add_option("--server", options_.server.address,
                     "The server's gRPC address (default: run the model here)")
          ->option_text("HOST:PORT")
          ->check(CheckAddresses)
          ->each([this](const std::string&) { options_.remote = true; });
  AddAccess(app);
  app.add_option(
         "--concurrency", options_.concurrency,
         "Requests in flight (default: 1; with --server and --rate, up to 64)")
      ->option_text("N")
      ->check(CLI::Range(1, 1024));
  app.add_option("--rate", options_.rate,
                 "Open loop: R requests fall due each second, and latency "
                 "counts from then (default: closed loop)")
      ->option_text("R")
      ->check(NumberFrom(0.001, 1e6));
  app.add_option("--seconds", options_.seconds,
                 "How long to send requests (default: 5)")
      ->option_text("S")
      ->check(NumberFrom(0.001, 86400));
  AddSeededInputs(app);
  app.add_option_function<std::string>(
         "--image",
         [this](const std::string& path) { options_.images = {path}; },
         "Have the server detect or classify this picture, not run tensors")
      ->option_text("FILE")
      ->check(CheckFile)
      ->needs(server)
      ->excludes("--input", "--batch", "--size", "--shape");
  AddTimeout(app, "30")->needs(server);
  AddContext(app);
  server->excludes("--context", "--precision");
  AddThreads(app)->excludes(server);
  app.add_flag("--json", options_.json, "Print the result as a line of JSON");
}

int CommandLine::Execute(int argc, char** argv) {
  try {
    app_.parse(ArgumentsKeptWhole(app_, argc, argv));
  } catch (const CLI::Success& help_or_version) {
    return app_.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    const bool is_unknown_command =
        argc > 1 && argv[1][0] != '-' && app_.get_subcommands().empty();
    std::cerr << ErrorLines(
        is_unknown_command
            ? absl::StrCat("there is no command \"", Printable(argv[1]), "\"")
            : error.what());
    if (!variables_.empty()) {
      std::cerr << "Set in the environment: " << absl::StrJoin(variables_, ", ")
                << "\n";
    }
    std::cerr << "Add --help to see the usage.\n";
    return kBadCommandLine;
  }
  if (chosen_ == nullptr) {
    std::cerr << app_.help();
    return kBadCommandLine;
  }

  absl::Status status = CatchExceptions([&] { return chosen_(options_); });
  if (!std::cout.flush()) {
    status.Update(absl::DataLossError("cannot write to standard output"));
  }
  if (status.ok()) return kSuccess;
  std::cerr << ErrorLines(status.message());
  if (absl::IsUnauthenticated(status)) {
    std::cerr << "Give the token with --token-file or in INFERRY_TOKEN.\n";
  }
  return absl::IsUnavailable(status) ? kServerUnavailable : kFailure;
}

}  // namespace
}  // namespace inferry::cli

int main(int argc, char** argv) {
  return inferry::cli::CommandLine().Execute(argc, argv);
}
