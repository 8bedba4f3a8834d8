// Text as editors save it. Thread-safe.

#ifndef ENGINE_BASE_TEXT_FILE_H_
#define ENGINE_BASE_TEXT_FILE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inferry {

// The text of a file saved as UTF-8, UTF-16 or UTF-32, in UTF-8 with no byte
// order mark. UTF-8 is passed on unchecked, since a stray byte does no harm in
// a comment.
absl::StatusOr<std::string> DecodeText(absl::string_view bytes);

// DecodeText of a file of at most `max_bytes`. Errors name the path.
absl::StatusOr<std::string> ReadTextFile(const std::string& path,
                                         uint64_t max_bytes);

struct TextLine {
  int64_t number;  // From 1.
  std::string text;
};

// Those that are not blank, without their line ends. InvalidArgument, naming
// the line, for one that is not UTF-8.
absl::StatusOr<std::vector<TextLine>> ReadTextLines(const std::string& path);

// Whether `text` is well-formed UTF-8, as a Protobuf string field must be.
bool IsUtf8(absl::string_view text);

}  // namespace inferry

#endif  // ENGINE_BASE_TEXT_FILE_H_
