// Tensors hold no strings, so a classifier that was trained on named classes
// gives their numbers instead. Thread-safe.

#ifndef ENGINE_IMPORT_ONNX_CLASS_NAMES_H_
#define ENGINE_IMPORT_ONNX_CLASS_NAMES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/import/onnx/definition.h"

namespace inferry::onnx_import {

// Rewrites the main `graph` so that each class name is its place in the list
// that this returns. An output of names gets "_index" after its own. Any use of
// them but to pick and pass them on is refused.
//
// Where there are no strings, the list holds the keys of the graph's ZipMaps as
// text, and so still says what each score is for. It may be empty.
absl::StatusOr<std::vector<std::string>> NumberClasses(GraphDef& graph);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_CLASS_NAMES_H_
