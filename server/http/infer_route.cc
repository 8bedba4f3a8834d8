#include "server/http/infer_route.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/bind_front.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "engine/base/status.h"
#include "server/admission/reception.h"
#include "server/base/json_writer.h"
#include "server/base/text.h"
#include "server/http/json_reader.h"
#include "server/http/json_tensors.h"
#include "server/http/schema.h"
#include "server/protocol/parameters.h"

namespace inferry {
namespace {

constexpr const char* kJsonLengthHeader = "Inference-Header-Content-Length";
constexpr size_t kMaxTensors = 1 << 14;
constexpr int64_t kMaxJsonValues = 1 << 25;

// How the client wants its answer.
struct ReplyForm {
  bool IsBinary(size_t output) const {
    return output < binary.size() ? binary[output].value_or(all_binary)
                                  : all_binary;
  }

  bool IsShared(size_t output) const {
    return output < shared.size() && shared[output];
  }

  std::string id;
  bool all_binary = false;
  // For each output asked for.
  std::vector<std::optional<bool>> binary;
  std::vector<bool> shared;
};

Parameter ToParameter(const JsonValue& json) {
  if (json.kind == JsonValue::kString) return std::string(json.text);
  if (json.kind == JsonValue::kBool) return json.text == "true";
  if (json.kind != JsonValue::kNumber) return {};
  if (uint64_t count = 0; absl::SimpleAtoi(json.text, &count)) return count;
  if (int64_t number = 0; absl::SimpleAtoi(json.text, &number)) return number;
  double number = 0;
  return absl::SimpleAtod(json.text, &number) ? Parameter(number) : Parameter();
}

absl::Status ForEachParameter(
    const JsonValue& owner,
    absl::FunctionRef<absl::Status(absl::string_view, const Parameter&)> set) {
  ASSIGN_OR_RETURN(const JsonValue* parameters,
                   owner.Member("parameters", JsonValue::kObject));
  for (const JsonValue& item : parameters->items)
    RETURN_IF_ERROR(set(item.key, ToParameter(item)));
  return absl::OkStatus();
}

absl::StatusOr<std::string> TextOf(const JsonValue& owner, const char* name) {
  ASSIGN_OR_RETURN(const JsonValue* member,
                   owner.Member(name, JsonValue::kString));
  return std::string(member->text);
}

absl::StatusOr<Shape> ReadShape(const JsonValue& input) {
  ASSIGN_OR_RETURN(const JsonValue* sizes,
                   input.Member("shape", JsonValue::kArray));
  if (sizes->kind == JsonValue::kNull) return Invalid("`shape` is missing");
  if (sizes->items.size() > kMaxRank)
    return Invalid("`shape`: a tensor may have ", kMaxRank, " axes");
  Shape shape;
  for (const JsonValue& size : sizes->items) {
    RETURN_IF_ERROR(Annotate(size.Expect(JsonValue::kNumber), "`shape`"));
    if (!absl::SimpleAtoi(size.text, &shape.emplace_back()))
      return Invalid("`shape`: ", Quoted(size.text), " is not a size");
  }
  return shape;
}

// `binary` is what follows the JSON, less what other inputs have taken.
absl::StatusOr<WireValue> ReadInput(const Inference& inference,
                                    const JsonValue& input,
                                    absl::string_view& binary, Ticket& ticket) {
  MemoryCharge& memory = ticket.memory;
  SharedPlace place;
  std::optional<uint64_t> binary_size;
  RETURN_IF_ERROR(ForEachParameter(
      input, [&](absl::string_view name, const Parameter& value) {
        if (name != "binary_data_size")
          return SetPlaceParameter(name, value, place);
        ASSIGN_OR_RETURN(binary_size, AsCount(name, value));
        return absl::OkStatus();
      }));
  ASSIGN_OR_RETURN(const std::string datatype, TextOf(input, "datatype"));
  ASSIGN_OR_RETURN(const WireType type, DatatypeNamed(datatype));
  ASSIGN_OR_RETURN(Shape shape, ReadShape(input));
  ASSIGN_OR_RETURN(const JsonValue* data,
                   input.Member("data", JsonValue::kElements));
  if (place.IsSet()) {
    if (data->kind != JsonValue::kNull || binary_size)
      return Invalid(
          "an input in shared memory has no `data` or `binary_data_size`");
    return inference.ReadShared(type, std::move(shape), place, ticket);
  }
  if ((data->kind != JsonValue::kNull) == binary_size.has_value())
    return Invalid("give either `data` or the parameter `binary_data_size`");
  // The tensor is a copy, and may be larger than its text.
  if (!binary_size) {
    const size_t bytes = type ? data->count * SizeOf(*type) : data->text.size();
    RETURN_IF_ERROR(memory.Admit(memory.bytes() + bytes));
    return ReadData(type, std::move(shape), *data);
  }
  if (*binary_size > binary.size()) {
    return Invalid("`binary_data_size` is ", *binary_size, ", but ",
                   binary.size(), " bytes are left after the JSON, whose ",
                   "length is in the header ", kJsonLengthHeader);
  }
  RETURN_IF_ERROR(memory.Admit(memory.bytes() + *binary_size));
  const absl::string_view raw = binary.substr(0, *binary_size);
  binary.remove_prefix(raw.size());
  return FromRaw(type, std::move(shape), raw);
}

// Gives `read` each object of `list` with its name, and names the one that
// fails. `kind` is "input" or "output".
absl::Status ForEachTensor(
    const JsonValue& list, const char* kind,
    absl::FunctionRef<absl::Status(const JsonValue&, const std::string&)>
        read) {
  for (size_t place = 0; place < list.items.size(); ++place) {
    const JsonValue& item = list.items[place];
    std::string name;
    const absl::Status status = [&] {
      RETURN_IF_ERROR(item.Expect(JsonValue::kObject));
      ASSIGN_OR_RETURN(name, TextOf(item, "name"));
      return read(item, name);
    }();
    if (status.ok()) continue;
    return Annotate(status, name.empty()
                                ? absl::StrCat(kind, "s[", place, "]")
                                : absl::StrCat(kind, " ", Quoted(name)));
  }
  return absl::OkStatus();
}

absl::Status ReadRequest(const Inference& inference, const JsonValue& json,
                         absl::string_view binary, InferRequest& request,
                         ReplyForm& form) {
  ASSIGN_OR_RETURN(form.id, TextOf(json, "id"));
  RETURN_IF_ERROR(ForEachParameter(
      json, [&](absl::string_view name, const Parameter& value) {
        if (name != "binary_data_output")
          return SetRequestParameter(name, value, request);
        ASSIGN_OR_RETURN(form.all_binary, AsFlag(name, value));
        return absl::OkStatus();
      }));
  ASSIGN_OR_RETURN(const JsonValue* inputs,
                   json.Member("inputs", JsonValue::kArray));
  ASSIGN_OR_RETURN(const JsonValue* outputs,
                   json.Member("outputs", JsonValue::kArray));
  if (inputs->items.size() + outputs->items.size() > kMaxTensors)
    return Invalid("a request may name ", kMaxTensors, " tensors");

  const auto read_input = [&](const JsonValue& input, const std::string& name) {
    ASSIGN_OR_RETURN(WireValue value, ReadInput(inference, input, binary,
                                                *request.common.ticket));
    request.inputs.push_back({name, std::move(value)});
    return absl::OkStatus();
  };
  const auto read_output = [&](const JsonValue& output,
                               const std::string& name) {
    request.outputs.push_back({.name = name});
    form.binary.emplace_back();
    return ForEachParameter(
        output, [&](absl::string_view key, const Parameter& value) {
          if (key != "binary_data")
            return SetOutputParameter(key, value, request.outputs.back());
          ASSIGN_OR_RETURN(form.binary.back(), AsFlag(key, value));
          return absl::OkStatus();
        });
  };
  RETURN_IF_ERROR(ForEachTensor(*inputs, "input", read_input));
  RETURN_IF_ERROR(ForEachTensor(*outputs, "output", read_output));
  for (const AskedOutput& output : request.outputs)
    form.shared.push_back(output.place.IsSet());
  if (binary.empty()) return absl::OkStatus();
  return Invalid(binary.size(),
                 " bytes of the body belong to no input's `binary_data_size`");
}

absl::Status Read(const Inference& inference, HttpRequest& http,
                  InferRequest& request, ReplyForm& form) {
  const absl::string_view body = http.body;
  http.ticket->request_bytes = body.size();
  size_t length = body.size();
  if (const auto header = http.Header(kJsonLengthHeader)) {
    if (!absl::SimpleAtoi(*header, &length) || length > body.size()) {
      return Invalid(kJsonLengthHeader, " is ", Quoted(*header),
                     ", but the body has ", body.size(), " bytes");
    }
    if (length == 0) {
      request.sole_input = std::move(http.body);
      form.all_binary = true;
      return absl::OkStatus();
    }
  }
  ASSIGN_OR_RETURN(const JsonValue json,
                   ParseJsonObject(http.body, length, http.ticket->memory));
  return ReadRequest(inference, json, body.substr(length), request, form);
}

absl::StatusOr<HttpReply> Write(const Answer<WireTensor>& answer,
                                const ReplyForm& form, MemoryCharge& memory) {
  JsonWriter json;
  json.BeginObject();
  if (!form.id.empty()) json.Key("id").String(form.id);
  json.Key("model_name").String(answer.model);
  json.Key("model_version").String(answer.model_version);
  json.Key("outputs").BeginArray();
  std::vector<const WireValue*> binary;
  size_t binary_bytes = 0;
  int64_t values = 0;
  for (size_t i = 0; i < answer.results.size(); ++i) {
    const auto& [name, value] = answer.results[i];
    json.BeginObject().Key("name").String(name);
    json.Key("datatype").String(DatatypeName(TypeOf(value)));
    json.Key("shape").Values(ShapeOf(value));
    // Triton's C++ client would take any parameters for those of binary data.
    if (form.IsShared(i)) {
      json.EndObject();
      continue;
    }
    if (form.IsBinary(i)) {
      const size_t size = RawSize(value);
      json.Key("parameters").BeginObject();
      json.Key("binary_data_size").Value(size).EndObject();
      binary.push_back(&value);
      binary_bytes += size;
    } else {
      values += ElementCount(ShapeOf(value));
      if (values > kMaxJsonValues) {
        return Invalid("the outputs exceed ", kMaxJsonValues,
                       " values as JSON; ask for `binary_data`");
      }
      RETURN_IF_ERROR(memory.Grow(JsonWriter::kMaxNumberBytes *
                                  ElementCount(ShapeOf(value))));
      RETURN_IF_ERROR(WriteData(value, json.Key("data")));
    }
    json.EndObject();
  }
  HttpReply reply{.body = json.EndArray().EndObject().Take()};
  if (binary.empty()) return reply;
  reply.content_type = "application/octet-stream";
  reply.headers.emplace_back(kJsonLengthHeader,
                             absl::StrCat(reply.body.size()));
  reply.body.reserve(reply.body.size() + binary_bytes);
  for (const WireValue* value : binary) AppendRaw(*value, reply.body);
  return reply;
}

void ServeInfer(const Inference& inference, HttpRequest request,
                const HttpRespond& respond) {
  const TicketPtr& ticket = request.ticket;
  InferRequest infer{.common = {.model = request.name,
                                .version = request.version,
                                .ticket = ticket}};
  ReplyForm form;
  infer.common.fault =
      CatchExceptions([&] { return Read(inference, request, infer, form); });
  if (ticket->id.empty()) ticket->id = CleanRequestId(form.id);
  auto reply = [respond, ticket, form = std::move(form)](
                   const absl::StatusOr<Answer<WireTensor>>& answer) {
    if (!answer.ok()) return respond(ErrorReply(answer.status()));
    absl::StatusOr<HttpReply> written =
        CatchExceptions([&] { return Write(*answer, form, ticket->memory); });
    respond(written.ok() ? *std::move(written) : ErrorReply(written.status()));
  };
  inference.Infer(std::move(infer), std::move(reply));
}

RouteDoc InferDoc() {
  using schema::kText;
  using schema::ListOf;
  using schema::Object;
  const std::string parameters = schema::MapOf(
      schema::AnyOf({kText, schema::kInteger, schema::kNumber, schema::kFlag}));
  const std::string tensors =
      ListOf(Object({{"name!", kText},
                     {"datatype!", kText},
                     {"shape!", ListOf(schema::kInteger)},
                     {"data", ListOf(schema::kAnything)},
                     {"parameters", parameters}}));
  return {"infer", "Run a model through the Open Inference Protocol",
          Object({{"id", kText},
                  {"model_name!", kText},
                  {"model_version!", kText},
                  {"outputs!", tensors}}),
          JsonBody(Object(
              {{"id", kText},
               {"inputs!", tensors},
               {"outputs",
                ListOf(Object({{"name!", kText}, {"parameters", parameters}}))},
               {"parameters", parameters}}))};
}

}  // namespace

HttpRoute InferRoute(const Tasks& tasks, const Inference& inference) {
  HttpRoute route = {
      .method = "POST",
      .pattern = "/v2/models/*/infer",
      .handler = absl::bind_front(ServeInfer, std::cref(inference)),
      .screen =
          [&tasks](const HttpRequest& head) {
            return tasks.Screen(Task::kPredict, head.name, head.ticket);
          },
      .doc = InferDoc()};
  if (inference.shared_memory().is_allowed()) {
    route.takes_long = [](const HttpRequest& request) {
      return absl::StrContains(request.body, "shared_memory_region");
    };
  }
  return route;
}

}  // namespace inferry
