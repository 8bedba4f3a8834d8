#include "server/http/json_reader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "engine/base/status.h"
#include "rapidjson/error/en.h"
#include "rapidjson/reader.h"

namespace inferry {
namespace {

constexpr absl::string_view kByteOrderMark = "\xEF\xBB\xBF";
// RapidJSON recurses.
constexpr size_t kMaxDepth = 32;
constexpr size_t kMaxTreeValues = 1 << 18;
constexpr size_t kValuesPerCharge = 256;
// Most objects of a request have no more, and so take one allocation.
constexpr size_t kFirstItems = 4;
constexpr size_t kMaxShownKeyBytes = 100;

// Numbers stay text, since RapidJSON 1.1.0 does not always round them right.
constexpr unsigned kParseFlags = rapidjson::kParseInsituFlag |
                                 rapidjson::kParseNumbersAsStringsFlag |
                                 rapidjson::kParseNanAndInfFlag;

absl::Status InMember(const absl::Status& status, absl::string_view key) {
  if (status.ok() || key.empty()) return status;
  return Annotate(status,
                  absl::StrCat("`", key.substr(0, kMaxShownKeyBytes), "`"));
}

// Takes RapidJSON's events. After one gives false, fault() says why.
class TreeBuilder
    : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TreeBuilder> {
 public:
  TreeBuilder(const rapidjson::InsituStringStream& input, MemoryCharge& memory,
              absl::string_view on_too_many)
      : input_(input), memory_(memory), on_too_many_(on_too_many) {}

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): CRTP
  bool Null() {
    return top().kind == JsonValue::kObject || Leaf(JsonValue::kNull, "null");
  }
  bool Bool(bool value) {
    return Leaf(JsonValue::kBool, value ? "true" : "false");
  }
  bool RawNumber(const char* text, size_t size, bool /*copy*/) {
    return Leaf(JsonValue::kNumber, {text, size});
  }
  bool String(const char* text, size_t size, bool /*copy*/) {
    return HasWholePairs({text, size}) && Add(JsonValue::kString, {text, size});
  }
  bool Key(const char* text, size_t size, bool /*copy*/) {
    key_ = {text, size};
    return HasWholePairs(key_);
  }

  bool StartObject() {
    return Add(JsonValue::kObject, {}) && Enter(top().items.back());
  }
  bool StartArray() {
    if (top().kind == JsonValue::kElements) return Enter(top());
    const bool is_data = top().kind == JsonValue::kObject && key_ == "data";
    return Add(is_data ? JsonValue::kElements : JsonValue::kArray,
               {input_.src_ - 1, 0}) &&
           Enter(top().items.back());
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)
  bool EndObject(size_t /*members*/) {
    --depth_;
    return true;
  }
  bool EndArray(size_t /*elements*/) {
    JsonValue& array = *open_[depth_--];
    if (array.kind == JsonValue::kElements) {
      const char* begin = array.text.data();
      array.text = absl::string_view(begin, input_.src_ - begin);
    }
    return true;
  }

  const absl::Status& fault() const { return fault_; }
  JsonValue TakeRoot() { return std::move(document_.items.front()); }

  // Of the innermost member that has begun and not ended.
  absl::string_view OpenKey() const {
    size_t depth = depth_;
    while (depth > 0 && open_[depth]->key.empty()) --depth;
    return open_[depth]->key;
  }

 private:
  JsonValue& top() { return *open_[depth_]; }

  // RapidJSON lets a lone second half through, as bytes that are not UTF-8.
  bool HasWholePairs(absl::string_view text) {
    const auto is_half = [](uint8_t first, uint8_t second) {
      return first == 0xED && second >= 0xA0;
    };
    if (std::ranges::adjacent_find(text, is_half) == text.end()) return true;
    fault_ = Invalid("a JSON string holds half of a surrogate pair");
    return false;
  }

