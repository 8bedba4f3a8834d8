// Layers on 2-D maps that can be computed a few rows at a time, and chains of
// them whose inner maps never leave the cache. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_CONV_ROW_STAGE_H_
#define ENGINE_BACKENDS_CPU_CONV_ROW_STAGE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "engine/backends/backend.h"
#include "engine/backends/cpu/matmul/packed_matrix.h"
#include "engine/graph/window_axis.h"

namespace inferry::cpu {

// One map, or the latest rows of it in a ring.
struct MapRows {
  int64_t slot(int64_t row) const {
    // Heights fit 32 bits, and some processors divide those far faster.
    return static_cast<uint32_t>(row - first_row) % slots;
  }
  int64_t offset(int64_t row) const { return slot(row) * width * pitch; }

  const float* data = nullptr;
  int64_t width = 0;
  int64_t pitch = 0;  // From one pixel to the next.
  int64_t first_row = 0;
  uint32_t slots = std::numeric_limits<uint32_t>::max();
};

// A layer with every size known.
class RowStage {
 public:
  // For a window of two axes, or of none on a 2-D map.
  RowStage(const Window& window, const BindArgs& args);
  virtual ~RowStage() = default;

  const WindowAxis& down() const { return down_; }
  const WindowAxis& across() const { return across_; }
  int64_t input_channels() const { return input_channels_; }
  int64_t output_channels() const { return output_channels_; }

  // About what it holds beside its shared weights.
  virtual size_t bytes() const { return sizeof(*this) + sizeof(DenseLayer); }

  // The multiplications, or the like, that make one element.
  virtual int64_t Depth() const { return down_.size * across_.size; }

  // The most rows that it should be given at once; at least 1.
  virtual int64_t GroupRows() const { return RowsOfAbout(kGroupPixels); }
  virtual size_t ScratchBytes(int64_t /*rows*/) const { return 0; }

  // Whether each channel of its output needs only that channel of its input.
  virtual bool IsChannelwise() const { return false; }
  // Run's channels begin at a multiple of this, and are all or at least so
  // many.
  virtual int64_t ChannelGrain() const { return output_channels_; }

  // Writes `channels` of the pixels of `rows` to `out`. `residual` may be null,
  // or `out`. Both start at channel 0. Only a checkpoint fails it.
  virtual absl::Status Run(const MapRows& x, Range rows, Range channels,
                           simd::ConstMatrix residual, simd::Matrix out,
                           std::byte* scratch) const = 0;

 protected:
  int64_t RowsOfAbout(int64_t pixels) const {
    const int64_t rows = CeilDiv(pixels, std::max<int64_t>(across_.output, 1));
    return std::max<int64_t>(std::min(rows, down_.output), 1);
  }

 private:
  // Enough for a product to run at speed.
  static constexpr int64_t kGroupPixels = 64;

  WindowAxis down_;
  WindowAxis across_;
  int64_t input_channels_;
  int64_t output_channels_;
};

using RowStagePtr = std::shared_ptr<const RowStage>;

// A layer whose weights are packed and whose sizes may still be open.
struct RowLayer {
  std::function<absl::StatusOr<RowStagePtr>(const BindArgs&)> bind;
  size_t weight_bytes = 0;
};

// row_stages.cc. Convolutions have constant weights.
absl::StatusOr<RowLayer> PointwiseRows(const Graph& graph, const Node& node);
// Only without a residual.
absl::StatusOr<RowLayer> DepthwiseRows(const Graph& graph, const Node& node);
RowLayer PoolRows();

// windowed_conv.cc. A planar input is channels-first and dense.
bool SuitsWindowedConv(const op::Conv& op);
absl::StatusOr<RowLayer> WindowedRows(const Graph& graph, const Node& node,
                                      bool planar);
// The transposition before a convolution that it can do without, or null.
const Node* PlanarSource(const FusionSite& site, const Node& conv);

// row_chain_launch.cc. Runs `stages` on the first input. `residual` is the
// operand that the last of them adds. Every buffer may have a pitch.
Launch RowChainLaunch(std::span<const RowStagePtr> stages, int64_t maps,
                      std::optional<int> residual);

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_CONV_ROW_STAGE_H_
