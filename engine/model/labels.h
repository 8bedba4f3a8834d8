// Label files: text with a class name on each line. Thread-safe.

#ifndef ENGINE_MODEL_LABELS_H_
#define ENGINE_MODEL_LABELS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inferry {

inline constexpr int kMaxLabels = 1 << 20;

// A BOM, spaces around a name and blank last lines are dropped. Any other blank
// line is a class with no name, since later ids count on it.
absl::StatusOr<std::vector<std::string>> ParseLabels(absl::string_view bytes);
absl::StatusOr<std::vector<std::string>> ReadLabels(const std::string& path);

}  // namespace inferry

#endif  // ENGINE_MODEL_LABELS_H_
