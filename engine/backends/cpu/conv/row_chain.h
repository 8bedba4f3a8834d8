// Stages that run together on one piece of a map. Each makes rows as the next
// asks for them, into a ring that holds only what one group of the next one's
// rows reads. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_CONV_ROW_CHAIN_H_
#define ENGINE_BACKENDS_CPU_CONV_ROW_CHAIN_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/backends/cpu/conv/row_stage.h"

namespace inferry::cpu {

class RowChain {
 public:
  // Some rows and channels of one map of the output.
  struct Piece {
    int64_t map;
    Range rows;
    Range channels;
  };

  // Each holds every map, a pixel to a row. `residual` may be null.
  struct Operands {
    simd::ConstMatrix input;
    simd::ConstMatrix residual;
    simd::Matrix output;
  };

  // `stages` is not empty.
  explicit RowChain(std::span<const RowStagePtr> stages);

  const RowStage& last() const { return *links_.back().stage; }
  // Whether neighbouring bands of rows repeat some work.
  bool overlaps() const { return overlaps_; }
  // Into how many parts the channels can be cut. Parts repeat no work.
  int64_t most_channel_parts() const { return most_channel_parts_; }

  Range ChannelsOf(int64_t parts, int64_t index) const;
  // About the time for a band of so many rows, in multiplications.
  int64_t CostOf(int64_t rows) const;

  // Call it in a task. The bits do not depend on how a map is cut into pieces.
  absl::Status Run(const Piece& piece, const Operands& operands) const;

 private:
  class Band;

  struct Link {
    RowStagePtr stage;
    int64_t group_rows = 0;  // The most that it makes at once.
    int64_t row_cost = 0;
    // Its ring, which the last stage lacks.
    uint32_t slots = 0;
    size_t ring_at = 0;
  };

  std::vector<Link> links_;
  size_t ring_bytes_ = 0;
  size_t scratch_bytes_ = 0;
  bool overlaps_ = false;
  int64_t channel_grain_ = 1;
  int64_t most_channel_parts_ = 1;
};

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_CONV_ROW_CHAIN_H_
