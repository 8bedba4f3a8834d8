#include "server/repository/configured_signature.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/functional/function_ref.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/model/labels.h"
#include "server/base/text.h"
#include "server/servables/row_axis.h"
#include "server/servables/sequencing.h"

namespace inferry {
namespace {

using inference::DataType;
using inference::ModelConfig;
using Descs = std::vector<DataDesc>;

// What a model that has a batch axis reports if no config limits it.
constexpr int64_t kUnstatedMaxBatchSize = 1024;

// In the order of DType.
constexpr std::array kDataTypes = {
    inference::TYPE_FP32,   inference::TYPE_FP64,   inference::TYPE_FP16,
    inference::TYPE_BF16,   inference::TYPE_INT8,   inference::TYPE_INT16,
    inference::TYPE_INT32,  inference::TYPE_INT64,  inference::TYPE_UINT8,
    inference::TYPE_UINT16, inference::TYPE_UINT32, inference::TYPE_UINT64,
    inference::TYPE_BOOL};

bool AllStartOpen(const Descs& descs) {
  return !descs.empty() && std::ranges::all_of(descs, [](const DataDesc& desc) {
    return !desc.shape.empty() && desc.shape[0] == kOpenSize;
  });
}

// The product of the fixed sizes before, between and after the open ones.
absl::StatusOr<Shape> RunsOf(const Shape& shape) {
  std::vector<Shape> runs(1);
  for (const int64_t size : shape) {
    if (size == kOpenSize) {
      runs.emplace_back();
    } else {
      runs.back().push_back(size);
    }
  }
  Shape counts;
  for (const Shape& run : runs) {
    ASSIGN_OR_RETURN(counts.emplace_back(), CheckedElementCount(run));
  }
  return counts;
}

struct Fitting {
  int64_t max_batch_size;
  bool checks_shape;  // A model that specialises takes other ranks too.
  bool takes_bytes;
};

bool IsScalar(const DataDesc& desc, int64_t max_batch_size) {
  return desc.shape.size() == (max_batch_size > 0 ? 1 : 0);
}

// For a tensor whose shape no config states.
WirePort DeclaredPort(const DataDesc& desc, int64_t max_batch_size) {
  const bool is_scalar = IsScalar(desc, max_batch_size);
  return {.name = desc.name,
          .dtype = desc.dtype,
          .shape = is_scalar && desc.shape.empty() ? Shape{1} : desc.shape,
          .is_scalar = is_scalar};
}

// `stated` is a ModelInput or a ModelOutput.
template <typename Stated>
absl::StatusOr<WirePort> Fit(const Stated& stated, const DataDesc& desc,
                             const Fitting& fitting) {
  WirePort port = {.name = desc.name,
                   .dtype = desc.dtype,
                   .is_bytes = stated.data_type() == inference::TYPE_STRING,
                   .shape = {stated.dims().begin(), stated.dims().end()}};
  if (port.is_bytes ? !fitting.takes_bytes
                    : stated.data_type() != inference::TYPE_INVALID) {
    RETURN_IF_ERROR(CheckDataType(stated.data_type(), desc.dtype));
  }
  if (port.shape.empty() && !stated.has_reshape()) {
    WirePort declared = DeclaredPort(desc, fitting.max_batch_size);
    declared.is_bytes = port.is_bytes;
    return declared;
  }
  port.is_scalar = !port.is_bytes && port.shape == Shape{1} &&
                   stated.reshape().shape().empty() &&
                   IsScalar(desc, fitting.max_batch_size);
  ASSIGN_OR_RETURN(const Shape runs, RunsOf(port.shape));
  if (stated.has_reshape() && !port.is_bytes) {
    port.reshape.emplace(stated.reshape().shape().begin(),
                         stated.reshape().shape().end());
    if (RunsOf(*port.reshape).value_or(Shape()) != runs) {
      return Invalid("dims ", ToString(port.shape), " and reshape ",
                     ToString(*port.reshape), " do not hold the same elements");
    }
  }
  Shape view = port.is_scalar ? Shape() : port.reshape.value_or(port.shape);
  bool batch_fits = true;
  if (fitting.max_batch_size > 0) {
    port.shape.insert(port.shape.begin(), kOpenSize);
    view.insert(view.begin(), kOpenSize);
    batch_fits = !desc.shape.empty() &&
                 (desc.shape[0] == kOpenSize ||
                  (desc.shape[0] == 1 && fitting.max_batch_size == 1));
  }
  if (port.is_bytes || !fitting.checks_shape ||
      (batch_fits && MayBeEqual(view, desc.shape))) {
    return port;
  }
  return Invalid("with max_batch_size ", fitting.max_batch_size, " it is ",
                 ToString(view), ", but the model's is ", TypeString(desc));
}

absl::StatusOr<std::vector<std::string>> LabelsIn(const std::string& folder,
                                                  const std::string& file) {
  ASSIGN_OR_RETURN(const std::string path, PathInside(folder, file));
  return ReadLabels(path);
}

template <typename Stated>
absl::Status FitAll(const google::protobuf::RepeatedPtrField<Stated>& all,
                    const char* role, const Descs& descs,
                    absl::FunctionRef<bool(int)> takes_bytes, Fitting fitting,
                    std::vector<WirePort>& ports) {
  for (const Stated& stated : all) {
    const std::string where = absl::StrCat(role, " ", Quoted(stated.name()));
    const auto desc = std::ranges::find(descs, stated.name(), &DataDesc::name);
    if (desc == descs.end()) {
      return Invalid(where, " is not the model's, which has ", ListOf(descs));
    }
    if (std::ranges::count(ports, stated.name(), &WirePort::name) > 0) {
      return Invalid(where, " is listed twice");
    }
    fitting.takes_bytes = takes_bytes(static_cast<int>(desc - descs.begin()));
    ASSIGN_OR_RETURN(ports.emplace_back(),
                     Annotate(Fit(stated, *desc, fitting), where));
  }
  return absl::OkStatus();
}

template <typename Stated>
absl::StatusOr<Descs> DescsOf(
    const google::protobuf::RepeatedPtrField<Stated>& all, const char* role,
    const ModelConfig& config) {
  if (all.empty()) return Invalid("an ensemble must list each ", role);
  Descs descs;
  for (const Stated& stated : all) {
    const auto* const type = std::ranges::find(kDataTypes, stated.data_type());
    if ((type == kDataTypes.end() &&
         stated.data_type() != inference::TYPE_STRING) ||
        (stated.dims().empty() && !stated.has_reshape())) {
      return Invalid(role, " ", Quoted(stated.name()),
                     " needs a data_type and dims");
    }
    const auto& dims =
        stated.has_reshape() ? stated.reshape().shape() : stated.dims();
    DataDesc& desc = descs.emplace_back(
        DataDesc{stated.name(),
                 type == kDataTypes.end()
                     ? DType::kU8
                     : static_cast<DType>(type - kDataTypes.begin()),
                 {dims.begin(), dims.end()}});
    if (config.max_batch_size() > 0)
      desc.shape.insert(desc.shape.begin(), kOpenSize);
  }
  return descs;
}

template <typename Stated>
Stated& Complete(const WirePort& port, bool has_batch,
                 google::protobuf::RepeatedPtrField<Stated>& all) {
  const auto found = std::ranges::find_if(
      all, [&](const Stated& stated) { return stated.name() == port.name; });
  Stated& stated = found != all.end() ? *found : *all.Add();
  stated.set_name(port.name);
  stated.set_data_type(DataTypeOf(port));
  stated.mutable_dims()->Assign(
      port.shape.begin() + (has_batch && !port.shape.empty() ? 1 : 0),
      port.shape.end());
  return stated;
}

}  // namespace

DataType DataTypeOf(const WirePort& port) {
  return port.is_bytes ? inference::TYPE_STRING
                       : kDataTypes[static_cast<int>(port.dtype)];
}

absl::Status CheckDataType(DataType stated, DType dtype) {
  const DataType own = kDataTypes[static_cast<int>(dtype)];
  if (stated == own) return absl::OkStatus();
  return Invalid("it is ", inference::DataType_Name(stated),
                 ", but the model's is ", inference::DataType_Name(own));
}

absl::Status AddPorts(const ModelConfig& config, const std::string& folder,
                      const Model& model, Signature& signature) {
  const Descs& inputs = signature.model_inputs;
  const Descs& outputs = signature.model_outputs;
  const bool ranks_vary = signature.output_ranks_vary;
  const bool lists_tensors = config.input_size() + config.output_size() > 0;
  signature.max_batch_size = config.max_batch_size();
  signature.limits_batch = config.max_batch_size() > 0;
  signature.limits_shapes = config.input_size() > 0;
  // As in Triton, a batch axis is one that the file itself leaves open.
  if (!signature.limits_batch && !lists_tensors && !ranks_vary &&
      AllStartOpen(model.inputs) && AllStartOpen(model.outputs)) {
    signature.max_batch_size = kUnstatedMaxBatchSize;
  }
  Fitting fitting = {signature.max_batch_size, !signature.input_ranks_vary};
  const auto may_be_bytes = [&](int input) {
    return config.has_ensemble_scheduling() || input == signature.picture_input;
  };
  RETURN_IF_ERROR(FitAll(config.input(), "input", inputs, may_be_bytes, fitting,
                         signature.inputs));
  for (const inference::ModelInput& input : config.input()) {
    if (!input.optional()) continue;
    const auto value = model.input_defaults.find(input.name());
    if (value != model.input_defaults.end()) {
      signature.optional_inputs[input.name()] = value->second;
    } else if (config.has_ensemble_scheduling()) {
      signature.optional_inputs[input.name()] = std::nullopt;
    }
  }
  if (ranks_vary) fitting.checks_shape = false;
  const auto as_answered = [&](Descs descs) {
    if (!ranks_vary || !signature.limits_batch) return descs;
    for (DataDesc& desc : descs) desc.shape = WithRowAxis(desc.shape);
    return descs;
  };
  RETURN_IF_ERROR(FitAll(
      config.output(), "output", as_answered(outputs),
      [](int) { return false; }, fitting, signature.outputs));

  const auto unstated = [&](const DataDesc& declared) {
    WirePort port = DeclaredPort(declared, signature.max_batch_size);
    if (signature.limits_batch && !port.shape.empty())
      port.shape[0] = kOpenSize;
    return port;
  };
  const bool takes_bytes =
      std::ranges::any_of(signature.inputs, &WirePort::is_bytes);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (signature.FindInput(inputs[i].name) != nullptr ||
        (takes_bytes && model.IsAuxiliary(i)))
      continue;
    signature.inputs.push_back(unstated(model.inputs[i]));
  }
  if (config.output().empty()) {
    for (const DataDesc& desc : as_answered(model.outputs))
      signature.outputs.push_back(unstated(desc));
  }
  for (int i = 0; i < std::ssize(signature.outputs); ++i) {
    WirePort& port = signature.outputs[i];
    if (i < config.output_size() &&
        !config.output(i).label_filename().empty()) {
      ASSIGN_OR_RETURN(
          port.labels,
          Annotate(LabelsIn(folder, config.output(i).label_filename()),
                   "label_filename"));
    } else if (!port.shape.empty() &&
               port.shape.back() == std::ssize(model.labels) &&
               !model.detector) {
      port.labels = model.labels;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Signature> EnsembleSignature(const ModelConfig& config,
                                            const std::string& folder) {
  // It stands in for a file that declares just what the config does.
  Model model;
  ASSIGN_OR_RETURN(model.inputs, DescsOf(config.input(), "input", config));
  ASSIGN_OR_RETURN(model.outputs, DescsOf(config.output(), "output", config));
  Signature signature = {.model_inputs = model.inputs,
                         .model_outputs = model.outputs,
                         .picture_refusal = absl::FailedPreconditionError(
                             "this ensemble has no TYPE_STRING input")};
  for (const inference::ModelInput& input : config.input()) {
    const bool is_bytes = input.data_type() == inference::TYPE_STRING;
    if (is_bytes && signature.picture_input < 0) {
      signature.picture_input =
          static_cast<int>(signature.filled_by_picture.size());
      signature.picture_refusal = absl::OkStatus();
    }
    signature.filled_by_picture.push_back(is_bytes);
  }
  RETURN_IF_ERROR(AddPorts(config, folder, model, signature));
  return signature;
}

ConfigPtr Completed(const ModelConfig& config, const std::string& name,
                    const Signature& signature) {
  const auto whole = std::make_shared<ModelConfig>(config);
  whole->set_name(name);
  const bool is_network = !config.has_ensemble_scheduling();
  if (whole->platform().empty())
    whole->set_platform(is_network ? "inferry" : "ensemble");
  if (is_network && whole->backend().empty()) whole->set_backend("inferry");
  whole->set_max_batch_size(static_cast<int32_t>(signature.max_batch_size));
  if (!whole->has_version_policy()) {
    whole->mutable_version_policy()->mutable_latest()->set_num_versions(1);
  }
  const bool has_batch = signature.max_batch_size > 0;
  if (signature.sequencing != nullptr && !config.has_dynamic_batching()) {
    whole->mutable_sequence_batching()->set_max_sequence_idle_microseconds(
        signature.sequencing->idle_time / std::chrono::microseconds(1));
  } else if (has_batch && is_network) {
    whole->mutable_dynamic_batching();
  }
  for (const WirePort& port : signature.inputs)
    Complete(port, has_batch, *whole->mutable_input());
  for (const WirePort& port : signature.outputs)
    Complete(port, has_batch, *whole->mutable_output());
  return whole;
}

}  // namespace inferry
