#include "server/protocol/inference.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "server/base/text.h"
#include "server/protocol/classification.h"
#include "server/protocol/errors.h"
#include "server/repository/row_axis.h"
#include "server/repository/signature.h"

namespace inferry {
namespace {

absl::Status UnknownPort(const char* kind, const std::string& name,
                         const std::vector<WirePort>& ports) {
  const auto quote = [](std::string* out, const WirePort& port) {
    out->append(Quoted(port.name));
  };
  return Invalid("unexpected ", kind, " ", Quoted(name), "; the model has ",
                 absl::StrJoin(ports, ", ", quote));
}

// The one size that `port` leaves open follows from the length of `raw`.
absl::StatusOr<WireValue> ShapeSoleInput(const WirePort& port, bool has_batch,
                                         std::string& raw) {
  Shape shape = port.shape;
  if (has_batch && !shape.empty()) shape.front() = 1;
  if (port.is_bytes) {
    Strings picture{.shape = Shape(shape.size(), 1)};
    picture.elements.push_back(std::move(raw));
    return picture;
  }
  if (std::ranges::count(shape, kOpenSize) > 1) {
    return Invalid("a bare body cannot give the open sizes of ",
                   ToString(shape));
  }
  if (const auto open = std::ranges::find(shape, kOpenSize);
      open != shape.end()) {
    *open = 1;
    ASSIGN_OR_RETURN(const int64_t others, CheckedElementCount(shape));
    *open = raw.size() / SizeOf(port.dtype) / std::max<int64_t>(others, 1);
  }
  return TakeFromRaw(port.dtype, std::move(shape), raw);
}

absl::Status NameSoleInput(const Signature& signature, InferRequest& request) {
  if (signature.inputs.size() != 1) {
    return Invalid("a bare body needs a model with one input, but this has ",
                   signature.inputs.size());
  }
  const WirePort& port = signature.inputs.front();
  ASSIGN_OR_RETURN(WireValue value,
                   Annotate(ShapeSoleInput(port, signature.max_batch_size > 0,
                                           *request.sole_input),
                            absl::StrCat("input ", Quoted(port.name))));
  request.inputs.push_back({port.name, std::move(value)});
  return absl::OkStatus();
}

absl::Status AddPictures(const ServedModel& model, const std::string& name,
                         Strings& pictures, Request& request) {
  const int image_input = model.vision().image_input();
  const auto refuse = [&](const auto&... fault) {
    return Invalid("input ", Quoted(name), fault...);
  };
  if (const absl::Status can = model.vision().CanTakePictures(); !can.ok()) {
    return refuse(" is BYTES, which are read as pictures: ", can.message());
  }
  if (model.inputs()[image_input].name != name) {
    return refuse(" is BYTES, but only ",
                  Quoted(model.inputs()[image_input].name), " takes pictures");
  }
  if (!request.images.empty()) return refuse(" is given twice");
  if (pictures.elements.empty()) return refuse(" holds no picture");
  if (model.signature().max_batch_size > 0) {
    RETURN_IF_ERROR(
        model.signature().CheckBatchSize(std::ssize(pictures.elements)));
  }
  request.images = std::move(pictures.elements);
  return absl::OkStatus();
}

absl::Status AddInput(const ServedModel& model, WireTensor& input,
                      Request& request) {
  const Signature& signature = model.signature();
  const WirePort* port = signature.FindInput(input.name);
  if (port == nullptr)
    return UnknownPort("input", input.name, signature.inputs);
  if (auto* pictures = std::get_if<Strings>(&input.value)) {
    return AddPictures(model, input.name, *pictures, request);
  }
  const Tensor& given = std::get<Tensor>(input.value);
  if (port->is_bytes || port->dtype != given.dtype()) {
    return Invalid("input ", Quoted(input.name), " is ",
                   DatatypeName(given.dtype()), ", but the model takes ",
                   DatatypeName(port->is_bytes ? WireType() : port->dtype));
  }
  ASSIGN_OR_RETURN(Tensor tensor, signature.ToModel(*port, given));
  request.inputs.push_back({input.name, std::move(tensor)});
  return absl::OkStatus();
}

absl::Status CheckEqualBatches(const std::vector<WireTensor>& inputs) {
  const auto rows = [](const WireTensor& input) {
    const Shape& shape = ShapeOf(input.value);
    return shape.empty() ? 1 : shape.front();
  };
  for (const WireTensor& input : inputs) {
    if (rows(input) == rows(inputs.front())) continue;
    return Invalid("input ", Quoted(input.name), " has a batch of ",
                   rows(input), ", but ", Quoted(inputs.front().name), " has ",
                   rows(inputs.front()));
  }
  return absl::OkStatus();
}

absl::Status CheckOutputs(const Signature& signature,
                          const std::vector<AskedOutput>& outputs) {
  std::vector<bool> asked(signature.outputs.size());
  for (const AskedOutput& output : outputs) {
    const WirePort* port = signature.FindOutput(output.name);
    if (port == nullptr) {
      return UnknownPort("output", output.name, signature.outputs);
    }
    const size_t place = port - signature.outputs.data();
    if (asked[place]) {
      return Invalid("output ", Quoted(output.name), " is asked for twice");
    }
    asked[place] = true;
  }
  return absl::OkStatus();
}

// Moves the inputs into request.common, as the model takes them.
absl::Status Fit(const ServedModel& model, InferRequest& request) {
  const Signature& signature = model.signature();
  if (request.sole_input) RETURN_IF_ERROR(NameSoleInput(signature, request));
  for (WireTensor& input : request.inputs) {
    RETURN_IF_ERROR(AddInput(model, input, request.common));
  }
  if (signature.limits_batch && signature.max_batch_size > 0) {
    RETURN_IF_ERROR(CheckEqualBatches(request.inputs));
  }
  return CheckOutputs(signature, request.outputs);
}

// Whether the outputs may lack the batch axis that the config promises.
bool MayLoseRowAxis(const ServedModel& model, const Request& request) {
  if (!model.network().has_variants() || !model.signature().limits_batch)
    return false;
  if (!request.images.empty()) return request.images.size() == 1;
  return std::ranges::all_of(request.inputs, [](const NamedTensor& input) {
    return input.tensor.rank() == 0 || input.tensor.shape().front() == 1;
  });
}

absl::StatusOr<WireValue> ToWire(const ServedModel& model, const WirePort& port,
                                 uint64_t classes,
                                 const std::vector<NamedTensor>& made) {
  const auto found = std::ranges::find(made, port.name, &NamedTensor::name);
  if (found == made.end()) {
    return absl::InternalError(
        absl::StrCat("the model gave no output ", Quoted(port.name)));
  }
  const Signature& signature = model.signature();
  ASSIGN_OR_RETURN(Tensor tensor, signature.FromModel(port, found->tensor));
  if (classes == 0) return tensor;
  ASSIGN_OR_RETURN(Strings best,
                   Annotate(TopClasses(tensor, signature.max_batch_size > 0,
                                       classes, port.labels),
                            absl::StrCat("output ", Quoted(port.name))));
  return best;
}

absl::StatusOr<Answer<WireTensor>> Choose(const ServedModel& model,
                                          std::span<const AskedOutput> asked,
                                          Answer<NamedTensor> made) {
  const Signature& signature = model.signature();
  Answer<WireTensor> answer{std::move(made.model),
                            std::move(made.model_version)};
  const size_t count = asked.empty() ? signature.outputs.size() : asked.size();
  for (size_t i = 0; i < count; ++i) {
    const WirePort& port = asked.empty() ? signature.outputs[i]
                                         : *signature.FindOutput(asked[i].name);
    ASSIGN_OR_RETURN(WireValue value,
                     ToWire(model, port, asked.empty() ? 0 : asked[i].classes,
                            made.results));
    answer.results.push_back({port.name, std::move(value)});
  }
  return answer;
}

}  // namespace

void Inference::Infer(InferRequest request, Reply<WireTensor> reply) const {
  Request& common = request.common;
  const absl::StatusOr<ModelPtr> model =
      repository_.Find(common.model, common.version);
  common.found = model.value_or(nullptr);
  if (common.fault.ok()) {
    common.fault =
        common.found == nullptr
            ? model.status()
            : CatchExceptions([&] { return Fit(*common.found, request); });
  }
  const bool restores_row_axis =
      common.fault.ok() && MayLoseRowAxis(*common.found, common);
  // The task holds the model until it has replied.
  auto finish = [model = common.found.get(), asked = std::move(request.outputs),
                 restores_row_axis, reply = std::move(reply)](
                    absl::StatusOr<Answer<NamedTensor>> made) {
    if (!made.ok()) return reply(ToProtocolStatus(made.status()));
    if (restores_row_axis) {
      for (NamedTensor& output : made->results)
        output.tensor = WithRowAxis(output.tensor);
    }
    reply(CatchExceptions(
        [&] { return Choose(*model, asked, *std::move(made)); }));
  };
  tasks_.Predict(std::move(common), std::move(finish));
}

}  // namespace inferry
