// One function for each operation of this back end. A Prepare gives nothing for
// a node that it does not run; a Bind serves every node of its kind.
// Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_KERNELS_H_
#define ENGINE_BACKENDS_CPU_KERNELS_H_

#include <algorithm>
#include <optional>

#include "absl/status/statusor.h"
#include "engine/backends/backend.h"
#include "engine/backends/cpu/elementwise/block.h"

namespace inferry::cpu {

class FilterStore;

using Prepared = absl::StatusOr<std::optional<Kernel>>;

// elementwise/elementwise.cc
// Gives `body` the blocks of `node`, whose operands broadcast.
Kernel ElementwiseKernel(const Graph& graph, const Node& node,
                         const std::function<void(const Block&)>& body);
// Whether simd::Unary or simd::Binary computes `node`.
bool IsVectorArithmetic(const Graph& graph, const Node& node);
Prepared PrepareUnary(const Graph& graph, const Node& node);
Prepared PrepareBinary(const Graph& graph, const Node& node);
Prepared PrepareSelect(const Graph& graph, const Node& node);
Prepared PrepareCast(const Graph& graph, const Node& node);

// movement/copies.cc: Transpose, Slice, Broadcast and Concat.
absl::StatusOr<Launch> BindCopy(const BindArgs& args);
void CopyBlock(DType dtype, const Block& block);

// movement/transpose.cc: none unless it suits the operation and its sizes.
std::optional<Launch> BindMatrixTranspose(const BindArgs& args);

// movement/remap.cc
absl::StatusOr<Launch> BindPad(const BindArgs& args);
absl::StatusOr<Launch> BindGather(const BindArgs& args);
// Also for an OnLevels of u8 that interpolates.
Prepared PrepareResize(const Graph& graph, const Node& node);

// elementwise/reduce.cc
Prepared PrepareReduce(const Graph& graph, const Node& node);

// elementwise/lines.cc
Prepared PrepareSoftmax(const Graph& graph, const Node& node);
Prepared PrepareLayerNorm(const Graph& graph, const Node& node);

// movement/top_k.cc
Prepared PrepareTopK(const Graph& graph, const Node& node);

// forest.cc
Prepared PrepareForest(const Graph& graph, const Node& node);

// movement/roi_align.cc
Prepared PrepareRoiAlign(const Graph& graph, const Node& node);

// movement/indexing.cc: GatherElements, GatherNd and their scatters.
Prepared PrepareIndexing(const Graph& graph, const Node& node);

// movement/grid_sample.cc
Prepared PrepareGridSample(const Graph& graph, const Node& node);

// fourier.cc
Prepared PrepareFourier(const Graph& graph, const Node& node);

// suppress_overlaps.cc
Prepared PrepareNonMaxSuppression(const Graph& graph, const Node& node);

// matmul/double_dense.cc: for a Conv.
Prepared PrepareDoubleDense(const Graph& graph, const Node& node);

// matmul/matmul.cc
Prepared PrepareMatMul(const Graph& graph, const Node& node);

// matmul/packed_attention.cc
Prepared PrepareAttention(const Graph& graph, const Node& node);

// conv/channel_windows.cc
Prepared PreparePool(const Graph& graph, const Node& node);
// For a Conv: whether each output channel is made from one input channel.
bool IsDepthwise(const Graph& graph, const Node& node);
// Its filters as [taps, channels].
absl::StatusOr<Tensor> PackDepthwise(const Tensor& filters);

// The ways to run an f32 Conv whose filters are constant and not empty.
// cpu_backend.cc chooses among them.
Prepared PrepareDepthwiseConv(const Graph& graph, const Node& node);
Prepared PreparePointwiseConv(const Graph& graph, const Node& node,
                              DType factors);
Prepared PrepareWinogradConv(const Graph& graph, const Node& node);
Prepared PrepareTapwiseConv(const Graph& graph, const Node& node);
Prepared PrepareWindowedConv(const Graph& graph, const Node& node,
                             DType factors);
// With 16-bit `factors` it declines what oneDNN has no fast code for. Filters
// that other nodes use too are packed once, in `store`; else that is null.
Prepared PrepareDirectConv(const Graph& graph, const Node& node, DType factors,
                           FilterStore* store);

using Fused = absl::StatusOr<std::optional<Fusion>>;

// movement/copies.cc: a Concat, Transpose or Slice with the movements before
// it.
Fused FuseCopies(const FusionSite& site);
// matmul/attention.cc
Fused FuseAttention(const FusionSite& site);
// conv/pointwise_conv.cc: a layer with the scaling of its input's channels, as
// in squeeze-and-excite.
Fused FuseGatedConv(const FusionSite& site);
// conv/windowed_conv.cc
Fused FusePlanarConv(const FusionSite& site);
// elementwise/fuse_elementwise.cc
Fused FuseElementwise(const FusionSite& site);
// movement/scatter_rows.cc
Fused FuseScatterRows(const FusionSite& site);
// conv/fuse_rows.cc
Fused FuseRows(const FusionSite& site);

inline bool IsAll(DType dtype, const Graph& graph, const Node& node) {
  return std::ranges::all_of(node.inputs, [&](Value input) {
    return graph.type(input).dtype == dtype;
  });
}
inline bool IsAllF32(const Graph& graph, const Node& node) {
  return IsAll(DType::kF32, graph, node);
}
inline bool IsAllF32OrF64(const Graph& graph, const Node& node) {
  return IsAllF32(graph, node) || IsAll(DType::kF64, graph, node);
}

// For a Conv: whether it is f32, with constant filters and bias, none empty.
inline bool HasConstantWeights(const Graph& graph, const Node& node) {
  const Tensor* filters = graph.constant(node.inputs[1]);
  return IsAllF32(graph, node) && filters != nullptr && filters->size() > 0 &&
         graph.constant(node.inputs[2]) != nullptr;
}

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_KERNELS_H_
