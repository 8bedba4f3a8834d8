// Reads JSON as its caller walks through it, and builds no tree.

#ifndef SERVER_HTTP_JSON_READER_H_
#define SERVER_HTTP_JSON_READER_H_

#include <cstddef>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inferry {

inline constexpr int kMaxJsonDepth = 32;

// Each method reads the next value, and fails with its place if that is of
// another kind. After an error the reader is of no use. NaN, Infinity and
// -Infinity count as numbers. Use it from one thread.
class JsonReader {
 public:
  // `text` must outlive it.
  explicit JsonReader(absl::string_view text) : text_(text) {}

  // The next value's first character, or 0 at the end.
  char Peek();

  // `member` must read each member's value. Those that are null are left out.
  absl::Status Object(
      absl::FunctionRef<absl::Status(const std::string& key)> member);
  // `element` must read each element.
  absl::Status Array(absl::FunctionRef<absl::Status()> element);
  absl::StatusOr<std::string> String();
  // The text of a number, true, false or null.
  absl::StatusOr<absl::string_view> Word();
  // Checks any value, and passes over it.
  absl::Status Skip();
  // Fails unless only white space is left.
  absl::Status End();

 private:
  absl::Status Expected(absl::string_view what) const;
  bool Consume(char symbol);
  absl::Status List(char open, char close,
                    absl::FunctionRef<absl::Status()> item);
  absl::Status ReadEscape(std::string& out);
  // Of a \u escape, or -1.
  int ReadCodeUnit();
  bool SkipNumber();

  absl::string_view text_;
  size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace inferry

#endif  // SERVER_HTTP_JSON_READER_H_
