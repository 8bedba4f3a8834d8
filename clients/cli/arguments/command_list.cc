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
          "Load or reload a model on a server in explicit or on-demand mode",
          "resnet-50"),
      options_);
  AddModelName(
      AddCommand("unload", UnloadOnServer,
                 "Unload a model from a server in explicit or on-demand mode",
                 "resnet-50"),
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
  AddPictures(app, options_,
              "Maximum number of objects per picture (default: all)")
      ->required();
  app.add_option_function<float>(
         "--min-score",
         [&options = options_](float score) { options.min_score = score; },
         "Minimum score of an object, from 0 to 1 (default: the model's "
         "min_score)")
      ->option_text("S")
      ->check(CheckProbability);
  app.add_option(
         "--draw", options_.draw_dir,
         "Draw each picture's objects into DIR/STEM.png. Only an earlier "
         "drawing is overwritten; other name clashes get STEM-2.png and so on")
      ->option_text("DIR")
      ->check(CheckFolder);
}

void CommandList::AddClassify() {
  const auto classify = [](const Options& options) {
    return options.images.empty() ? ClassifyTexts(options) : Classify(options);
  };
  CLI::App& app =
      AddCommand("classify", classify,
                 "Classify pictures or texts, or find the entities in texts",
                 "resnet-50 cat.jpg --top-k 3");
  CLI::Option* const images =
      AddPictures(app, options_,
                  "Maximum number of labels per picture or text (default: 5)");
  AddTexts(app, options_, "--text",
           "A text to classify instead of pictures. Repeatable")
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
  CLI::App& app = AddCommand(
      "embed", Embed, "Compute an embedding for each text or picture",
      "all-MiniLM-L6-v2 --file lines.txt --output vectors.npy");
  AddModelName(app, options_);
  AddModelVersion(app, options_);
  AddTexts(app, options_, "TEXT", "Texts to embed");
  CLI::Option* const json = app.add_flag(
      "--json", options_.json, "Print one line of JSON per text or picture");
  app.add_option("--output", options_.output_file,
                 "Write the embeddings as the rows of a NumPy array")
      ->option_text("FILE.npy")
      ->check(CheckFile)
      ->excludes(json);
  app.add_option("--prompt-name", options_.prompt_name,
                 "Name of the model's prompt to put before each text, such as "
                 "query (default: the model's default prompt)")
      ->option_text("NAME");
  app.add_option("--image", options_.images,
                 "Pictures to embed instead of texts")
      ->option_text("FILE...")
      ->excludes("TEXT", "--file", "--prompt-name", "--refuse-long-texts");
  app.add_flag_function(
      "--normalize,!--no-normalize",
      [&options = options_](int64_t count) { options.normalize = count > 0; },
      "Turn scaling of each embedding to unit length on or off (default: the "
      "model's setting)");
  app.add_option(
         "--dimensions", options_.dimensions,
         "Keep only the first N dimensions of each embedding (default: all)")
      ->option_text("N")
      ->check(CheckCount);
}

void CommandList::AddRerank() {
  CLI::App& app = AddCommand(
      "rerank", Rerank, "Rank documents by relevance to a query",
      "ms-marco-MiniLM-L6-v2 'Where is Oslo?' --file passages.txt --top-k 3");
  AddModelName(app, options_);
  AddModelVersion(app, options_);
  app.add_option("QUERY", options_.query, "The search query")
      ->type_name("")
      ->required();
  AddTexts(app, options_, "DOCUMENT", "Texts of the documents to rank");
  app.add_option("--top-k", options_.top_k,
                 "Maximum number of documents to show (default: all)")
      ->option_text("K")
      ->check(CheckCount);
  app.add_flag("--json", options_.json, "Print one line of JSON per document");
}

void CommandList::AddRun() {
  CLI::App& app =
      AddCommand("run", Run, "Run a model on .npy files, with no server",
                 "model.onnx --input images=x.npy --output-dir out");
  AddModelPath(app, options_);
  AddTensors(app, options_);
  AddContext(app, options_);
  AddThreads(app, options_);
  app.add_option(
         "--dump", options_.dump_dir,
         "Write every intermediate tensor into DIR as .npy, with an index.json")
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
  app.add_option("--runs", options_.runs,
                 "Number of timed runs after one warm-up run, up to 10000 "
                 "(default: 20)")
      ->option_text("N")
      ->check(CLI::Range(1, 10000));
  app.add_option("--trace", options_.trace,
                 "Write every step of every run as a trace for Perfetto or "
                 "chrome://tracing")
      ->option_text("FILE")
      ->check(CheckFile);
}

