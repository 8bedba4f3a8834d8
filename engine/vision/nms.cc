#include "engine/vision/nms.h"

#include <algorithm>
#include <unordered_map>

#include "engine/vision/probabilities.h"

namespace inferry {
namespace {

float Area(const Box& box) {
  return (box.x_max - box.x_min) * (box.y_max - box.y_min);
}

bool OverlapsBy(const Box& a, const Box& b, float max_iou) {
  const float width = std::min(a.x_max, b.x_max) - std::max(a.x_min, b.x_min);
  const float height = std::min(a.y_max, b.y_max) - std::max(a.y_min, b.y_min);
  if (width <= 0 || height <= 0) return false;
  const float shared = width * height;
  return shared > max_iou * (Area(a) + Area(b) - shared);
}

std::vector<Candidate> Suppress(const std::vector<Candidate>& sorted,
                                size_t limit, float max_iou) {
  std::vector<Candidate> kept;
  std::unordered_map<int, std::vector<Box>> kept_by_class;
  for (const Candidate& candidate : sorted) {
    std::vector<Box>& rivals = kept_by_class[candidate.class_id];
    if (std::ranges::any_of(rivals, [&](const Box& rival) {
          return OverlapsBy(rival, candidate.box, max_iou);
        })) {
      continue;
    }
    rivals.push_back(candidate.box);
    kept.push_back(candidate);
    if (kept.size() == limit) break;
  }
  return kept;
}

std::vector<Candidate> Best(const std::vector<Candidate>& all, size_t count) {
  std::vector<Candidate> best;
  for (const size_t i :
       RankBest(all.size(), count, [&](size_t i) { return all[i].score; })) {
    best.push_back(all[i]);
  }
  return best;
}

}  // namespace

std::vector<Candidate> SelectBest(const std::vector<Candidate>& candidates,
                                  size_t top_k, std::optional<float> max_iou) {
  if (top_k == 0) top_k = candidates.size();
  if (!max_iou) return Best(candidates, top_k);
  return Suppress(Best(candidates, kMaxNmsCandidates),
                  std::min(top_k, kMaxNmsResults), *max_iou);
}

}  // namespace inferry
