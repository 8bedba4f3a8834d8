#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/base/status.h"
#include "engine/model/resolve.h"

namespace inferry {
namespace {

using google::protobuf::Value;

// False if `value` holds anything but numbers and booleans.
bool Flatten(const Value& value, std::vector<double>& numbers) {
  if (value.has_list_value()) {
    return std::ranges::all_of(
        value.list_value().values(),
        [&](const Value& item) { return Flatten(item, numbers); });
  }
  numbers.push_back(value.bool_value() ? 1 : value.number_value());
  return value.has_number_value() || value.has_bool_value();
}

// The last open size takes what the values leave over, and any others are 1.
Shape ShapeForValues(Shape shape, int64_t count) {
  const auto last_open = std::find(shape.rbegin(), shape.rend(), kOpenSize);
  std::ranges::replace(shape, kOpenSize, 1);
  const int64_t fixed = CheckedElementCount(shape).value_or(0);
  if (last_open != shape.rend() && fixed > 0 && count > fixed) {
    *last_open = count / fixed;
  }
  return shape;
}

absl::StatusOr<AuxiliaryInput> ResolveConstant(const std::string& name,
                                               const Value& value,
                                               const Model& model) {
  AuxiliaryInput constant;
  ASSIGN_OR_RETURN(constant.input, FindTensor(model.inputs, name, "constants"));
  const DataDesc& desc = model.inputs[constant.input];
  if (!Flatten(value, constant.values) || constant.values.empty()) {
    return Invalid("constants.", name, " must be a number or a list of them");
  }
  const int64_t count = std::ssize(constant.values);
  constant.shape = ShapeForValues(desc.shape, count);
  ASSIGN_OR_RETURN(const int64_t size, CheckedElementCount(constant.shape));
  const bool whole = std::ranges::all_of(
      constant.values, [](double x) { return x == std::trunc(x); });
  if ((count != 1 && count != size) || (!whole && !IsFloat(desc.dtype))) {
    return Invalid("constants.", name, " has ", count,
                   " values, which do not fit ", TypeString(desc));
  }
  return constant;
}

// The inputs that Hugging Face and RT-DETR exports name by convention.
std::optional<AuxiliaryInput> ConventionalInput(const DataDesc& desc,
                                                int input) {
  AuxiliaryInput auxiliary = {.input = input, .shape = desc.shape};
  Shape& shape = auxiliary.shape;
  if (desc.name == "pixel_mask" && shape.size() == 3) {
    auxiliary.kind = AuxiliaryInput::Kind::kPixelMask;
  } else if (desc.name == "orig_target_sizes" &&
             (shape.size() == 1 || shape.size() == 2) &&
             (shape.back() == 2 || shape.back() == kOpenSize)) {
    auxiliary.kind = AuxiliaryInput::Kind::kPictureSize;
    shape.back() = 2;
  } else {
    return std::nullopt;
  }
  if (shape[0] == kOpenSize) shape[0] = 1;
  return auxiliary;
}

}  // namespace

absl::StatusOr<std::vector<AuxiliaryInput>> ResolveAuxiliaryInputs(
    const config::ModelConfig& config, const Model& model) {
  std::vector<AuxiliaryInput> inputs;
  for (const auto& [name, value] : config.constants()) {
    ASSIGN_OR_RETURN(inputs.emplace_back(),
                     ResolveConstant(name, value, model));
  }
  for (int i = 0; i < std::ssize(model.inputs); ++i) {
    if (config.constants().contains(model.inputs[i].name)) continue;
    if (auto input = ConventionalInput(model.inputs[i], i)) {
      inputs.push_back(*std::move(input));
    }
  }
  return inputs;
}

}  // namespace inferry
