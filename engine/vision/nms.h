// Choosing among a detector's candidates. Thread-safe.

#ifndef ENGINE_VISION_NMS_H_
#define ENGINE_VISION_NMS_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/base/box.h"

namespace inferry {

// Suppression compares candidates with the boxes kept so far. Bounding both
// bounds its time, however low a request sets its threshold.
inline constexpr size_t kMaxNmsCandidates = 30000;
inline constexpr size_t kMaxNmsResults = 3000;

struct Candidate {
  Box box;
  float score = 0;  // Not NaN.
  int class_id = 0;
  // Its place among the network's boxes, where a head finds what else it has.
  int row = 0;
};

// The best `count`, best first; ties keep their order.
std::vector<Candidate> Best(const std::vector<Candidate>& all, size_t count);

// The same, where a `top_k` of 0 keeps all. With `max_iou`, drops each box that
// overlaps a better one of its class by more. Fails only at a Checkpoint().
absl::StatusOr<std::vector<Candidate>> SelectBest(
    const std::vector<Candidate>& candidates, size_t top_k,
    std::optional<float> max_iou);

}  // namespace inferry

#endif  // ENGINE_VISION_NMS_H_
