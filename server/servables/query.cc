#include "server/servables/query.h"

#include <cmath>

#include "engine/base/status.h"

namespace inferry {

absl::Status CheckTopK(int top_k) {
  if (top_k < 0) return Invalid("`top_k` must be 0 or more, not ", top_k);
  return absl::OkStatus();
}

absl::Status CheckOptions(const DetectOptions& options) {
  const float min_score = options.min_score.value_or(0);
  if (std::isnan(min_score) || min_score < 0 || min_score > 1)
    return Invalid("`min_score` must be from 0 to 1, not ", min_score);
  return CheckTopK(options.top_k);
}

size_t BytesOf(std::span<const Detection> detections) {
  size_t bytes = detections.size_bytes();
  for (const Detection& found : detections) {
    bytes += std::span(found.keypoints).size_bytes() +
             std::span(found.classes).size_bytes() +
             std::span(found.embedding).size_bytes() +
             BytesOf(found.detections);
    if (found.mask) bytes += std::span(found.mask->counts).size_bytes();
  }
  return bytes;
}

}  // namespace inferry
