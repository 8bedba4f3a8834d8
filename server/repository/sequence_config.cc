#include "server/repository/sequence_config.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/model/configure_state.h"
#include "engine/tensor/convert.h"
#include "inference/model_config.pb.h"
#include "server/base/text.h"
#include "server/repository/configured_signature.h"
#include "server/servables/sequencing.h"

namespace inferry {
namespace {

using SequenceBatching = inference::ModelSequenceBatching;

absl::StatusOr<Tensor> FirstState(const SequenceBatching::State& stated,
                                  DType dtype, bool has_batch,
                                  const std::string& folder) {
  if (stated.initial_state_size() > 1)
    return Invalid("it has more than one initial_state");
  const auto* const first =
      stated.initial_state().empty() ? nullptr : &stated.initial_state(0);
  const auto& dims = first != nullptr ? first->dims() : stated.dims();
  Shape shape(dims.begin(), dims.end());
  if (first == nullptr) std::ranges::replace(shape, kOpenSize, 1);
  if (has_batch) shape.insert(shape.begin(), 1);
  if (first == nullptr || !first->has_data_file())
    return ZeroState(dtype, std::move(shape));
  ASSIGN_OR_RETURN(const std::string path,
                   PathInside(folder, std::filesystem::path("initial_state") /
                                          first->data_file()));
  ASSIGN_OR_RETURN(const std::string bytes,
                   ReadFile(path, kMaxFirstStateBytes));
  return Annotate(Tensor::FromBytes(dtype, std::move(shape), bytes), path);
}

absl::Status AddTritonState(const SequenceBatching::State& stated,
                            bool has_batch, const std::string& folder,
                            Model& model) {
  StateSpec state;
  ASSIGN_OR_RETURN(state.input,
                   FindTensor(model.inputs, stated.input_name(), "input_name"));
  ASSIGN_OR_RETURN(state.output, FindTensor(model.outputs, stated.output_name(),
                                            "output_name"));
  const DType dtype = model.inputs[state.input].dtype;
  RETURN_IF_ERROR(CheckDataType(stated.data_type(), dtype));
  for (const auto& first : stated.initial_state())
    RETURN_IF_ERROR(CheckDataType(first.data_type(), dtype));
  ASSIGN_OR_RETURN(state.initial, FirstState(stated, dtype, has_batch, folder));
  return AddState(std::move(state), model);
}

absl::StatusOr<ControlInput> ReadControl(
    const SequenceBatching::ControlInput& stated, const Model& model) {
  if (stated.control_size() != 1) return Invalid("it needs one control");
  const SequenceBatching::Control& control = stated.control(0);
  if (!SequenceBatching::Control::Kind_IsValid(control.kind()))
    return Invalid("its kind is unknown");
  ControlInput read = {.kind = static_cast<ControlInput::Kind>(control.kind())};
  ASSIGN_OR_RETURN(read.input, FindTensor(model.inputs, stated.name(), "name"));
  const DataDesc& input = model.inputs[read.input];
  const Shape shape(input.shape.size(), 1);
  if (!Fits(shape, input.shape))
    return Invalid("it must hold one number, not ", TypeString(input));

  std::vector<double> values;
  const auto take = [&](const auto& stated_values) {
    values.insert(values.end(), stated_values.begin(), stated_values.end());
  };
  take(control.int32_false_true());
  take(control.fp32_false_true());
  take(control.bool_false_true());
  if (read.kind == ControlInput::kId) {
    if (IsFloat(input.dtype) || SizeOf(input.dtype) < sizeof(int32_t))
      return Invalid("an id needs 32 or 64-bit integers, not ",
                     TypeString(input));
    values = {0, 0};
  }
  if (values.size() != 2)
    return Invalid("it needs one value for false and one for true");
  for (size_t i = 0; i < values.size(); ++i) {
    ASSIGN_OR_RETURN(read.values[i],
                     MakeTensor(input.dtype, shape, std::vector{values[i]}));
  }
  return read;
}

// Keeps the elements at `places`, which rise. An empty list stays empty.
template <typename T>
void KeepOnly(const std::vector<int>& places, std::vector<T>& all) {
  if (all.empty()) return;
  std::vector<T> kept;
  kept.reserve(places.size());
  for (const int place : places) kept.push_back(all[place]);
  all = std::move(kept);
}

// The places of the tensors that are not `hidden`, whose ports it removes.
std::vector<int> Hide(const std::set<int>& hidden,
                      const std::vector<DataDesc>& tensors,
                      std::vector<WirePort>& ports) {
  std::vector<int> shown;
  for (int i = 0; i < std::ssize(tensors); ++i) {
    if (hidden.contains(i)) {
      std::erase_if(ports, [&](const WirePort& port) {
        return port.name == tensors[i].name;
      });
    } else {
      shown.push_back(i);
    }
  }
  return shown;
}

absl::Status MakeStepView(const inference::ModelConfig& config,
                          Signature& signature, Sequencing& sequencing) {
  std::set<int> inputs;
  std::set<int> outputs;
  for (const StateSpec& state : sequencing.state) {
    inputs.insert(state.input);
    const std::string& name = signature.model_outputs[state.output].name;
    // As in Triton, a config may show a state by listing it as an output.
    if (std::ranges::none_of(config.output(), [&](const auto& output) {
          return output.name() == name;
        }))
      outputs.insert(state.output);
  }
  for (const ControlInput& control : sequencing.controls) {
    if (!inputs.insert(control.input).second) {
      return Invalid("input ",
                     Quoted(signature.model_inputs[control.input].name),
                     " is listed twice");
    }
  }
  sequencing.given_inputs =
      Hide(inputs, signature.model_inputs, signature.inputs);
  const std::vector<int> shown =
      Hide(outputs, signature.model_outputs, signature.outputs);
  if (shown.empty()) {
    return Invalid(
        "every output is state, so a step would have no answer; list one under "
        "`output` in ",
        kTritonConfigName);
  }
  signature.text_view = nullptr;
  signature.picture_refusal = signature.text_refusal =
      absl::FailedPreconditionError("a model with state takes tensors only");
  Signature& view = sequencing.step_view = signature;
  view.refusal = absl::OkStatus();
  KeepOnly(sequencing.given_inputs, view.model_inputs);
  KeepOnly(sequencing.given_inputs, view.input_scales);
  KeepOnly(shown, view.model_outputs);
  KeepOnly(shown, view.output_scales);
  return absl::OkStatus();
}

}  // namespace

absl::Status AddSequencing(const inference::ModelConfig& config,
                           const std::string& folder, Model& model,
                           Signature& signature) {
  if (model.state.empty() && !config.has_sequence_batching())
    return absl::OkStatus();
  if (signature.has_text_ports)
    return Unsupported("a text encoder keeps no state");
  const SequenceBatching& stated = config.sequence_batching();
  Sequencing sequencing;
  for (const SequenceBatching::State& state : stated.state()) {
    RETURN_IF_ERROR(Annotate(
        AddTritonState(state, config.max_batch_size() > 0, folder, model),
        absl::StrCat(kTritonConfigName, ": state ",
                     Quoted(state.input_name()))));
  }
  sequencing.state = model.state;
  for (const SequenceBatching::ControlInput& input : stated.control_input()) {
    ASSIGN_OR_RETURN(
        sequencing.controls.emplace_back(),
        Annotate(ReadControl(input, model),
                 absl::StrCat(kTritonConfigName, ": control_input ",
                              Quoted(input.name()))));
  }
  if (const uint64_t idle = stated.max_sequence_idle_microseconds(); idle > 0) {
    constexpr std::chrono::microseconds kLongest = std::chrono::years(1);
    sequencing.idle_time =
        std::chrono::microseconds(std::min<uint64_t>(idle, kLongest.count()));
  }
  RETURN_IF_ERROR(MakeStepView(config, signature, sequencing));
  if (signature.refusal.ok()) {
    signature.refusal = Invalid(
        "it keeps state from step to step, so send tensors on a stream, or "
        "with the parameters `sequence_id` and, at first, `sequence_start`");
  }
  signature.sequencing = std::make_shared<Sequencing>(std::move(sequencing));
  return absl::OkStatus();
}

}  // namespace inferry
