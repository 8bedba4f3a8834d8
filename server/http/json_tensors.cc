#include "server/http/json_tensors.h"

#include <charconv>
#include <cmath>
#include <string>
#include <type_traits>
#include <utility>

#include "engine/base/status.h"
#include "engine/tensor/convert.h"
#include "server/base/text.h"

namespace inferry {
namespace {

absl::Status ForEachLeaf(JsonReader& json,
                         absl::FunctionRef<absl::Status()> leaf) {
  return json.Array(
      [&] { return json.Peek() == '[' ? ForEachLeaf(json, leaf) : leaf(); });
}

// Whether `word` is a value of T.
template <typename T>
bool ParseElement(absl::string_view word, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value = word == "true";
    return value || word == "false";
  } else if constexpr (std::is_same_v<T, float>) {
    // By way of a double, so that a tiny number is 0 and not an error.
    double wide = 0;
    if (!ParseElement(word, wide)) return false;
    value = static_cast<float>(wide);
    return std::isfinite(value) == std::isfinite(wide);
  } else {
    const char* end = word.data() + word.size();
    const auto [stop, error] = std::from_chars(word.data(), end, value);
    return error == std::errc() && stop == end;
  }
}

template <typename T>
absl::Status ReadElements(DType dtype, JsonReader& json, Tensor& tensor) {
  T* next = tensor.mutable_values<T>().data();
  return ForEachLeaf(json, [&] {
    ASSIGN_OR_RETURN(const absl::string_view word, json.Word());
    if (ParseElement(word, *next++)) return absl::OkStatus();
    return Invalid(Quoted(word), " is not a value of ", DatatypeName(dtype));
  });
}

absl::StatusOr<WireValue> ReadStrings(Shape shape, JsonReader& json) {
  Strings strings{.shape = std::move(shape)};
  RETURN_IF_ERROR(ForEachLeaf(json, [&] {
    ASSIGN_OR_RETURN(strings.elements.emplace_back(), json.String());
    return absl::OkStatus();
  }));
  return strings;
}

}  // namespace

absl::StatusOr<JsonData> SkipData(JsonReader& json) {
  JsonData data{.start = json};
  RETURN_IF_ERROR(ForEachLeaf(json, [&] {
    ++data.count;
    return json.Skip();
  }));
  return data;
}

absl::StatusOr<WireValue> ReadData(WireType type, Shape shape, JsonData data) {
  ASSIGN_OR_RETURN(const int64_t count, CountElements(type, shape));
  if (count != data.count) return WrongElementCount(shape, data.count);
  if (!type) return ReadStrings(std::move(shape), data.start);
  ASSIGN_OR_RETURN(Tensor wide,
                   Tensor::Uninitialized(Widened(*type), std::move(shape)));
  RETURN_IF_ERROR(WithElementType(*type, [&]<typename T>(T) {
    return ReadElements<T>(*type, data.start, wide);
  }));
  ASSIGN_OR_RETURN(Tensor tensor, ConvertTo(*type, wide));
  return tensor;
}

absl::Status WriteData(const WireValue& value, JsonWriter& json) {
  if (const auto* strings = std::get_if<Strings>(&value)) {
    json.BeginArray();
    for (const std::string& element : strings->elements) json.String(element);
    json.EndArray();
    return absl::OkStatus();
  }
  const auto& tensor = std::get<Tensor>(value);
  ASSIGN_OR_RETURN(const Tensor wide,
                   ConvertTo(Widened(tensor.dtype()), tensor));
  WithElementType(wide.dtype(),
                  [&]<typename T>(T) { json.Values(wide.values<T>()); });
  return absl::OkStatus();
}

}  // namespace inferry
