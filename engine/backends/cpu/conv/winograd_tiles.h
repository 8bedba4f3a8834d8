// What Winograd's convolution settles at load: its tile, and its filters at the
// tile's points. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_CONV_WINOGRAD_TILES_H_
#define ENGINE_BACKENDS_CPU_CONV_WINOGRAD_TILES_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "engine/backends/cpu/matmul/packed_matrix.h"
#include "engine/backends/cpu/simd/winograd.h"

namespace inferry::cpu {

// The tiles along `size` outputs. Some of a dilated window's may be empty.
inline int64_t TilesAlong(int64_t size, int outputs, int64_t dilation) {
  return CeilDiv(size, outputs * dilation) * dilation;
}

// Which of simd::kTileShapes should run one map of a Conv fastest. None if
// direct convolution should.
std::optional<int> ChooseTile(const Graph& graph, const Node& node);

// The points lie one after another along the depth.
absl::StatusOr<PackedMatrix> TransformFilters(const simd::TileShape& tile,
                                              const Tensor& filters);

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_CONV_WINOGRAD_TILES_H_
