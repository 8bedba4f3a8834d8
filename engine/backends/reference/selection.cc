#include <algorithm>
#include <span>
#include <unordered_map>

#include "engine/backends/reference/kept_boxes.h"
#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/values.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"

namespace inferry::reference {
namespace {

struct Thresholds {
  int64_t most;
  float overlap;
  float score;
};

absl::StatusOr<std::vector<int64_t>> KeepBest(const float* boxes,
                                              std::span<const float> scores,
                                              const Thresholds& thresholds,
                                              Pacer& pacer) {
  const auto is_worse = [&](int64_t a, int64_t b) {
    return scores[a] != scores[b] ? scores[a] < scores[b] : a > b;
  };
  // A heap, since often only the first few are needed.
  std::vector<int64_t> candidates;
  RETURN_IF_ERROR(
      pacer.ForEach(std::ssize(scores), kElementWork, [&](int64_t i) {
        if (scores[i] > thresholds.score) {
          candidates.push_back(i);
          std::push_heap(candidates.begin(), candidates.end(), is_worse);
        }
      }));
  std::vector<int64_t> kept;
  KeptBoxes rivals;
  for (; !candidates.empty() && std::ssize(kept) < thresholds.most;
       candidates.pop_back()) {
    std::pop_heap(candidates.begin(), candidates.end(), is_worse);
    ASSIGN_OR_RETURN(const bool is_kept,
                     rivals.KeepUnlessCovered(boxes + 4 * candidates.back(),
                                              thresholds.overlap, pacer));
    if (is_kept) kept.push_back(candidates.back());
  }
  return kept;
}

}  // namespace

absl::StatusOr<Tensor> FindNonZero(const Tensor& x) {
  ASSIGN_OR_RETURN(const std::vector<double> values, Load<double>(x));
  std::vector<int64_t> found;
  Pacer pacer;
  RETURN_IF_ERROR(pacer.ForEach(std::ssize(values), kMoveWork, [&](int64_t i) {
    if (values[i] != 0) found.push_back(i);
  }));
  const Shape strides = StridesOf(x.shape());
  ASSIGN_OR_RETURN(
      Tensor result,
      Tensor::Uninitialized(DType::kI64, {x.rank(), std::ssize(found)}));
  int64_t* coordinate = result.mutable_values<int64_t>().data();
  for (int axis = 0; axis < x.rank(); ++axis) {
    RETURN_IF_ERROR(
        pacer.ForEach(std::ssize(found), kElementWork, [&](int64_t i) {
          *coordinate++ = found[i] / strides[axis] % x.shape()[axis];
        }));
  }
  return result;
}

absl::StatusOr<Tensor> SuppressOverlaps(In in) {
  ASSIGN_OR_RETURN(const std::vector<float> boxes, Load<float>(in[0]));
  ASSIGN_OR_RETURN(const std::vector<float> scores, Load<float>(in[1]));
  const Thresholds thresholds = {ToVector<int64_t>(in[2])[0],
                                 ToVector<float>(in[3])[0],
                                 ToVector<float>(in[4])[0]};
  const int64_t classes = in[1].shape()[1];
  const int64_t count = in[1].shape()[2];
  std::vector<int64_t> rows;
  Pacer pacer;
  for (int64_t line = 0; line * count < std::ssize(scores); ++line) {
    const int64_t picture = line / classes;
    ASSIGN_OR_RETURN(const std::vector<int64_t> kept,
                     KeepBest(&boxes[picture * count * 4],
                              std::span(scores).subspan(line * count, count),
                              thresholds, pacer));
    for (const int64_t box : kept)
      rows.insert(rows.end(), {picture, line % classes, box});
  }
  return SaveAs(DType::kI64, {std::ssize(rows) / 3, 3}, rows);
}

absl::Status Run(const op::Survivors& op, In in, Out out) {
  ASSIGN_OR_RETURN(const std::vector<float> boxes, Load<float>(in[0]));
  const std::span<const int64_t> groups = in[1].values<int64_t>();
  const std::span<uint8_t> survives = out[0].mutable_values<uint8_t>();
  std::ranges::fill(survives, 0);
  const int64_t count = in[1].shape()[1];
  Pacer pacer;
  for (int64_t first = 0; first < std::ssize(groups); first += count) {
    std::unordered_map<int64_t, KeptBoxes> kept;
    int64_t total = 0;
    for (int64_t i = first; i < first + count && total < op.most; ++i) {
      const float* box = &boxes[4 * i];
      RETURN_IF_ERROR(pacer.Spend(kMoveWork));
      if (groups[i] < 0) continue;
      // A box that is inside out overlaps nothing.
      if (box[0] <= box[2] && box[1] <= box[3]) {
        ASSIGN_OR_RETURN(const bool is_kept, kept[groups[i]].KeepUnlessCovered(
                                                 box, op.overlap, pacer));
        if (!is_kept) continue;
      }
      survives[i] = 1;
      ++total;
    }
  }
  return absl::OkStatus();
}

}  // namespace inferry::reference
