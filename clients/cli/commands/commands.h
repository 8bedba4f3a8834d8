// The commands of `inferry`. Each prints its results on standard output and
// returns what went wrong for the caller to print. Not thread-safe.

#ifndef CLIENTS_CLI_COMMANDS_COMMANDS_H_
#define CLIENTS_CLI_COMMANDS_COMMANDS_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "clients/cpp/endpoint.h"
#include "engine/weights/cache_folder.h"

namespace inferry::cli {

// The whole shape of one seeded input.
struct InputShape {
  std::string name;  // May be empty if the model has one input.
  std::vector<int64_t> sizes;
};

// The command line. Each command reads the options that it offers.
struct Options {
  std::string model;  // A name on the server, or a path for a local command.
  std::string model_version;
  Endpoint server;
  std::optional<std::chrono::duration<double>> timeout;
  std::optional<int> retries;

  std::vector<std::string> images;
  int top_k = 0;  // 0 leaves it to the server.
  std::optional<float> min_score;
  bool json = false;
  std::string draw_dir;

  std::vector<std::string> texts;
  std::string text_file;  // With a text on each line.
  std::string query;
  std::optional<std::string> prompt_name;
  std::optional<bool> normalize;
  int dimensions = 0;
  bool refuses_long_texts = false;
  std::string output_file;

  std::vector<std::string> inputs;  // NAME=FILE.npy
  std::string output_dir;
  // These two are empty to leave them to the model's config.
  std::string context;
  std::string precision;
  int threads = 0;  // 0 takes every core.

  std::vector<std::string> paths;
  CacheFolder cache = {CacheFolder::UsualPath()};

  std::string dump_dir;
  std::string calibration_dir;
  std::string reference;  // A model's path; empty takes the same model.
  std::optional<double> tolerance;

  // The open sizes of seeded inputs.
  int batch = 1;
  std::optional<int> size;
  std::vector<InputShape> shapes;

  int runs = 20;
  std::string trace;

  bool remote = false;  // Whether `bench` was given a server.
  int concurrency = 0;  // 0 leaves it to the kind of load.
  double rate = 0;      // 0 is a closed loop.
  double seconds = 5;
};

// Through a server.
absl::Status Detect(const Options& options);
absl::Status Classify(const Options& options);
absl::Status ClassifyTexts(const Options& options);
absl::Status Embed(const Options& options);
absl::Status Rerank(const Options& options);
absl::Status Predict(const Options& options);
absl::Status ListModels(const Options& options);
absl::Status LoadOnServer(const Options& options);
absl::Status UnloadOnServer(const Options& options);
absl::Status BenchPicture(const Options& options);
absl::Status BenchTensors(const Options& options);

// In this process.
absl::Status Run(const Options& options);
absl::Status Inspect(const Options& options);
absl::Status Profile(const Options& options);
absl::Status BenchLocally(const Options& options);
absl::Status Precompile(const Options& options);
absl::Status Quantize(const Options& options);
absl::Status Compare(const Options& options);
absl::Status ListContexts(const Options& options);

}  // namespace inferry::cli

#endif  // CLIENTS_CLI_COMMANDS_COMMANDS_H_