  bool Leaf(JsonValue::Kind kind, absl::string_view text) {
    if (top().kind != JsonValue::kElements) return Add(kind, text);
    ++top().count;
    return true;
  }

  bool Add(JsonValue::Kind kind, absl::string_view text) {
    if (++values_ > kMaxTreeValues) {
      fault_ = Invalid("the JSON may hold ", kMaxTreeValues, " values",
                       on_too_many_);
    } else if (values_ % kValuesPerCharge == 0) {
      // No vector has more room for each item, even while it grows.
      fault_ = memory_.Admit(memory_.bytes() + kFirstItems * kValuesPerCharge *
                                                   sizeof(JsonValue));
    }
    if (!fault_.ok()) return false;
    ++top().count;
    top().items.reserve(kFirstItems);
    top().items.push_back({.kind = kind,
                           .key = top().kind == JsonValue::kObject ? key_ : "",
                           .text = text});
    return true;
  }

  bool Enter(JsonValue& value) {
    if (depth_ == kMaxDepth) {
      fault_ = Invalid("the JSON nests more than ", kMaxDepth, " deep");
      return false;
    }
    open_[++depth_] = &value;
    return true;
  }

  const rapidjson::InsituStringStream& input_;
  MemoryCharge& memory_;
  const absl::string_view on_too_many_;
  JsonValue document_{.kind = JsonValue::kArray};
  // Only the innermost gains items, so the others stay where they are.
  std::array<JsonValue*, kMaxDepth + 1> open_ = {&document_};
  size_t depth_ = 0;
  size_t values_ = 0;
  absl::string_view key_;
  absl::Status fault_;
};

}  // namespace

absl::Status JsonValue::Expect(Kind wanted) const {
  constexpr std::array kNames = {"null",     "true or false", "a number",
                                 "a string", "an array",      "an object",
                                 "an array"};
  if (kind == wanted) return absl::OkStatus();
  return InMember(Invalid("expected ", kNames[wanted]), key);
}

absl::StatusOr<const JsonValue*> JsonValue::Member(absl::string_view name,
                                                   Kind wanted) const {
  static const JsonValue& absent = *new JsonValue();
  const JsonValue* found = &absent;
  for (const JsonValue& item : items) {
    if (item.key == name) found = &item;
  }
  if (found != &absent) RETURN_IF_ERROR(found->Expect(wanted));
  return found;
}

bool StartsAsJsonObject(absl::string_view body) {
  return absl::StartsWith(absl::StripLeadingAsciiWhitespace(
                              absl::StripPrefix(body, kByteOrderMark)),
                          "{");
}

absl::StatusOr<JsonValue> ParseJsonObject(std::string& body, size_t length,
                                          MemoryCharge& memory,
                                          absl::string_view on_too_many) {
  rapidjson::InsituStringStream input(body.data());
  if (absl::StartsWith({body.data(), length}, kByteOrderMark))
    input.src_ += kByteOrderMark.size();
  TreeBuilder builder(input, memory, on_too_many);
  // RapidJSON reads up to a zero byte, and so may also stop at an early one.
  const char next = std::exchange(body[length], '\0');
  rapidjson::ParseResult result =
      rapidjson::Reader().Parse<kParseFlags>(input, builder);
  body[length] = next;
  if (!result.IsError() && input.Tell() != length)
    result.Set(rapidjson::kParseErrorDocumentRootNotSingular, input.Tell());

  RETURN_IF_ERROR(InMember(builder.fault(), builder.OpenKey()));
  if (result.IsError()) {
    return InMember(Invalid("the JSON is not valid at byte ", result.Offset(),
                            ": ", rapidjson::GetParseError_En(result.Code())),
                    builder.OpenKey());
  }
  JsonValue root = builder.TakeRoot();
  RETURN_IF_ERROR(Annotate(root.Expect(JsonValue::kObject), "the JSON"));
  return root;
}

}  // namespace inferry
