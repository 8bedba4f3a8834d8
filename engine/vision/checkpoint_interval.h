// Spaces the checkpoints of a loop over pixels or boxes.

#ifndef ENGINE_VISION_CHECKPOINT_INTERVAL_H_
#define ENGINE_VISION_CHECKPOINT_INTERVAL_H_

#include <cstdint>

#include "absl/status/status.h"
#include "engine/base/checkpoint.h"

namespace inferry {

// Thread-compatible.
class CheckpointInterval {
 public:
  // Decoding so many pixels takes about a millisecond. Other loops take less.
  static constexpr int64_t kItems = 1 << 17;

  // Counts `items` more, and calls Checkpoint() once kItems have added up.
  absl::Status Advance(int64_t items) {
    count_ += items;
    if (count_ < kItems) return absl::OkStatus();
    count_ = 0;
    return Checkpoint();
  }

 private:
  int64_t count_ = 0;
};

}  // namespace inferry

#endif  // ENGINE_VISION_CHECKPOINT_INTERVAL_H_
