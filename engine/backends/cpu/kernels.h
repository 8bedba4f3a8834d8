// One function for each operation of this back end. A Prepare gives nothing for
// a node that it does not run; a Bind serves every node of its kind.
// Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_KERNELS_H_
#define ENGINE_BACKENDS_CPU_KERNELS_H_

#include <optional>

#include "absl/status/statusor.h"
#include "engine/backends/backend.h"

namespace inferry::cpu {

class FilterStore;

using Prepared = absl::StatusOr<std::optional<Kernel>>;

// elementwise.cc
Prepared PrepareUnary(const Graph& graph, const Node& node);
Prepared PrepareBinary(const Graph& graph, const Node& node);
Prepared PrepareSelect(const Graph& graph, const Node& node);
Prepared PrepareCast(const Graph& graph, const Node& node);

// copies.cc: Transpose, Slice, Broadcast and Concat.
absl::StatusOr<Launch> BindCopy(const BindArgs& args);

// remap.cc
absl::StatusOr<Launch> BindPad(const BindArgs& args);
absl::StatusOr<Launch> BindGather(const BindArgs& args);
Prepared PrepareResize(const Graph& graph, const Node& node);

// lines.cc
Prepared PrepareReduce(const Graph& graph, const Node& node);
Prepared PrepareSoftmax(const Graph& graph, const Node& node);
Prepared PrepareLayerNorm(const Graph& graph, const Node& node);

// matmul.cc
Prepared PrepareMatMul(const Graph& graph, const Node& node);

// channel_windows.cc
Prepared PreparePool(const Graph& graph, const Node& node);

// The ways to run an f32 Conv whose filters are constant and not empty.
// cpu_backend.cc chooses among them.
Prepared PrepareDepthwiseConv(const Graph& graph, const Node& node);
Prepared PrepareDirectConv(const Graph& graph, const Node& node,
                           FilterStore& store);

inline bool IsAllF32(const Graph& graph, const Node& node) {
  for (const Value input : node.inputs) {
    if (graph.type(input).dtype != DType::kF32) return false;
  }
  return true;
}

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_KERNELS_H_
