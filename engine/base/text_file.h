// Text as editors save it. Thread-safe.

#ifndef ENGINE_BASE_TEXT_FILE_H_
#define ENGINE_BASE_TEXT_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inferry {

// The text of a file saved as UTF-8, UTF-16 or UTF-32, in UTF-8 with no byte
// order mark. UTF-8 is passed on unchecked, since a stray byte does no harm in
// a comment.
absl::StatusOr<std::string> DecodeText(absl::string_view bytes);

// Whether `text` is well-formed UTF-8, as a Protobuf string field must be.
bool IsUtf8(absl::string_view text);

}  // namespace inferry

#endif  // ENGINE_BASE_TEXT_FILE_H_
