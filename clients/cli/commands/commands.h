// The commands of `inferry`. Each prints its results on standard output and
// returns what went wrong for the caller to print. Not thread-safe.

#ifndef CLIENTS_CLI_COMMANDS_COMMANDS_H_
#define CLIENTS_CLI_COMMANDS_COMMANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace inferry::cli {

// The command line. Each command reads the options that it offers.
struct Options {
  std::string model;  // A name on the server, or a path for a local command.
  std::string server = "127.0.0.1:8001";

  std::vector<std::string> images;
  int top_k = 0;  // 0 leaves it to the server.
  std::optional<float> min_score;
  bool json = false;
  std::string draw_dir;

  std::vector<std::string> inputs;  // NAME=FILE.npy
  std::string output_dir;
  std::string context = "cpu";
  int threads = 0;  // 0 takes every core.
};

// Through a server.
absl::Status Detect(const Options& options);
absl::Status Classify(const Options& options);
absl::Status Predict(const Options& options);
absl::Status ListModels(const Options& options);

// In this process.
absl::Status Run(const Options& options);
absl::Status Inspect(const Options& options);

}  // namespace inferry::cli

#endif  // CLIENTS_CLI_COMMANDS_COMMANDS_H_
