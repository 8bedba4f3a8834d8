#include "server/http/json_tensors.h"

#include <algorithm>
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

bool IsSeparator(char c) {
  return c == ',' || c <= ' ' || c == '[' || c == ']';
}

// Returns where the value of T that begins `text` ends, or null if none does.
template <typename T>
const char* ParseElement(const char* text, const char* end, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value = *text == 't';
    return value || *text == 'f' ? std::find_if(text, end, IsSeparator)
                                 : nullptr;
  } else if constexpr (std::is_same_v<T, float>) {
    // By way of a double, so that a tiny number is 0 and not an error.
    double wide = 0;
    text = ParseElement(text, end, wide);
    value = static_cast<float>(wide);
    return std::isfinite(value) == std::isfinite(wide) ? text : nullptr;
  } else {
    const auto [stop, error] = std::from_chars(text, end, value);
    return error == std::errc() && IsSeparator(*stop) ? stop : nullptr;
  }
}

// `array` is valid JSON with a leaf for each element, and no string or object.
template <typename T>
absl::Status ReadElements(DType dtype, absl::string_view array,
                          Tensor& tensor) {
  const char* next = array.begin();
  for (T& element : tensor.mutable_values<T>()) {
    while (IsSeparator(*next)) ++next;
    const char* word = next;
    next = ParseElement(word, array.end(), element);
    if (next != nullptr) continue;
    next = std::find_if(word, array.end(), IsSeparator);
    return Invalid(Quoted(absl::string_view(word, next - word)),
                   " is not a value of ", DatatypeName(dtype));
  }
  return absl::OkStatus();
}

absl::StatusOr<WireValue> ReadStrings(Shape shape, const JsonValue& data) {
  Strings strings{.shape = std::move(shape)};
  for (const JsonValue& item : data.items) {
    if (item.kind == JsonValue::kString)
      strings.elements.emplace_back(item.text);
  }
  if (std::ssize(strings.elements) == data.count) return strings;
  return Invalid("`data`: expected a string for each element");
}

}  // namespace

absl::StatusOr<WireValue> ReadData(WireType type, Shape shape,
                                   const JsonValue& data) {
  ASSIGN_OR_RETURN(const int64_t count, CountElements(type, shape));
  if (count != data.count) return WrongElementCount(shape, data.count);
  if (!type) return ReadStrings(std::move(shape), data);
  if (!data.items.empty())
    return Invalid("`data`: expected a number, true or false for each element");
  ASSIGN_OR_RETURN(Tensor wide,
                   Tensor::Uninitialized(Widened(*type), std::move(shape)));
  RETURN_IF_ERROR(WithElementType(*type, [&]<typename T>(T) {
    return ReadElements<T>(*type, data.text, wide);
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
