#include "server/http/text/text_call.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "server/servables/text_batches.h"

namespace inferry {
namespace {

const JsonValue& MemberOf(const JsonValue& object, absl::string_view key) {
  static const JsonValue& absent = *new JsonValue();
  const auto found = std::ranges::find(
      object.items.rbegin(), object.items.rend(), key, &JsonValue::key);
  return found == object.items.rend() ? absent : *found;
}

// Whether `value` is one item, and not a list of them.
bool IsOneItem(const JsonValue& value) {
  return value.kind != JsonValue::kArray ||
         (!value.items.empty() && value.items[0].kind == JsonValue::kNumber);
}

std::span<const JsonValue> ItemsOf(const JsonValue& value) {
  if (value.kind == JsonValue::kNull) return {};
  return IsOneItem(value) ? std::span(&value, 1) : value.items;
}

}  // namespace

TextCall::TextCall(const Tasks& tasks, HttpRequest http)
    : tasks_(tasks), http_(std::move(http)) {
  absl::StatusOr<JsonValue> parsed =
      ParseJsonObject(http_.body, http_.body.size(), http_.ticket->memory,
                      ". Send texts in place of token ids: in LangChain's "
                      "OpenAIEmbeddings, set check_embedding_ctx_length=False");
  fault_ = parsed.status();
  if (parsed.ok()) body_ = *std::move(parsed);
}

const JsonValue& TextCall::operator[](absl::string_view key) const {
  const JsonValue& own = MemberOf(body_, key);
  return own.kind != JsonValue::kNull
             ? own
             : MemberOf(MemberOf(body_, "parameters"), key);
}

std::optional<bool> TextCall::Bool(absl::string_view key) {
  const JsonValue& value = (*this)[key];
  if (value.kind == JsonValue::kNull) return std::nullopt;
  Fail(value.Expect(JsonValue::kBool));
  return value.text == "true";
}

std::optional<std::string> TextCall::String(absl::string_view key) {
  const JsonValue& value = (*this)[key];
  if (value.kind == JsonValue::kNull) return std::nullopt;
  Fail(value.Expect(JsonValue::kString));
  return std::string(value.text);
}

int TextCall::Count(absl::string_view key, int least) {
  const JsonValue& value = (*this)[key];
  int count = 0;
  if (value.kind != JsonValue::kNull &&
      (value.kind != JsonValue::kNumber ||
       !absl::SimpleAtoi(value.text, &count) || count < least))
    Fail(Invalid("`", key, "` must be a whole number from ", least, " up"));
  return count;
}

std::string TextCall::RequiredString(absl::string_view key) {
  std::optional<std::string> text = String(key);
  if (!text) Fail(Invalid("`", key, "` is missing"));
  return std::move(text).value_or("");
}

std::vector<std::string> TextCall::Strings(const JsonValue& value) {
  std::vector<std::string> strings;
  for (const JsonValue& item : ItemsOf(value)) {
    if (item.kind != JsonValue::kString) {
      Fail(Invalid("`", value.key, "` must be a string or a list of them"));
      break;
    }
    strings.emplace_back(item.text);
  }
  return strings;
}

std::vector<int64_t> TextCall::TokenIds(const JsonValue& list,
                                        absl::string_view key) {
  std::vector<int64_t> ids;
  for (const JsonValue& item : list.items) {
    if (item.kind == JsonValue::kNumber &&
        absl::SimpleAtoi(item.text, &ids.emplace_back()))
      continue;
    Fail(Invalid("`", key, "` has a list with something other than token ids"));
    break;
  }
  return ids;
}

std::vector<TextInput> TextCall::TextsOrTokens(const JsonValue& value) {
  const std::span<const JsonValue> items = ItemsOf(value);
  Fail(CheckTextCount(items.size()));
  std::vector<TextInput> inputs;
  for (size_t i = 0; i < items.size() && fault_.ok(); ++i) {
    if (items[i].kind == JsonValue::kString) {
      inputs.push_back({std::string(items[i].text)});
    } else if (items[i].kind == JsonValue::kArray) {
      inputs.push_back({.ids = TokenIds(items[i], value.key)});
    } else {
      Fail(Invalid(
          "`", value.key,
          "` must be a string, a list of token ids, or a list of those"));
    }
  }
  return inputs;
}

TextBatch TextCall::BatchOf(std::vector<TextInput> items, const char* field) {
  RefuseKeys({"prompt", "instruction", "max_length"});
  TextBatch batch = {.items = std::move(items),
                     .prompt_name = String("prompt_name"),
                     .refuses_long_texts = !Bool("truncate").value_or(true) ||
                                           !Bool("truncation").value_or(true),
                     .field = field};
  if (const std::optional<std::string> side = String("truncation_direction")) {
    batch.cuts_start = absl::EqualsIgnoreCase(*side, "left");
    if (!*batch.cuts_start && !absl::EqualsIgnoreCase(*side, "right"))
      Fail(Invalid("`truncation_direction` must be left or right"));
  }
  return batch;
}

void TextCall::RefuseKeys(std::initializer_list<absl::string_view> keys) {
  for (const absl::string_view key : keys) {
    if ((*this)[key].kind != JsonValue::kNull)
      Fail(Invalid("`", key, "` is not supported"));
  }
}

void TextCall::RefuseUnless(absl::string_view key, absl::string_view value) {
  const JsonValue& given = (*this)[key];
  if (given.kind != JsonValue::kNull && given.text != value)
    Fail(Invalid("`", key, "` can only be ", value));
}

std::string TextCall::StatedModel() {
  const std::optional<std::string> in_query = ModelInQuery(http_);
  const std::optional<std::string> in_body = String("model");
  if (in_query && in_body && *in_query != *in_body)
    Fail(Invalid("the query and the body differ in `model`"));
  return in_query.value_or(in_body.value_or(""));
}

absl::StatusOr<ModelPtr> TextCall::FindModel(Task task) {
  return tasks_.FindTextModel(task, StatedModel());
}

Request TextCall::Finish(Task task, TextBatch batch) {
  Request request = {.model = StatedModel(),
                     .texts = std::move(batch),
                     .ticket = http_.ticket};
  if (request.model.empty()) {
    const absl::StatusOr<ModelPtr> sole = FindModel(task);
    if (sole.ok()) request.model = (*sole)->name();
    Fail(sole.status());
  }
  request.fault = fault_;
  return request;
}

std::optional<std::string> ModelInQuery(const HttpRequest& request) {
  for (auto& [key, value] : QueryOf(request)) {
    if (key == "model") return std::move(value);
  }
  return std::nullopt;
}

RouteDoc::Schemas TextBody(schema::Members own) {
  own.insert(own.end(), {{"model", schema::kText},
                         {"prompt_name", schema::kText},
                         {"truncate", schema::kFlag},
                         {"truncation_direction", schema::kText}});
  return JsonBody(schema::Object(own));
}

HttpRoute TextRoute(const Tasks& tasks, absl::string_view pattern, Task task,
                    TextHandler handler, void (*reshape_error)(HttpReply&)) {
  const auto serve = [&tasks, handler, pattern](HttpRequest request,
                                                const HttpRespond& respond) {
    const TicketPtr ticket = request.ticket;
    const auto call = std::make_shared<TextCall>(tasks, std::move(request));
    const auto go_on = [call, handler, respond](const absl::Status& status) {
      call->Fail(status);
      handler(*call, respond);
    };
    // The root, and a call that names no model, go by the model's kind.
    if (!tasks.loads_on_demand() ||
        (!pattern.empty() && !call->StatedModel().empty()))
      return go_on(absl::OkStatus());
    tasks.WhenLoaded(call->StatedModel(), ticket, go_on);
  };
  const auto screen = [&tasks, task](const HttpRequest& head) {
    return tasks.Screen(task, head.name, head.ticket);
  };
  return {"POST", pattern, serve, Access::kUser, screen, reshape_error};
}

}  // namespace inferry
