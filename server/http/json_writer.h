// Writes JSON straight into a string.

#ifndef SERVER_HTTP_JSON_WRITER_H_
#define SERVER_HTTP_JSON_WRITER_H_

#include <array>
#include <charconv>
#include <cmath>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/strings/string_view.h"

namespace inferry {

// It adds the commas, and the caller keeps the nesting right. Use it from one
// thread.
class JsonWriter {
 public:
  JsonWriter& BeginObject() { return Open('{'); }
  JsonWriter& EndObject() { return Close('}'); }
  JsonWriter& BeginArray() { return Open('['); }
  JsonWriter& EndArray() { return Close(']'); }
  JsonWriter& Key(absl::string_view name);

  // Drops what is not UTF-8.
  JsonWriter& String(absl::string_view text);

  // A bool, or a number in the fewest digits that read back the same. NaN and
  // the infinities are spelled as in JavaScript, which Triton's clients read.
  template <typename T>
  JsonWriter& Value(T value) {
    if constexpr (std::is_same_v<T, bool>) {
      return Word(value ? "true" : "false");
    } else {
      if constexpr (std::is_floating_point_v<T>) {
        if (std::isnan(value)) return Word("NaN");
        if (std::isinf(value))
          return Word(value > 0 ? "Infinity" : "-Infinity");
        // As an integer it would lose its sign.
        if (value == 0 && std::signbit(value)) return Word("-0.0");
      }
      std::array<char, 32> digits;
      const char* end =
          std::to_chars(digits.data(), digits.data() + digits.size(), value)
              .ptr;
      return Word(absl::string_view(digits.data(), end - digits.data()));
    }
  }

  template <typename Range>
  JsonWriter& Values(const Range& values) {
    BeginArray();
    for (const auto value : values) Value(value);
    return EndArray();
  }

  std::string Take() { return std::move(text_); }

 private:
  JsonWriter& Word(absl::string_view word);
  JsonWriter& Open(char bracket);
  JsonWriter& Close(char bracket);

  std::string text_;
  bool needs_comma_ = false;
};

}  // namespace inferry

#endif  // SERVER_HTTP_JSON_WRITER_H_
