// Non-maximum suppression, a task for each class of each picture.

#include <algorithm>
#include <bit>
#include <vector>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/range.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/backends/reference/kept_boxes.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"

namespace inferry::cpu {
namespace {

struct Thresholds {
  int64_t most;
  float overlap;
  float score;
};

// A score and a box's number in one integer, which is larger for the box that
// goes first.
uint64_t RankOf(float score, uint32_t box) {
  const auto bits = std::bit_cast<uint32_t>(score == 0 ? 0.0F : score);
  const uint32_t ordered = score < 0 ? ~bits : bits | 1U << 31;
  return uint64_t{ordered} << 32 | ~box;
}

absl::Status KeepBest(const float* boxes, std::span<const float> scores,
                      const Thresholds& thresholds,
                      std::vector<uint32_t>& kept) {
  // A heap, since often only the first few are needed.
  constexpr int64_t kRankWork = 16;
  ASSIGN_OR_RETURN(std::byte* const scratch,
                   ThreadScratch(scores.size() * sizeof(uint64_t)));
  auto* const ranks = reinterpret_cast<uint64_t*>(scratch);
  int64_t count = 0;
  Pacer pacer;
  RETURN_IF_ERROR(pacer.ForEach(std::ssize(scores), kRankWork, [&](int64_t i) {
    if (!(scores[i] > thresholds.score)) return;
    ranks[count++] = RankOf(scores[i], static_cast<uint32_t>(i));
    std::push_heap(ranks, ranks + count);
  }));
  reference::KeptBoxes rivals;
  for (; count > 0 && std::ssize(kept) < thresholds.most; --count) {
    const uint32_t box = ~static_cast<uint32_t>(ranks[0]);
    std::pop_heap(ranks, ranks + count);
    ASSIGN_OR_RETURN(const bool is_kept,
                     rivals.KeepUnlessCovered(boxes + 4 * int64_t{box},
                                              thresholds.overlap, pacer));
    if (is_kept) kept.push_back(box);
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> SuppressOverlaps(std::span<const Tensor> in,
                                        Team& team) {
  const Thresholds thresholds = {ToVector<int64_t>(in[2])[0],
                                 ToVector<float>(in[3])[0],
                                 ToVector<float>(in[4])[0]};
  const int64_t classes = in[1].shape()[1];
  const int64_t count = in[1].shape()[2];
  const int64_t lines = count == 0 ? 0 : in[1].size() / count;
  // Short lines share a task, and so one list.
  const int64_t tasks = CeilDiv(lines, CeilDiv(kGrain, 1 + count));
  std::vector<std::vector<int64_t>> rows(tasks);
  RETURN_IF_ERROR(RunTasks({{}, {}, team}, tasks, [&](int64_t task) {
    const Range range = PartOf(lines, tasks, task);
    std::vector<uint32_t> kept;
    for (int64_t line = range.begin; line < range.end; ++line, kept.clear()) {
      const int64_t picture = line / classes;
      RETURN_IF_ERROR(
          KeepBest(in[0].values<float>().data() + picture * count * 4,
                   in[1].values<float>().subspan(line * count, count),
                   thresholds, kept));
      for (const int64_t box : kept)
        rows[task].insert(rows[task].end(), {picture, line % classes, box});
    }
    return absl::OkStatus();
  }));
  int64_t total = 0;
  for (const auto& part : rows) total += std::ssize(part);
  ASSIGN_OR_RETURN(Tensor result,
                   Tensor::Uninitialized(DType::kI64, {total / 3, 3}));
  int64_t* to = result.mutable_values<int64_t>().data();
  for (const auto& part : rows) to = std::ranges::copy(part, to).out;
  return result;
}

}  // namespace

Prepared PrepareNonMaxSuppression(const Graph& graph, const Node& node) {
  if (graph.type(node.inputs[0]).dtype != DType::kF32 ||
      graph.type(node.inputs[1]).dtype != DType::kF32) {
    return std::nullopt;
  }
  return Kernel{.select = SuppressOverlaps};
}

}  // namespace inferry::cpu
