// One line of --json, as a Writer of proto/convert/message_json.h.

#ifndef CLIENTS_CLI_OUTPUT_JSON_LINE_H_
#define CLIENTS_CLI_OUTPUT_JSON_LINE_H_

#include <string>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "clients/cli/output/text.h"

namespace inferry::cli {

// Joins what JsonString and JsonNumber write, with a space after each comma and
// colon. Use it from one thread.
class JsonLine {
 public:
  void BeginObject() { Add("{", ""); }
  void EndObject() { Close("}"); }
  void BeginArray() { Add("[", ""); }
  void EndArray() { Close("]"); }
  void Key(absl::string_view name) { Add(JsonString(name), ": "); }
  void String(absl::string_view text) { Add(JsonString(text)); }

  template <typename T>
  void Value(T value) {
    if constexpr (std::is_same_v<T, bool>) {
      Add(value ? "true" : "false");
    } else if constexpr (std::is_floating_point_v<T>) {
      Add(JsonNumber(static_cast<float>(value)));
    } else {
      Add(absl::StrCat(value));
    }
  }

  std::string Take() { return std::move(text_) + "\n"; }

 private:
  void Add(absl::string_view token, absl::string_view before_next = ", ") {
    absl::StrAppend(&text_, std::exchange(separator_, before_next), token);
  }
  void Close(absl::string_view bracket) {
    separator_ = "";
    Add(bracket);
  }

  std::string text_;
  absl::string_view separator_;
};

}  // namespace inferry::cli

#endif  // CLIENTS_CLI_OUTPUT_JSON_LINE_H_
