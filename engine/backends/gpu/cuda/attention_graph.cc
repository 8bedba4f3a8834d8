#include "engine/backends/gpu/cuda/attention_graph.h"

#include <algorithm>
#include <utility>

namespace inferry::gpu::cuda {
namespace {

enum Operand : uint8_t { kQueries, kKeys, kValues, kMask, kOutput };
enum Axis : uint8_t { kBatch, kHeads, kRows, kColumns };

// The kernels load this many elements at a time.
constexpr int64_t kVector = 8;
constexpr int kVectorBytes = 16;

// Along an axis of one element any stride would do, but cuDNN checks it.
TensorLayout LayoutOf(std::vector<int64_t> sizes,
                      const AttentionSpec::Strides& strides) {
  TensorLayout layout = {std::move(sizes), {strides.begin(), strides.end()}};
  int64_t span = 1;
  for (int axis = kColumns; axis >= kBatch; --axis) {
    if (layout.sizes[axis] == 1) layout.strides[axis] = span;
    span = std::max(span, layout.sizes[axis] * layout.strides[axis]);
  }
  return layout;
}

TensorLayout ScoresLayout(const AttentionSpec& spec, int64_t columns) {
  const int64_t matrix = spec.query_count * columns;
  return {{spec.batch, spec.heads, spec.query_count, columns},
          {spec.heads * matrix, matrix, columns, 1}};
}

// cuDNN repeats an axis of one element, not one whose stride is 0.
TensorLayout MaskLayout(const AttentionSpec& spec) {
  std::vector<int64_t> sizes = ScoresLayout(spec, spec.key_count).sizes;
  for (const Axis axis : {kBatch, kHeads, kRows}) {
    if ((*spec.mask)[axis] == 0) sizes[axis] = 1;
  }
  return LayoutOf(std::move(sizes), *spec.mask);
}

bool HasAlignedRows(const TensorLayout& layout) {
  return layout.sizes[kColumns] % kVector == 0 &&
         layout.strides[kColumns] == 1 &&
         std::all_of(layout.strides.begin(), layout.strides.begin() + kColumns,
                     [](int64_t stride) {
                       return stride > 0 && stride % kVector == 0;
                     });
}

TensorLayout Transposed(TensorLayout layout) {
  std::swap(layout.sizes[kRows], layout.sizes[kColumns]);
  std::swap(layout.strides[kRows], layout.strides[kColumns]);
  return layout;
}

// Step for step as cuDNN's engines expect it, with each row's log-sum-exp,
// which nothing reads.
OperationGraph::Tensor Softmax(OperationGraph& graph, const AttentionSpec& spec,
                               OperationGraph::Tensor x) {
  const TensorLayout scores = ScoresLayout(spec, spec.key_count);
  const TensorLayout rows = ScoresLayout(spec, 1);
  const auto peak =
      graph.Reduce(CUDNN_REDUCE_TENSOR_MAX, x, graph.Intermediate(rows));
  x = graph.Pointwise(CUDNN_POINTWISE_SUB, x, peak, graph.Intermediate(scores));
  x = graph.Pointwise(CUDNN_POINTWISE_EXP, x, graph.Intermediate(scores));
  const auto sum =
      graph.Reduce(CUDNN_REDUCE_TENSOR_ADD, x, graph.Intermediate(rows));
  const auto log =
      graph.Pointwise(CUDNN_POINTWISE_LOG, sum, graph.Intermediate(rows));
  graph.Pointwise(CUDNN_POINTWISE_ADD, peak, log, graph.Intermediate(rows));
  return graph.Pointwise(CUDNN_POINTWISE_DIV, x, sum,
                         graph.RoundedIntermediate(scores));
}

}  // namespace

absl::StatusOr<OperationGraph> GraphOf(const AttentionSpec& spec) {
  if (spec.arithmetic.dtype == DType::kF32)
    return Unsupported("cuDNN's attention takes f16 or bf16");
  // The kernels may scale after they take a row's maximum.
  if (spec.key_count == 1 || !(spec.scale > 0))
    return Unsupported("cuDNN's attention needs two keys and a positive scale");

  // Beyond what a launch's grid holds, cuDNN plans it but cannot run it.
  if (std::max(spec.batch, spec.heads) > UINT16_MAX)
    return Unsupported("cuDNN's attention takes a batch of 65535 at most");

  const auto layout_of = [&](int64_t rows, int64_t columns,
                             const AttentionSpec::Strides& strides) {
    return LayoutOf({spec.batch, spec.heads, rows, columns}, strides);
  };
  const TensorLayout queries =
      layout_of(spec.query_count, spec.depth, spec.queries);
  const TensorLayout keys = layout_of(spec.key_count, spec.depth, spec.keys);
  const TensorLayout values =
      layout_of(spec.key_count, spec.value_depth, spec.values);
  const TensorLayout output =
      layout_of(spec.query_count, spec.value_depth, spec.output);
  if (spec.arithmetic.alignment < kVectorBytes || !HasAlignedRows(queries) ||
      !HasAlignedRows(keys) || !HasAlignedRows(values) ||
      !HasAlignedRows(output) || (spec.mask && (*spec.mask)[kColumns] != 1)) {
    return Unsupported("cuDNN's attention needs dense, aligned rows");
  }

  OperationGraph graph(spec.arithmetic);
  const TensorLayout scores = ScoresLayout(spec, spec.key_count);
  auto x = graph.Multiply(graph.Operand(kQueries, queries),
                          graph.Operand(kKeys, Transposed(keys)),
                          graph.Intermediate(scores));
  x = graph.Pointwise(CUDNN_POINTWISE_MUL, x, graph.Scalar(spec.scale),
                      graph.Intermediate(scores));
  if (spec.mask) {
    x = graph.Pointwise(CUDNN_POINTWISE_ADD, x,
                        graph.Operand(kMask, MaskLayout(spec)),
                        graph.Intermediate(scores));
  }
  x = Softmax(graph, spec, x);
  graph.Multiply(x, graph.Operand(kValues, values),
                 graph.Operand(kOutput, output));
  return graph;
}

}  // namespace inferry::gpu::cuda
