// Small steps that lowerings of several families share. Errors stick to the
// builder.

#ifndef ENGINE_IMPORT_MXNET_IDIOMS_H_
#define ENGINE_IMPORT_MXNET_IDIOMS_H_

#include <cstdint>
#include <optional>

#include "engine/graph/builder.h"
#include "engine/import/mxnet/node_view.h"

namespace inferry::mxnet_import {

// MXNet has no tensors of rank 0, and gives one element on one axis.
Value AtLeastVector(Builder& b, Value x);
// `x` without the axes that were reduced, unless attribute keepdims is set.
Value DropReducedAxes(Builder& b, NodeView& n, Value x, const Shape& axes);

// A size as a tensor of rank 0.
Value SizeScalar(Builder& b, const Dim& size, DType dtype = DType::kI64);
Value Filled(Builder& b, DType dtype, const Dims& dims, double value);
Value SwapAxes(Builder& b, Value x, int64_t first, int64_t second);
// Elementwise: whether `x` is not zero.
Value IsTrue(Builder& b, Value x);
Value CubeRoot(Builder& b, Value x);
// Numbers of any type as i64 indices, held to an axis of this size.
Value ClippedIndices(Builder& b, Value indices, const Dim& size);

// Fails if both are known and differ. `what` names the size in the message.
bool CheckSize(Builder& b, const char* what, const Dim& actual,
               const Dim& expected);
// `y`, which must have the shape of `x`, for an operator that does not
// broadcast. An open first size still may: each row then gets what it would
// alone.
Value ShapedAs(Builder& b, NodeView& n, Value x, Value y);
// An attribute that must be at least 1.
int64_t PositiveInt(NodeView& n, const char* name,
                    std::optional<int64_t> otherwise = {});
// A tuple of `count` numbers from `lowest` up, which is also their default.
// It has that length even after an error.
Shape WindowNumbers(NodeView& n, const char* name, size_t count,
                    int64_t lowest);
// From attributes kernel, stride, dilate and pad, on 1 to 3 axes.
Window WindowOf(NodeView& n);
// Whether attribute layout puts the channels last, as NHWC does.
bool HasChannelsLast(NodeView& n);

}  // namespace inferry::mxnet_import

#endif  // ENGINE_IMPORT_MXNET_IDIOMS_H_
