#include "clients/cli/arguments/command_list.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "clients/cli/arguments/shared_options.h"
#include "clients/cli/arguments/value_checks.h"
#include "engine/tensor/precision.h"
#include "flags/cache_flags.h"

namespace inferry::cli {
namespace {

absl::Status Bench(const Options& options) {
  if (!options.remote) return BenchLocally(options);
  return options.images.empty() ? BenchTensors(options) : BenchPicture(options);
}

// The callbacks that it leaves in `app` outlive it, so none may hold `this`.
class CommandList {
 public:
  CommandList(CLI::App& app, Options& options, Command& chosen)
      : app_(app), options_(options), chosen_(chosen) {}

  void AddAll();

 private:
  CLI::App& AddCommand(const std::string& name, Command command,
                       const std::string& summary, const std::string& example);
  void AddDetect();
  void AddClassify();
  void AddEmbed();
  void AddRerank();
  void AddRun();
  void AddProfile();
  void AddBench();
  void AddCompile();
  void AddQuantize();
  void AddCompare();

  CLI::App& app_;
  Options& options_;
  Command& chosen_;
};

void CommandList::AddAll() {
  AddDetect();
  AddClassify();
  AddEmbed();
  AddRerank();
  CLI::App& predict =
      AddCommand("predict", Predict, "Run a served model on .npy files",
                 "resnet-50 --input pixel_values=x.npy --output-dir out");
  AddModelName(predict, options_);
  AddModelVersion(predict, options_);
  AddTensors(predict, options_);
  AddServer(AddCommand("models", ListModels,
                       "List a server's models, their inputs and outputs",
                       "--server 127.0.0.1:8001"),
            options_);
  AddModelName(
      AddCommand(
          "load", LoadOnServer,
          "Have a server load a model of its repository, or its changed files",
          "resnet-50"),
      options_);
  AddModelName(AddCommand("unload", UnloadOnServer,
                          "Have a server unload a model", "resnet-50"),
               options_);
  AddRun();
  CLI::App& inspect = AddCommand(
      "inspect", Inspect,
      "Show a model's inputs, outputs, settings and plan, with no server",
      "model.onnx");
  AddModelPath(inspect, options_);
  AddContext(inspect, options_);
  AddProfile();
  AddBench();
  AddCompile();
  AddQuantize();
  AddCompare();
  AddCommand("contexts", ListContexts,
             "List the CPU and the GPUs that models can run on", "");
}

CLI::App& CommandList::AddCommand(const std::string& name, Command command,
                                  const std::string& summary,
                                  const std::string& example) {
  return *app_.add_subcommand(name, summary)
              ->footer(absl::StrCat("Example: inferry ", name, " ", example,
                                    "\n\n", kExitCodes))
              ->callback([&chosen = chosen_, command] { chosen = command; });
}

void CommandList::AddDetect() {
  CLI::App& app = AddCommand("detect", Detect, "Find objects in pictures",
                             "detr-resnet-50 photos/*.jpg --draw boxes");
  AddPictures(app, options_, "The most objects for each picture (default: all)")
      ->required();
  app.add_option_function<float>(
         "--min-score",
         [&options = options_](float score) { options.min_score = score; },
         "The lowest probability to keep (default: the model's own)")
      ->option_text("S")
      ->check(CheckProbability);
  app.add_option("--draw", options_.draw_dir,
                 "Write each picture with its objects into DIR, as PNG")
      ->option_text("DIR")
      ->check(CheckFolder);
}

void CommandList::AddClassify() {
  const auto classify = [](const Options& options) {
    return options.images.empty() ? ClassifyTexts(options) : Classify(options);
  };
  CLI::App& app = AddCommand(
      "classify", classify,
      "Give the likeliest labels of pictures or texts, or a text's entities",
      "resnet-50 cat.jpg --top-k 3");
  CLI::Option* const images =
      AddPictures(app, options_, "The most labels for each (default: 5)");
  AddTexts(app, options_, "--text", "A text, in place of pictures")
      ->option_text("TEXT")
      ->allow_extra_args(false);
  images->excludes("--text", "--file");
  app.callback([&options = options_, &chosen = chosen_, classify] {
    if (options.images.empty() && options.texts.empty() &&
        options.text_file.empty())
      throw CLI::RequiredError("IMAGE, --text or --file");
    chosen = classify;
  });
}

void CommandList::AddEmbed() {
  CLI::App& app =
      AddCommand("embed", Embed, "Give a vector for each text or picture",
                 "all-MiniLM-L6-v2 --file lines.txt --output vectors.npy");
  AddModelName(app, options_);
  AddModelVersion(app, options_);
  AddTexts(app, options_, "TEXT", "The texts");
  CLI::Option* const json =
      app.add_flag("--json", options_.json, "Print a line of JSON for each");
  app.add_option("--output", options_.output_file,
                 "Write the vectors as the rows of an array")
      ->option_text("FILE.npy")
      ->check(CheckFile)
      ->excludes(json);
  app.add_option("--prompt-name", options_.prompt_name,
                 "One of the model's prompts, such as query (default: its own)")
      ->option_text("NAME");
  app.add_option("--image", options_.images, "Pictures, in place of texts")
      ->option_text("FILE...")
      ->excludes("TEXT", "--file", "--prompt-name", "--refuse-long-texts");
  app.add_flag_function(
      "--normalize,!--no-normalize",
      [&options = options_](int64_t count) { options.normalize = count > 0; },
      "Scale each vector to length 1, or do not (default: as the model says)");
  app.add_option("--dimensions", options_.dimensions,
                 "Keep only the first N values (default: all)")
      ->option_text("N")
      ->check(CheckCount);
}

void CommandList::AddRerank() {
  CLI::App& app = AddCommand(
      "rerank", Rerank, "Order documents by how well they answer a query",
      "ms-marco-MiniLM-L6-v2 'Where is Oslo?' --file passages.txt --top-k 3");
  AddModelName(app, options_);
  AddModelVersion(app, options_);
  app.add_option("QUERY", options_.query, "The question")
      ->type_name("")
      ->required();
  AddTexts(app, options_, "DOCUMENT", "The documents' texts");
  app.add_option("--top-k", options_.top_k,
                 "The most documents to show (default: all)")
      ->option_text("K")
      ->check(CheckCount);
  app.add_flag("--json", options_.json,
               "Print a line of JSON for each document");
}

void CommandList::AddRun() {
  CLI::App& app =
      AddCommand("run", Run, "Run a model on .npy files, with no server",
                 "model.onnx --input images=x.npy --output-dir out");
  AddModelPath(app, options_);
  AddTensors(app, options_);
  AddContext(app, options_);
  AddThreads(app, options_);
  app.add_option("--dump", options_.dump_dir,
                 "Gets every step's result as .npy, and index.json")
      ->option_text("DIR")
      ->check(CheckFolder);
}

void CommandList::AddProfile() {
  CLI::App& app = AddCommand("profile", Profile,
                             "Time each step of a model, with no server",
                             "model.onnx --batch 8 --trace trace.json");
  AddModelPath(app, options_);
  AddSeededInputs(app, options_);
  AddContext(app, options_);
  AddThreads(app, options_);
  app.add_option("--runs", options_.runs, "How many runs to time (default: 20)")
      ->option_text("N")
      ->check(CLI::Range(1, 10000));
  app.add_option("--trace", options_.trace,
                 "Write a trace for Perfetto or chrome://tracing")
      ->option_text("FILE")
      ->check(CheckFile);
}

void CommandList::AddBench() {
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
          ->each([&options = options_](const std::string&) {
            options.remote = true;
          });
  AddAccess(app, options_);
  AddModelVersion(app, options_)->needs(server);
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
  AddSeededInputs(app, options_);
  app.add_option_function<std::string>(
         "--image",
         [&options = options_](const std::string& path) {
           options.images = {path};
         },
         "Have the server detect or classify this picture, not run tensors")
      ->option_text("FILE")
      ->check(CheckFile)
      ->needs(server)
      ->excludes("--input", "--batch", "--size", "--shape");
  AddTimeout(app, options_, "30")->needs(server);
  AddContext(app, options_);
  server->excludes("--context", "--precision");
  AddThreads(app, options_)->excludes(server);
  app.add_flag("--json", options_.json, "Print the result as a line of JSON");
}

void CommandList::AddCompile() {
  CLI::App& app = AddCommand("compile", Precompile,
                             "Fill the cache, so that a server starts sooner",
                             "models/resnet-50 --cache-dir /cache");
  app.add_option(
         "PATH", options_.paths,
         "Models' files or folders, model repositories, or hf://OWNER/NAME")
      ->type_name("")
      ->required();
  AddCacheFlags(app, options_.cache.path, options_.cache.max_bytes);
  app.add_option("--precision", options_.precision,
                 "The server's own: f32, tf32, f16 or bf16 (default: f32)")
      ->option_text("P")
      ->transform(CLI::IsMember(kPrecisionNames, CLI::ignore_case));
  AddThreads(app, options_);
}

void CommandList::AddQuantize() {
  CLI::App& app = AddCommand(
      "quantize", Quantize, "Make an int8 model, from samples of its inputs",
      "resnet-50 --calibration photos --output resnet-50-int8");
  AddModelPath(app, options_);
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
  AddThreads(app, options_);
}

void CommandList::AddCompare() {
  CLI::App& app = AddCommand(
      "compare", Compare, "Find the step where a model departs from f32",
      "resnet-50-int8 --reference resnet-50 --image cat.jpg");
  AddModelPath(app, options_);
  app.add_option("--reference", options_.reference,
                 "The model that this one was made from (default: itself)")
      ->option_text("PATH")
      ->check(CheckFile);
  AddSeededInputs(app, options_);
  app.add_option_function<std::string>(
         "--image",
         [&options = options_](const std::string& path) {
           options.images = {path};
         },
         "Run on this picture, prepared as the model's settings say")
      ->option_text("FILE")
      ->check(CheckFile)
      ->excludes("--input", "--batch", "--size", "--shape");
  AddContext(app, options_);
  app.add_option("--tolerance", options_.tolerance,
                 "The relative error past which a step departs (default: by "
                 "the precision)")
      ->option_text("E")
      ->check(NumberFrom(0, 1));
  AddThreads(app, options_);
}

}  // namespace

void AddCommands(CLI::App& app, Options& options, Command& chosen) {
  CommandList(app, options, chosen).AddAll();
}

}  // namespace inferry::cli
