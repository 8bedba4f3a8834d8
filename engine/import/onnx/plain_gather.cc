#include "engine/import/onnx/plain_gather.h"

#include <optional>

#include "engine/graph/compose.h"

namespace inferry::onnx_import {
namespace {

constexpr int kMaxDepth = 8;

// Describes an i64 tensor whose elements are the sum of their coordinates, each
// times the step of its axis. An axis of size 1 has step 0.
using Steps = std::optional<Dims>;

Steps StepsOf(Builder& b, Value x, int depth = 0);

// Only for 0, 1, 2, ... in row-major order.
Steps StepsOfConstant(const Tensor& tensor) {
  int64_t next = 0;
  for (const int64_t value : tensor.values<int64_t>()) {
    if (value != next++) return std::nullopt;
  }
  Dims steps = ToDims(StridesOf(tensor.shape()));
  for (int i = 0; i < tensor.rank(); ++i) {
    if (tensor.shape()[i] == 1) steps[i] = 0;
  }
  return steps;
}

// Of `x` with axes of size 1 added or removed, to give `dims`.
Steps StepsOfReshaped(Builder& b, Value x, const Dims& dims, int depth) {
  const Steps before = StepsOf(b, x, depth);
  if (!before) return std::nullopt;
  Dims steps(dims.size(), 0);
  size_t to = 0;
  for (int from = 0; from < b.rank(x); ++from) {
    if (b.dim(x, from) == 1) continue;
    while (to < dims.size() && dims[to] == 1) ++to;
    if (to == dims.size() || dims[to] != b.dim(x, from)) return std::nullopt;
    steps[to++] = (*before)[from];
  }
  return steps;
}

Steps StepsOfBroadcast(Builder& b, Value x, const Dims& dims, int depth) {
  for (int i = 0; i < b.rank(x); ++i) {
    if (b.dim(x, i) != 1 && b.dim(x, i) != dims[i]) return std::nullopt;
  }
  return StepsOf(b, x, depth);
}

Steps StepsOfBinary(Builder& b, BinaryKind kind, const Values& operands,
                    const Dims& dims, int depth) {
  if (kind != BinaryKind::kAdd && kind != BinaryKind::kMul) return std::nullopt;
  Steps steps = StepsOfBroadcast(b, operands[0], dims, depth);
  if (!steps) return std::nullopt;
  if (kind == BinaryKind::kMul) {
    const Dims factor = b.KnownElements(operands[1]);
    if (factor.size() != 1) return std::nullopt;
    for (Dim& step : *steps) step = step * factor[0];
    return steps;
  }
  const Steps other = StepsOfBroadcast(b, operands[1], dims, depth);
  if (!other) return std::nullopt;
  for (size_t i = 0; i < dims.size(); ++i)
    (*steps)[i] = (*steps)[i] + (*other)[i];
  return steps;
}

Steps StepsOf(Builder& b, Value x, int depth) {
  if (b.dtype(x) != DType::kI64 || ++depth > kMaxDepth) return std::nullopt;
  if (const std::optional<Tensor> tensor = b.constant(x))
    return StepsOfConstant(*tensor);
  const std::optional<Node> node = b.producer(x);
  if (!node) return std::nullopt;
  if (node->as<op::Iota>() != nullptr) return Dims{1};
  if (node->as<op::Reshape>() != nullptr)
    return StepsOfReshaped(b, node->inputs[0], b.dims(x), depth);
  if (node->as<op::Broadcast>() != nullptr)
    return StepsOfBroadcast(b, node->inputs[0], b.dims(x), depth);
  if (const auto* binary = node->as<op::Binary>())
    return StepsOfBinary(b, binary->kind, node->inputs, b.dims(x), depth);
  return std::nullopt;
}

// `data` with its first `count` axes replaced by `dims`.
Value WithLeadingSizes(Builder& b, Value data, int count, Dims dims) {
  for (int i = count; i < b.rank(data); ++i) dims.push_back(b.dim(data, i));
  return b.Reshape(data, dims);
}

}  // namespace

Value PlainGather(Builder& b, Value data, Value indices) {
  const Dims dims = b.dims(indices);
  const Steps steps = StepsOf(b, indices);
  // Constant indices gain nothing.
  if (!steps || b.constant(indices)) return {};
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] != 1 && (*steps)[i] != Product(dims, i + 1, dims.size()))
      return {};
  }
  return WithLeadingSizes(b, SliceAxis(b, data, 0, 0, Product(dims)), 1, dims);
}

Value PlainGatherNd(Builder& b, Value data, Value indices) {
  const std::optional<Node> joined = b.producer(indices);
  if (!joined || joined->op != Op(op::Concat{b.rank(indices) - 1})) return {};
  Dims dims = b.dims(indices);
  const auto count = static_cast<int>(joined->inputs.size());
  if (dims.back() != count || count > b.rank(data)) return {};
  dims.back() = 1;
  // Coordinate i must count along the i-th axis that is longer than 1.
  op::Slice slice = {Dims(b.rank(data), 0), Shape(b.rank(data), 1),
                     b.dims(data)};
  int coordinate = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) continue;
    if (coordinate == count) return {};
    Dims counting(dims.size(), 0);
    counting[axis] = 1;
    const Value part = joined->inputs[coordinate];
    if (b.dims(part) != dims || StepsOf(b, part) != counting) return {};
    slice.sizes[coordinate++] = dims[axis];
  }
  if (coordinate != count) return {};
  dims.pop_back();
  return WithLeadingSizes(b, b.Emit(slice, {data}), count, dims);
}

}  // namespace inferry::onnx_import
