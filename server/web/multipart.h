// Bodies of the type multipart/form-data (RFC 7578). Thread-safe.

#ifndef SERVER_WEB_MULTIPART_H_
#define SERVER_WEB_MULTIPART_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inferry {

inline constexpr size_t kMostFormParts = 1 << 14;

struct FormPart {
  std::string name;
  bool is_file = false;
  absl::string_view content;  // In the body.
};

bool IsMultipart(absl::string_view content_type);

// In their order. A browser's part for a file that was not chosen is left out.
absl::StatusOr<std::vector<FormPart>> SplitForm(absl::string_view content_type,
                                                absl::string_view body);

}  // namespace inferry

#endif  // SERVER_WEB_MULTIPART_H_
