#include "clients/cli/commands/files.h"

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <optional>
#include <random>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "clients/cli/output/text.h"
#include "engine/base/status.h"
#include "engine/runtime/seeded_inputs.h"
#include "engine/tensor/convert.h"
#include "engine/tensor/npy.h"

namespace inferry::cli {
namespace {

struct InputFile {
  size_t input = 0;
  std::string path;
};

std::string WhatTheModelTakes(std::span<const DataDesc> inputs) {
  if (inputs.empty()) return "the model takes no inputs";
  const auto describe = [](std::string* out, const DataDesc& input) {
    absl::StrAppend(out, "\"", input.name, "\" ", TypeString(input));
  };
  return "the model takes " + absl::StrJoin(inputs, ", ", describe);
}

// Names and paths may both hold "=", so the longest name that fits decides.
absl::StatusOr<InputFile> ParseArgument(const std::string& argument,
                                        std::span<const DataDesc> inputs) {
  std::optional<InputFile> best;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = inputs[i].name;
    if (absl::StartsWith(argument, name + "=") &&
        (!best || name.size() > inputs[best->input].name.size())) {
      best = {i, argument.substr(name.size() + 1)};
    }
  }
  if (best) return *best;
  if (inputs.size() == 1 && !absl::StrContains(argument, '=')) {
    return InputFile{0, argument};
  }
  return Invalid("--input ", argument,
                 " does not name an input as NAME=FILE.npy; ",
                 WhatTheModelTakes(inputs));
}

absl::StatusOr<Tensor> ReadInput(const std::string& path,
                                 const DataDesc& input) {
  ASSIGN_OR_RETURN(Tensor tensor, ReadNpy(path));
  if (input.dtype == DType::kBF16 && tensor.dtype() == DType::kF32) {
    return ConvertTo(DType::kBF16, tensor);
  }
  return tensor;
}

}  // namespace

absl::Status MakeFolder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error) return absl::OkStatus();
  return Invalid("cannot make the folder ", folder, ": ", error.message());
}

absl::StatusOr<std::vector<Tensor>> ReadInputs(
    std::span<const std::string> arguments, std::span<const DataDesc> inputs) {
  std::vector<std::string> paths(inputs.size());
  for (const std::string& argument : arguments) {
    ASSIGN_OR_RETURN(InputFile file, ParseArgument(argument, inputs));
    if (!paths[file.input].empty()) {
      return Invalid("input \"", inputs[file.input].name, "\" is given twice");
    }
    paths[file.input] = std::move(file.path);
  }
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (paths[i].empty()) {
      return Invalid("--input ", inputs[i].name, "=FILE.npy is missing; ",
                     WhatTheModelTakes(inputs));
    }
    ASSIGN_OR_RETURN(tensors.emplace_back(), ReadInput(paths[i], inputs[i]));
  }
  return tensors;
}

std::vector<DataDesc> PeekAtInputs(std::span<const std::string> arguments) {
  std::vector<DataDesc> inputs;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.find('=');
    const bool is_named = equals != std::string::npos;
    const absl::StatusOr<Tensor> tensor =
        ReadNpy(is_named ? argument.substr(equals + 1) : argument);
    if (!tensor.ok()) continue;
    inputs.push_back({is_named ? argument.substr(0, equals) : "",
                      tensor->dtype(), tensor->shape()});
  }
  return inputs;
}

absl::StatusOr<std::vector<Tensor>> ReadOrSeedInputs(
    const Options& options, std::span<const DataDesc> inputs) {
  if (!options.inputs.empty()) return ReadInputs(options.inputs, inputs);
  if (options.batch != 1 &&
      std::ranges::none_of(inputs, [](const DataDesc& input) {
        return !input.shape.empty() && input.shape[input.row_axis] == kOpenSize;
      })) {
    return Invalid("--batch needs an input whose batch size is dynamic; ",
                   WhatTheModelTakes(inputs));
  }
  std::vector<Shape> shapes;
  for (const DataDesc& input : inputs) {
    shapes.push_back(SeededShape(input, options.batch,
                                 options.size.value_or(kDefaultSeededSize)));
  }
  for (const InputShape& given : options.shapes) {
    const auto input =
        given.name.empty() && inputs.size() == 1
            ? inputs.begin()
            : std::ranges::find(inputs, given.name, &DataDesc::name);
    if (input == inputs.end()) {
      return Invalid("--shape names no input with \"", given.name, "\"; ",
                     WhatTheModelTakes(inputs));
    }
    shapes[input - inputs.begin()] = given.sizes;
  }
  std::minstd_rand random;
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    ASSIGN_OR_RETURN(tensors.emplace_back(),
                     Annotate(SeededTensor(inputs[i].dtype, shapes[i], random),
                              absl::StrCat("input \"", inputs[i].name, "\"")));
  }
  return tensors;
}

std::string DescribeInputs(std::span<const DataDesc> inputs,
                           std::span<const Tensor> tensors) {
  std::string text;
  for (size_t i = 0; i < inputs.size(); ++i) {
    absl::StrAppend(&text, i == 0 ? "" : ", ", inputs[i].name, " ",
                    TypeString(tensors[i]));
  }
  return inputs.empty() ? "no inputs" : text;
}

absl::Status WriteOutputs(std::span<const Output> outputs,
                          const std::string& folder) {
  RETURN_IF_ERROR(MakeFolder(folder));
  Rows written;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string path =
        std::filesystem::path(folder) / absl::StrCat(i, ".npy");
    RETURN_IF_ERROR(WriteNpy(path, outputs[i].tensor));
    written.push_back({path, outputs[i].name, TypeString(outputs[i].tensor)});
  }
  std::cout << Table(written);
  return absl::OkStatus();
}

}  // namespace inferry::cli
