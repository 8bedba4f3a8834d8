// 8-bit filters as the steps that simd::MultiplyLevels takes.
//
// Any weights give exact sums. A quad of weights that would saturate, or that
// leaves s8 once its zero point is taken off, is spread over several steps.
// Steps that are small enough together are chained, and those of zeros dropped,
// which is also how groups share a panel.

#ifndef ENGINE_BACKENDS_CPU_INT8_PACKED_LEVELS_H_
#define ENGINE_BACKENDS_CPU_INT8_PACKED_LEVELS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/backends/cpu/int8/filters.h"
#include "engine/backends/cpu/range.h"
#include "engine/backends/cpu/simd/levels.h"
#include "engine/weights/packed_block.h"

namespace inferry::cpu {

// A window's levels lie in runs of neighbours, each padded to whole quads.
struct Runs {
  int64_t quads_in_each() const { return CeilDiv(length, simd::kQuad); }

  int64_t count;
  int64_t length;  // The channels of one tap, or of several.
};

// Immutable and thread-safe.
class PackedLevels {
 public:
  struct Panel {
    Range columns;
    simd::LevelPanel steps;
    std::span<const int8_t> weights;
  };

  // Runs of several taps need filters of one group.
  static absl::StatusOr<PackedLevels> Of(Filters& filters, const Runs& runs,
                                         const simd::LevelProducts& products);

  const std::vector<Panel>& panels() const { return panels_; }
  size_t bytes() const { return bytes_; }
  // Vectors of multiplications for one row, with those of zeros.
  int64_t work() const { return work_; }
  // For reports: how most of them are done.
  const char* method() const { return method_; }

 private:
  std::shared_ptr<const PackedBlock> block_;
  std::vector<Panel> panels_;
  size_t bytes_ = 0;
  int64_t work_ = 0;
  const char* method_ = "";
};

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_INT8_PACKED_LEVELS_H_
