// Finds gathers that only take the leading elements, in order. Exporters write
// one for mask[arange(batch)[:, None], arange(length)]. As a slice it is
// cheaper, and is seen to keep the rows of a batch apart.

#ifndef ENGINE_IMPORT_ONNX_PLAIN_GATHER_H_
#define ENGINE_IMPORT_ONNX_PLAIN_GATHER_H_

#include "engine/graph/builder.h"

namespace inferry::onnx_import {

// What op::Gather{0} or op::GatherNd{0} would give; an invalid Value, and no
// error, unless the indices are proved to be of that kind.
Value PlainGather(Builder& b, Value data, Value indices);
Value PlainGatherNd(Builder& b, Value data, Value indices);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_PLAIN_GATHER_H_
