#include "server/grpc/infer_handler.h"

#include <map>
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

// Inputs in shared memory have no entry in `raw_input_contents`, so `next_raw`
// counts the others.
absl::StatusOr<WireValue> TakeInput(const Inference& inference,
                                    ModelInferRequest& message, int index,
                                    int& next_raw, Ticket& ticket) {
  ModelInferRequest::InferInputTensor& input = *message.mutable_inputs(index);
  SharedPlace place;
  for (const auto& [name, value] : input.parameters()) {
    RETURN_IF_ERROR(SetPlaceParameter(name, ToParameter(value), place));
  }
  ASSIGN_OR_RETURN(const WireType type, DatatypeNamed(input.datatype()));
  Shape shape(input.shape().begin(), input.shape().end());
  if (place.IsSet()) {
    if (CountValues(input.contents()) > 0)
      return Invalid("`contents` cannot be mixed with shared memory");
    return inference.ReadShared(type, std::move(shape), place, ticket);
  }
  if (message.raw_input_contents().empty()) {
    return FromContents(type, std::move(shape), *input.mutable_contents());
  }
  if (CountValues(input.contents()) > 0) {
    return Invalid("`contents` cannot be mixed with `raw_input_contents`");
  }
  if (next_raw >= message.raw_input_contents_size()) {
    return Invalid("`raw_input_contents` has no entry for it");
  }
  return TakeFromRaw(type, std::move(shape),
                     *message.mutable_raw_input_contents(next_raw++));
}

absl::Status Take(const Inference& inference, ModelInferRequest& message,
                  InferRequest& request) {
  request.common.model = message.model_name();
  request.common.version = message.model_version();
  for (const auto& [name, value] : message.parameters()) {
    RETURN_IF_ERROR(SetRequestParameter(name, ToParameter(value), request));
  }
  int next_raw = 0;
  for (int i = 0; i < message.inputs_size(); ++i) {
    const std::string& name = message.inputs(i).name();
    absl::StatusOr<WireValue> value =
        TakeInput(inference, message, i, next_raw, *request.common.ticket);
    if (!value.ok()) {
      return Annotate(value.status(), absl::StrCat("input ", Quoted(name)));
    }
    request.inputs.push_back({name, *std::move(value)});
  }
  if (message.raw_input_contents_size() > next_raw) {
    return Invalid("`raw_input_contents` has ",
                   message.raw_input_contents_size(), " entries for ", next_raw,
                   " inputs");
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

// What the response must repeat of the request.
struct Echo {
  const SharedPlace* PlaceOf(size_t output) const {
    const auto found = places.find(output);
    return found != places.end() ? &found->second : nullptr;
  }

  std::string id;
  std::map<size_t, SharedPlace> places;  // Of the outputs in shared memory.
};

Encoding Encode(const Answer<WireTensor>& answer, const Echo& echo,
                ModelInferResponse& response) {
  response.set_model_name(answer.model);
  response.set_model_version(answer.model_version);
  for (const auto& [name, value] : answer.results) {
    const SharedPlace* const place = echo.PlaceOf(response.outputs_size());
    ModelInferResponse::InferOutputTensor& output = *response.add_outputs();
    output.set_name(name);
    output.set_datatype(DatatypeName(TypeOf(value)));
    output.mutable_shape()->Add(ShapeOf(value).begin(), ShapeOf(value).end());
    if (place == nullptr) continue;
    auto& parameters = *output.mutable_parameters();
    parameters["shared_memory_region"].set_string_param(
        place->region.value_or(""));
    parameters["shared_memory_offset"].set_int64_param(
        static_cast<int64_t>(place->offset));
    // GCC 12 warns falsely of a literal key of this length.
    const std::string size_key = "shared_memory_byte_size";
    parameters[size_key].set_int64_param(static_cast<int64_t>(RawSize(value)));
  }
  Encoding encoding(response);
  constexpr int kField = ModelInferResponse::kRawOutputContentsFieldNumber;
  for (size_t i = 0; i < answer.results.size(); ++i) {
    const WireValue& value = answer.results[i].value;
    // Clients find an output by its place, so a shared one has an empty entry.
    const bool is_shared = echo.PlaceOf(i) != nullptr;
    if (!is_shared && std::holds_alternative<Tensor>(value)) {
      encoding.Add(kField, std::get<Tensor>(value));
      continue;
    }
    std::string strings;
    if (!is_shared) AppendRaw(value, strings);
    encoding.Add(kField, std::move(strings));
  }
  return encoding;
}

using Outcome = absl::StatusOr<Answer<WireTensor>>;

absl::Status WriteUnary(const Outcome& answer, const Echo& echo,
                        grpc::ByteBuffer& bytes) {
  RETURN_IF_ERROR(answer.status());
  ModelInferResponse response;
  response.set_id(echo.id);
  return Encode(*answer, echo, response).WriteTo(bytes);
}

absl::Status WriteStreamed(const Outcome& answer, const Echo& echo,
                           grpc::ByteBuffer& bytes) {
  ModelInferResponse response;
  response.set_id(echo.id);
  (*response.mutable_parameters())["triton_final_response"].set_bool_param(
      true);
  inference::ModelStreamInferResponse streamed;
  if (!answer.ok()) streamed.set_error_message(ErrorText(answer.status()));
  Encoding encoding(streamed);
  encoding.Add(
      inference::ModelStreamInferResponse::kInferResponseFieldNumber,
      answer.ok() ? Encode(*answer, echo, response) : Encoding(response));
  return encoding.WriteTo(bytes);
}

MessageHandler Handler(const Inference& inference,
                       decltype(&WriteUnary) write) {
  return [&inference, write](grpc::ByteBuffer& bytes, const TicketPtr& ticket,
                             Respond respond) {
    InferRequest request{.common = {.ticket = ticket}};
    ticket->request_bytes = bytes.Length();
    Echo echo;
    request.common.fault = CatchExceptions([&] {
      ModelInferRequest message;
      RETURN_IF_ERROR(Parse(bytes, ticket->memory, message));
      echo.id = std::move(*message.mutable_id());
      if (ticket->id.empty()) ticket->id = CleanRequestId(echo.id);
      RETURN_IF_ERROR(Take(inference, message, request));
      for (size_t i = 0; i < request.outputs.size(); ++i) {
        if (request.outputs[i].place.IsSet())
          echo.places[i] = request.outputs[i].place;
      }
      return absl::OkStatus();
    });
    auto reply = [write, echo = std::move(echo),
                  respond = std::move(respond)](const Outcome& answer) {
      grpc::ByteBuffer response;
      const absl::Status status =
          CatchExceptions([&] { return write(answer, echo, response); });
      // A stream owes a response even so.
      if (!status.ok()) write(status, echo, response).IgnoreError();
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
