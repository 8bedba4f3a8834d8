// Python's repr of a dict or list, in which some exporters store their
// metadata. Thread-safe.

#ifndef ENGINE_IMPORT_PYTHON_LITERAL_H_
#define ENGINE_IMPORT_PYTHON_LITERAL_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inferry {

// The names in "{0: 'cat', 1: 'dog'}" or "['cat', 'dog']", by id. The ids must
// be 0 to N - 1, in any order and quoted or not.
absl::StatusOr<std::vector<std::string>> ParsePythonNames(
    absl::string_view text);

// The entries of "{'task': 'detect', 'imgsz': [64, 64]}". A string comes
// without its quotes, and any other value as it is written.
absl::StatusOr<std::map<std::string, std::string>> ParsePythonDict(
    absl::string_view text);

}  // namespace inferry

#endif  // ENGINE_IMPORT_PYTHON_LITERAL_H_
