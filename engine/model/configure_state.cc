#include "engine/model/configure_state.h"

#include <algorithm>
#include <utility>

#include "engine/base/status.h"
#include "engine/model/config.pb.h"
#include "engine/tensor/shape_pattern.h"

namespace inferry {
namespace {

absl::StatusOr<Shape> FirstShape(const config::State& stated,
                                 const DataDesc& input) {
  if (!stated.shape().empty())
    return Shape(stated.shape().begin(), stated.shape().end());
  // One open size is the batch. A second may be a length that starts at 0.
  Shape shape = input.shape;
  if (std::ranges::count(shape, kOpenSize) > 1) {
    return Invalid("\"", input.name, "\" is ", TypeString(input),
                   ", so give the `shape` that it has at the first step");
  }
  std::ranges::replace(shape, kOpenSize, 1);
  return shape;
}

absl::Status AddStated(const config::State& stated, Model& model) {
  StateSpec state;
  ASSIGN_OR_RETURN(state.input,
                   FindTensor(model.inputs, stated.input(), "input"));
  ASSIGN_OR_RETURN(state.output,
                   FindTensor(model.outputs, stated.output(), "output"));
  const DataDesc& input = model.inputs[state.input];
  ASSIGN_OR_RETURN(Shape shape, FirstShape(stated, input));
  ASSIGN_OR_RETURN(state.initial, ZeroState(input.dtype, std::move(shape)));
  return AddState(std::move(state), model);
}

}  // namespace

absl::StatusOr<Tensor> ZeroState(DType dtype, Shape shape) {
  ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
  if (static_cast<size_t>(count) > kMaxFirstStateBytes / SizeOf(dtype)) {
    return Invalid("a state of shape ", ToString(shape), " is over ",
                   kMaxFirstStateBytes >> 20, " MiB");
  }
  return Tensor::Zeros(dtype, std::move(shape));
}

absl::Status AddState(StateSpec state, Model& model) {
  const DataDesc& input = model.inputs[state.input];
  const DataDesc& output = model.outputs[state.output];
  if (std::ranges::count(model.state, state.input, &StateSpec::input) > 0)
    return Invalid("input \"", input.name, "\" is listed twice");
  if (input.dtype != output.dtype || !MayBeEqual(input.shape, output.shape)) {
    return Invalid("input \"", input.name, "\" is ", TypeString(input),
                   ", but output \"", output.name, "\" is ",
                   TypeString(output));
  }
  if (state.initial.dtype() != input.dtype ||
      !MayBeEqual(input.shape, state.initial.shape())) {
    return Invalid("input \"", input.name, "\" is ", TypeString(input),
                   ", but its first value is ", TypeString(state.initial));
  }
  const LevelScale taken =
      ScaleAt(model.input_scales, state.input).value_or(LevelScale());
  const LevelScale given =
      ScaleAt(model.output_scales, state.output).value_or(LevelScale());
  if (taken.scale != given.scale || taken.zero != given.zero) {
    return Invalid("input \"", input.name, "\" and output \"", output.name,
                   "\" are quantized differently");
  }
  model.state.push_back(std::move(state));
  return absl::OkStatus();
}

absl::Status ConfigureState(const config::ModelConfig& stated, Model& model) {
  for (int i = 0; i < stated.state_size(); ++i) {
    RETURN_IF_ERROR(Annotate(AddStated(stated.state(i), model),
                             absl::StrCat("state[", i, "]")));
  }
  return absl::OkStatus();
}

}  // namespace inferry
