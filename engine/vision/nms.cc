#include "engine/vision/nms.h"

#include <algorithm>
#include <unordered_map>

#include "engine/base/pacer.h"
#include "engine/base/probabilities.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

bool OverlapsBy(const Box& a, const Box& b, float max_iou) {
  const std::optional<Overlap> overlap = OverlapOf(a, b);
  return overlap && overlap->both > max_iou * overlap->either;
}

absl::StatusOr<std::vector<Candidate>> Suppress(
    const std::vector<Candidate>& sorted, size_t limit, float max_iou) {
  std::vector<Candidate> kept;
  std::unordered_map<int, std::vector<Box>> kept_by_class;
  Pacer pacer;
  for (const Candidate& candidate : sorted) {
    std::vector<Box>& rivals = kept_by_class[candidate.class_id];
    RETURN_IF_ERROR(pacer.Spend(std::ssize(rivals)));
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

}  // namespace

std::vector<Candidate> Best(const std::vector<Candidate>& all, size_t count) {
  std::vector<Candidate> best;
  for (const size_t i :
       RankBest(all.size(), count, [&](size_t i) { return all[i].score; })) {
    best.push_back(all[i]);
  }
  return best;
}

absl::StatusOr<std::vector<Candidate>> SelectBest(
    const std::vector<Candidate>& candidates, size_t top_k,
    std::optional<float> max_iou) {
  if (top_k == 0) top_k = candidates.size();
  if (!max_iou) return Best(candidates, top_k);
  return Suppress(Best(candidates, kMaxNmsCandidates),
                  std::min(top_k, kMaxNmsResults), *max_iou);
}

}  // namespace inferry
