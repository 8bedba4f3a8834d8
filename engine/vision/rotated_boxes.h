// Boxes at an angle, and choosing among them. Thread-safe.

#ifndef ENGINE_VISION_ROTATED_BOXES_H_
#define ENGINE_VISION_ROTATED_BOXES_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/vision/geometry.h"

namespace inferry {

struct RotatedBox {
  Box upright;
  float angle = 0;  // Clockwise about its centre, in radians.
  int class_id = 0;
};

// In Ultralytics' order.
Quadrilateral CornersOf(const RotatedBox& box);

// The places of the first `top_k`, or with 0 of all, of `sorted`, which is best
// first. With `max_iou`, drops each whose ProbIoU with any better one of its
// class is higher, even a dropped one, as Ultralytics does. Fails only at a
// Checkpoint().
absl::StatusOr<std::vector<size_t>> SelectRotated(
    std::span<const RotatedBox> sorted, size_t top_k,
    std::optional<float> max_iou);

}  // namespace inferry

#endif  // ENGINE_VISION_ROTATED_BOXES_H_
