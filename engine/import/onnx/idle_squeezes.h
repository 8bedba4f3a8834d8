// A Squeeze with no axes makes a rank depend on sizes, which costs a model its
// batching. Often nothing looks at that rank. Thread-safe.

#ifndef ENGINE_IMPORT_ONNX_IDLE_SQUEEZES_H_
#define ENGINE_IMPORT_ONNX_IDLE_SQUEEZES_H_

#include "engine/import/onnx/definition.h"

namespace inferry::onnx_import {

// Turns each Squeeze with no axes into an Identity if its result is only ever
// reshaped, to constant shapes that copy none of its sizes.
void DropIdleSqueezes(GraphDef& graph);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_IDLE_SQUEEZES_H_
