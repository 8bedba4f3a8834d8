#include "server/grpc/infer_handler.h"

#include <string>
#include <type_traits>
#include <utility>

#include "engine/base/status.h"
#include "inference/grpc_service.pb.h"
#include "server/admission/reception.h"
#include "server/base/text.h"
#include "server/grpc/encoding.h"
#include "server/grpc/messages.h"
#include "server/protocol/parameters.h"

namespace inferry {
namespace {

using inference::InferParameter;
using inference::InferTensorContents;
using inference::ModelInferRequest;
using inference::ModelInferResponse;

Parameter ToParameter(const InferParameter& wire) {
  switch (wire.parameter_choice_case()) {
    case InferParameter::kBoolParam:
      return wire.bool_param();
    case InferParameter::kInt64Param:
      return wire.int64_param();
    case InferParameter::kUint64Param:
      return wire.uint64_param();
    case InferParameter::kDoubleParam:
      return wire.double_param();
    case InferParameter::kStringParam:
      return wire.string_param();
    default:
      return {};
  }
}

int64_t CountValues(const InferTensorContents& contents) {
  return int64_t{0} + contents.bool_contents_size() +
         contents.int_contents_size() + contents.int64_contents_size() +
         contents.uint_contents_size() + contents.uint64_contents_size() +
         contents.fp32_contents_size() + contents.fp64_contents_size() +
         contents.bytes_contents_size();
}

// The list for elements of type T, and its name.
template <typename T>
auto ListOf(const InferTensorContents& contents) {
  if constexpr (std::is_same_v<T, bool>) {
    return std::pair(&contents.bool_contents(), "bool_contents");
  } else if constexpr (std::is_same_v<T, float>) {
    return std::pair(&contents.fp32_contents(), "fp32_contents");
  } else if constexpr (std::is_same_v<T, double>) {
    return std::pair(&contents.fp64_contents(), "fp64_contents");
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return std::pair(&contents.int64_contents(), "int64_contents");
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    return std::pair(&contents.uint64_contents(), "uint64_contents");
  } else if constexpr (std::is_signed_v<T>) {
    return std::pair(&contents.int_contents(), "int_contents");
  } else {
    return std::pair(&contents.uint_contents(), "uint_contents");
  }
}

absl::Status WrongList(WireType type, const char* list) {
  return Invalid(DatatypeName(type), " elements go in `", list, "`");
}

template <typename T>
absl::Status CopyList(const InferTensorContents& contents, Tensor& tensor) {
  const auto [list, name] = ListOf<T>(contents);
  if (list->size() != tensor.size()) return WrongList(tensor.dtype(), name);
  T* next = tensor.mutable_values<T>().data();
  for (const auto value : *list) {
    if constexpr (sizeof(T) < sizeof(value)) {
      if (!std::in_range<T>(value)) {
        return Invalid(value, " is out of the range of ",
                       DatatypeName(tensor.dtype()));
      }
    }
    *next++ = static_cast<T>(value);
  }
  return absl::OkStatus();
}

absl::StatusOr<WireValue> FromContents(WireType type, Shape shape,
                                       InferTensorContents& contents) {
  ASSIGN_OR_RETURN(const int64_t count, CountElements(type, shape));
  if (type && Widened(*type) != *type && count > 0) {
    return WrongList(type, "raw_input_contents");
  }
  if (CountValues(contents) != count) {
    return WrongElementCount(shape, CountValues(contents));
  }
  if (!type) {
    if (contents.bytes_contents_size() != count) {
      return WrongList(type, "bytes_contents");
    }
    Strings strings{.shape = std::move(shape)};
    for (std::string& element : *contents.mutable_bytes_contents()) {
      strings.elements.push_back(std::move(element));
    }
    return strings;
  }
  ASSIGN_OR_RETURN(Tensor tensor,
                   Tensor::Uninitialized(*type, std::move(shape)));
  RETURN_IF_ERROR(WithElementType(
      *type, [&]<typename T>(T) { return CopyList<T>(contents, tensor); }));
  return tensor;
}

absl::StatusOr<WireValue> TakeInput(ModelInferRequest& message, int index) {
  ModelInferRequest::InferInputTensor& input = *message.mutable_inputs(index);
  for (const auto& [name, value] : input.parameters()) {
    RETURN_IF_ERROR(CheckInputParameter(name));
  }
  ASSIGN_OR_RETURN(const WireType type, DatatypeNamed(input.datatype()));
  Shape shape(input.shape().begin(), input.shape().end());
  if (message.raw_input_contents().empty()) {
    return FromContents(type, std::move(shape), *input.mutable_contents());
  }
  if (CountValues(input.contents()) > 0) {
    return Invalid("`contents` cannot be mixed with `raw_input_contents`");
  }
  if (index >= message.raw_input_contents_size()) {
    return Invalid("`raw_input_contents` has no entry for it");
  }
  return TakeFromRaw(type, std::move(shape),
                     *message.mutable_raw_input_contents(index));
}

absl::Status Take(ModelInferRequest& message, InferRequest& request) {
  request.common.model = message.model_name();
  request.common.version = message.model_version();
  for (const auto& [name, value] : message.parameters()) {
    RETURN_IF_ERROR(SetRequestParameter(name, ToParameter(value), request));
  }
  for (int i = 0; i < message.inputs_size(); ++i) {
    const std::string& name = message.inputs(i).name();
    absl::StatusOr<WireValue> value = TakeInput(message, i);
    if (!value.ok()) {
      return Annotate(value.status(), absl::StrCat("input ", Quoted(name)));
    }
    request.inputs.push_back({name, *std::move(value)});
  }
  if (message.raw_input_contents_size() > message.inputs_size()) {
    return Invalid("`raw_input_contents` has ",
                   message.raw_input_contents_size(), " entries for ",
                   message.inputs_size(), " inputs");
  }
  for (const auto& output : message.outputs()) {
    AskedOutput asked{.name = output.name()};
    for (const auto& [name, value] : output.parameters()) {
      RETURN_IF_ERROR(
          Annotate(SetOutputParameter(name, ToParameter(value), asked),
                   absl::StrCat("output ", Quoted(asked.name))));
    }
    request.outputs.push_back(std::move(asked));
  }
  return absl::OkStatus();
}

Encoding Encode(const Answer<WireTensor>& answer,
                ModelInferResponse& response) {
  response.set_model_name(answer.model);
  response.set_model_version(answer.model_version);
  for (const auto& [name, value] : answer.results) {
    ModelInferResponse::InferOutputTensor& output = *response.add_outputs();
    output.set_name(name);
    output.set_datatype(DatatypeName(TypeOf(value)));
    output.mutable_shape()->Add(ShapeOf(value).begin(), ShapeOf(value).end());
  }
  Encoding encoding(response);
  constexpr int kField = ModelInferResponse::kRawOutputContentsFieldNumber;
  for (const auto& [name, value] : answer.results) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) {
      encoding.Add(kField, *tensor);
      continue;
    }
    std::string strings;
    AppendRaw(value, strings);
    encoding.Add(kField, std::move(strings));
  }
  return encoding;
}

