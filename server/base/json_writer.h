// Writes JSON into a string, through RapidJSON.

#ifndef SERVER_BASE_JSON_WRITER_H_
#define SERVER_BASE_JSON_WRITER_H_

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/string_view.h"
#include "rapidjson/writer.h"
#include "server/base/text.h"

namespace inferry {

// For one value. The caller keeps the nesting right. Use it from one thread.
class JsonWriter {
 public:
  static constexpr size_t kMaxNumberBytes = 25;  // With its comma.

  JsonWriter() { output_.text.reserve(kUsualBytes); }

  JsonWriter& BeginObject() { return Then(writer_.StartObject()); }
  JsonWriter& EndObject() { return Then(writer_.EndObject()); }
  JsonWriter& BeginArray() { return Then(writer_.StartArray()); }
  JsonWriter& EndArray() { return Then(writer_.EndArray()); }
  JsonWriter& Null() { return Then(writer_.Null()); }
  JsonWriter& Key(absl::string_view name) { return String(name); }

  // `json` is one whole value.
  JsonWriter& Raw(absl::string_view json) { return Word(json); }

  // Drops what is not UTF-8.
  JsonWriter& String(absl::string_view text) {
    if (std::ranges::all_of(text, NeedsNoEscape)) {
      writer_.RawValue("\"", 1, rapidjson::kStringType);
      output_.text.append(text.data(), text.size()).append(1, '"');
      return *this;
    }
    std::string valid;
    if (!std::ranges::all_of(text, absl::ascii_isascii))
      text = valid = ValidUtf8(text);
    return Then(writer_.String(text.data(), text.size()));
  }

  // A bool, or a number in the fewest digits that read back the same: RapidJSON
  // would give a float a double's. NaN and the infinities are spelled as in
  // JavaScript, which Triton's clients read.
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

  std::string Take() { return std::move(output_.text); }

 private:
  static constexpr size_t kUsualBytes = 256;

  // RapidJSON's concept of an output stream.
  struct Output {
    using Ch = char;
    void Put(char c) { text += c; }
    void Flush() {}

    std::string text;
  };

  static bool NeedsNoEscape(char c) {
    return absl::ascii_isprint(c) && c != '"' && c != '\\';
  }

  // With RapidJSON's default flags, no call fails.
  JsonWriter& Then(bool /*is_written*/) { return *this; }

  // RapidJSON would copy the word a byte at a time, so it only adds the comma.
  JsonWriter& Word(absl::string_view word) {
    writer_.RawValue("", 0, rapidjson::kNumberType);
    output_.text.append(word.data(), word.size());
    return *this;
  }

  Output output_;
  rapidjson::Writer<Output> writer_{output_};
};

}  // namespace inferry

#endif  // SERVER_BASE_JSON_WRITER_H_
