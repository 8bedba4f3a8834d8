// JAX and TensorFlow look embeddings up by multiplying them with one-hot rows.

#include <algorithm>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/passes/match.h"
#include "engine/passes/rewriter.h"
#include "engine/tensor/convert.h"
#include "engine/tensor/numeric_checks.h"

namespace inferry {
namespace {

// Whether `value` is 0, 1, 2, ... along its last axis, and has no other.
bool IsCounting(const Builder& b, Value value) {
  const std::optional<Tensor> tensor = b.constant(value);
  if (!tensor || tensor->size() != tensor->shape().back() ||
      (tensor->dtype() != DType::kI32 && tensor->dtype() != DType::kI64)) {
    return false;
  }
  int64_t next = 0;
  return std::ranges::all_of(ToVector<int64_t>(*tensor),
                             [&](int64_t i) { return i == next++; });
}

// Zero times an infinity would have been NaN.
bool IsFiniteConstant(const Builder& b, Value value) {
  const std::optional<Tensor> tensor = b.constant(value);
  return tensor && tensor->dtype() == DType::kF32 &&
         AllFinite(tensor->values<float>());
}

// The layer's result for each index. One out of range has no hot element, and
// so gives the bias alone: the last row.
absl::StatusOr<Tensor> TableOf(const Tensor& weights, const Tensor& bias) {
  const int64_t outputs = weights.shape()[0];
  const int64_t count = weights.shape()[1];
  ASSIGN_OR_RETURN(Tensor table,
                   Tensor::Uninitialized(DType::kF32, {count + 1, outputs}));
  const std::span<const float> from = weights.values<float>();
  const std::span<const float> shifts = bias.values<float>();
  float* to = table.mutable_values<float>().data();
  for (int64_t i = 0; i <= count; ++i) {
    for (int64_t o = 0; o < outputs; ++o)
      *to++ = shifts[o] + (i < count ? from[o * count + i] : 0);
  }
  return table;
}

Value GatherRows(Rewriter& r, const Node& node, Op& /*op*/, Values& inputs) {
  const auto* dense = node.as<op::Conv>();
  if (dense == nullptr || *dense != op::Conv{}) return {};
  const auto cast = MadeBy<op::Cast>(r, inputs[0]);
  if (!cast) return {};
  auto [indices, classes] = OperandsOf(r, cast->inputs[0], BinaryKind::kEqual);
  if (r.constant(indices)) std::swap(indices, classes);
  const Dim count = r.dim(inputs[0], -1);
  if (!IsCounting(r, classes) || r.dim(indices, -1) != 1 ||
      !IsFiniteConstant(r, inputs[1]) || !r.constant(inputs[2])) {
    return {};
  }
  const Value table =
      r.Constant(TableOf(*r.constant(inputs[1]), *r.constant(inputs[2])));
  Dims dims = r.dims(indices);
  dims.pop_back();
  // The last row is also number -1.
  indices = r.Cast(r.Reshape(indices, dims), DType::kI64);
  indices = r.Apply(UnaryKind::kClamp, indices, -1,
                    static_cast<double>(count.value()));
  return Gather(r, table, indices, 0);
}

}  // namespace

Rewritten GatherOneHot(const Graph& graph) {
  return Rewrite(graph, GatherRows);
}

}  // namespace inferry