using Outcome = absl::StatusOr<Answer<WireTensor>>;

absl::Status WriteUnary(const Outcome& answer, const std::string& id,
                        grpc::ByteBuffer& bytes) {
  RETURN_IF_ERROR(answer.status());
  ModelInferResponse response;
  response.set_id(id);
  return Encode(*answer, response).WriteTo(bytes);
}

absl::Status WriteStreamed(const Outcome& answer, const std::string& id,
                           grpc::ByteBuffer& bytes) {
  ModelInferResponse response;
  response.set_id(id);
  (*response.mutable_parameters())["triton_final_response"].set_bool_param(
      true);
  inference::ModelStreamInferResponse streamed;
  if (!answer.ok()) streamed.set_error_message(ErrorText(answer.status()));
  Encoding encoding(streamed);
  encoding.Add(inference::ModelStreamInferResponse::kInferResponseFieldNumber,
               answer.ok() ? Encode(*answer, response) : Encoding(response));
  return encoding.WriteTo(bytes);
}

MessageHandler Handler(const Inference& inference,
                       decltype(&WriteUnary) write) {
  return [&inference, write](grpc::ByteBuffer& bytes, const TicketPtr& ticket,
                             Respond respond) {
    InferRequest request{.common = {.ticket = ticket}};
    std::string id;
    request.common.fault = CatchExceptions([&] {
      ModelInferRequest message;
      RETURN_IF_ERROR(Parse(bytes, ticket->memory, message));
      id = std::move(*message.mutable_id());
      if (ticket->id.empty()) ticket->id = CleanRequestId(id);
      return Take(message, request);
    });
    auto reply = [write, id = std::move(id),
                  respond = std::move(respond)](const Outcome& answer) {
      grpc::ByteBuffer response;
      const absl::Status status =
          CatchExceptions([&] { return write(answer, id, response); });
      // A stream owes a response even so.
      if (!status.ok()) write(status, id, response).IgnoreError();
      respond(status.ok() ? answer.status() : status, response);
    };
    inference.Infer(std::move(request), std::move(reply));
  };
}

}  // namespace

MessageHandler InferHandler(const Inference& inference) {
  return Handler(inference, WriteUnary);
}

MessageHandler StreamInferHandler(const Inference& inference) {
  return Handler(inference, WriteStreamed);
}

}  // namespace inferry