void CommandList::AddBench() {
  CLI::App& app = AddCommand(
      "bench", Bench,
      "Measure a model's latency and throughput, locally or on a server",
      "resnet-50 --server 127.0.0.1:8001 --image cat.jpg --rate 20");
  app.add_option("MODEL", options_.model,
                 "A model's file or folder; with --server, its name")
      ->type_name("")
      ->required();
  CLI::Option* const server =
      app.add_option("--server", options_.server.address,
                     "gRPC address of a server to measure. INFERRY_SERVER is "
                     "ignored (default: run the model locally)")
          ->option_text("HOST:PORT")
          ->check(CheckAddresses)
          ->each([&options = options_](const std::string&) {
            options.remote = true;
          });
  AddAccess(app, options_);
  AddModelVersion(app, options_)->needs(server);
  app.add_option("--concurrency", options_.concurrency,
                 "Maximum number of requests in flight, up to 1024. Without "
                 "--server they share --threads evenly (default: 1, or 64 with "
                 "--server and --rate)")
      ->option_text("N")
      ->check(CLI::Range(1, 1024));
  app.add_option("--rate", options_.rate,
                 "Schedule R requests per second (open loop). Latency counts "
                 "from the scheduled time, and requests still waiting at the "
                 "end are reported as not sent (default: closed loop, where "
                 "each response triggers the next request)")
      ->option_text("R")
      ->check(NumberFrom(0.001, 1e6));
  app.add_option(
         "--seconds", options_.seconds,
         "Seconds to send requests for, after one warm-up request (default: 5)")
      ->option_text("S")
      ->check(NumberFrom(0.001, 86400));
  AddSeededInputs(app, options_);
  app.add_option_function<std::string>(
         "--image",
         [&options = options_](const std::string& path) {
           options.images = {path};
         },
         "Send this picture to Detect, or to Classify if the model does not "
         "detect, instead of tensors to Predict. Needs --server")
      ->option_text("FILE")
      ->check(CheckFile)
      ->needs(server)
      ->excludes("--input", "--batch", "--size", "--shape");
  AddTimeout(app, options_, "30")->needs(server);
  AddContext(app, options_);
  server->excludes("--context", "--precision");
  AddThreads(app, options_)->excludes(server);
  app.add_flag("--json", options_.json,
               "Print one line of JSON with succeeded, seconds, per_second, "
               "latency_ms, errors and unsent");
}

void CommandList::AddCompile() {
  CLI::App& app = AddCommand(
      "compile", Precompile,
      "Precompile models into the cache, so that a server starts faster",
      "models/resnet-50 --cache-dir /cache");
  app.add_option(
         "PATH", options_.paths,
         "Models' files or folders, model repositories, or hf://OWNER/NAME")
      ->type_name("")
      ->required();
  AddCacheFlags(app, options_.cache.path, options_.cache.max_bytes);
  app.add_option("--precision", options_.precision,
                 "Precision that the server will use: f32, tf32, f16 or bf16 "
                 "(default: f32)")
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
                 "Folder of typical inputs, ideally 100 or more: pictures, "
                 ".npy tensors, .txt files with one text per line, or .tsv "
                 "files with one pair per line")
      ->option_text("DIR REQUIRED")
      ->check(CheckFolder)
      ->required();
  app.add_option("--output", options_.output_dir,
                 "Folder to write the int8 model to")
      ->option_text("DIR REQUIRED")
      ->check(CheckFolder)
      ->required();
  app.add_option(
         "--tolerance", options_.tolerance,
         "Maximum error against f32, from 0 to 1. Sensitive layers stay in f32 "
         "until it is met (default: 0.05, or 0.1 for embeddings)")
      ->option_text("E")
      ->check(NumberFrom(0, 1));
  AddThreads(app, options_);
}

void CommandList::AddCompare() {
  CLI::App& app =
      AddCommand("compare", Compare,
                 "Find the first step where a model's results differ from f32",
                 "resnet-50-int8 --reference resnet-50 --image cat.jpg");
  AddModelPath(app, options_);
  app.add_option("--reference", options_.reference,
                 "The f32 model to compare with, such as the source of a "
                 "quantized model (default: the same model)")
      ->option_text("PATH")
      ->check(CheckFile);
  AddSeededInputs(app, options_);
  app.add_option_function<std::string>(
         "--image",
         [&options = options_](const std::string& path) {
           options.images = {path};
         },
         "Use this picture as the input, preprocessed as the model's config "
         "says")
      ->option_text("FILE")
      ->check(CheckFile)
      ->excludes("--input", "--batch", "--size", "--shape");
  AddContext(app, options_);
  app.add_option("--tolerance", options_.tolerance,
                 "Maximum relative error of a step, from 0 to 1 (default: 1e-4 "
                 "for f32, 0.01 for tf32 and f16, 0.08 for bf16, 0.3 for int8)")
      ->option_text("E")
      ->check(NumberFrom(0, 1));
  AddThreads(app, options_);
}

}  // namespace

void AddCommands(CLI::App& app, Options& options, Command& chosen) {
  CommandList(app, options, chosen).AddAll();
}

}  // namespace inferry::cli
