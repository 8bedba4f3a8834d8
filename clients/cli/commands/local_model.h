// Loads a model for the commands that need no server. Thread-safe.

#ifndef CLIENTS_CLI_COMMANDS_LOCAL_MODEL_H_
#define CLIENTS_CLI_COMMANDS_LOCAL_MODEL_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cli/commands/commands.h"
#include "engine/import/load_model.h"
#include "engine/model/model.h"
#include "engine/runtime/contexts.h"
#include "engine/runtime/network.h"

namespace inferry::cli {

// A model compiled in this process.
struct LocalModel {
  Model model;
  std::unique_ptr<Contexts> contexts;
  std::unique_ptr<Network> network;
  Precision precision = Precision::kF32;
};

// `path`, or for hf://OWNER/NAME its download. Shows the progress on standard
// error.
absl::StatusOr<std::string> LocalPathOf(const std::string& path);

// As LoadModel, on such a path.
absl::StatusOr<Model> LoadFromPathOrHub(
    const std::string& path, std::span<const DataDesc> request = {},
    IfStateful if_stateful = IfStateful::kRefuse);

// Prints any warnings on standard error.
absl::StatusOr<LocalModel> LoadLocally(
    const Options& options, bool warm_up,
    IfStateful if_stateful = IfStateful::kRefuse);

// From the files of --input, or else seeded. Unless --size says otherwise, a
// picture has the size that the model's settings give it.
absl::StatusOr<std::vector<Tensor>> InputsOf(const Options& options,
                                             const LocalModel& local);

// "cpu", or "cuda:0 (NVIDIA L4), f16".
std::string DescribeContext(const LocalModel& local);

}  // namespace inferry::cli

#endif  // CLIENTS_CLI_COMMANDS_LOCAL_MODEL_H_
