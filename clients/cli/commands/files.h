// The files behind --input, --output-dir and --draw, and the seeded inputs that
// stand in for --input. All are thread-safe.

#ifndef CLIENTS_CLI_COMMANDS_FILES_H_
#define CLIENTS_CLI_COMMANDS_FILES_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cli/commands/commands.h"
#include "engine/tensor/data_desc.h"
#include "engine/tensor/tensor.h"

namespace inferry::cli {

// Makes `folder` and any that are missing above it.
absl::Status MakeFolder(const std::string& folder);

// One tensor for each of `inputs`, in their order, from NAME=FILE.npy
// arguments. A model with one input also takes FILE.npy alone. Since .npy has
// no bf16, an f32 file is rounded for such an input.
absl::StatusOr<std::vector<Tensor>> ReadInputs(
    std::span<const std::string> arguments, std::span<const DataDesc> inputs);

// What those arguments hold, before there is a model to check them against. It
// leaves out the ones that cannot be read, which ReadInputs reports.
std::vector<DataDesc> PeekAtInputs(std::span<const std::string> arguments);

// ReadInputs if `options` name any file. Otherwise floats are seeded values
// from 0 to 1, the rest are ones, and open sizes are as `options` say.
absl::StatusOr<std::vector<Tensor>> ReadOrSeedInputs(
    const Options& options, std::span<const DataDesc> inputs);

// "x f32[1, 4], mask bool[1]", for the `tensors` of `inputs`.
std::string DescribeInputs(std::span<const DataDesc> inputs,
                           std::span<const Tensor> tensors);

struct Output {
  std::string name;
  Tensor tensor;
};

// Writes `folder`/0.npy, 1.npy and so on, and prints what each holds.
absl::Status WriteOutputs(std::span<const Output> outputs,
                          const std::string& folder);

}  // namespace inferry::cli

#endif  // CLIENTS_CLI_COMMANDS_FILES_H_
