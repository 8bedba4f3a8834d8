// An object's mask as a weighted sum of prototype maps, as in YOLACT and
// Ultralytics. Only what lies in its box is computed. Thread-safe.

#ifndef ENGINE_VISION_INSTANCE_MASK_H_
#define ENGINE_VISION_INSTANCE_MASK_H_

#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "engine/vision/head_run.h"

namespace inferry {

absl::StatusOr<Tensor> ReadPrototypes(const HeadRun& run);

// The pixels of `box`, which lies in the picture, where the sum is above 0.
// Nothing if there are none.
absl::StatusOr<std::optional<Mask>> MaskInBox(const HeadRun& run,
                                              const Tensor& prototypes,
                                              std::span<const float> weights,
                                              const Box& box);

}  // namespace inferry

#endif  // ENGINE_VISION_INSTANCE_MASK_H_
