#include "server/base/timeline.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"

namespace inferry {
namespace {

constexpr size_t kUsualEdges = 12;

struct StageEdge {
  Clock::time_point time;
  RequestStage stage;
  int change;
};

void ForEachTimeline(const Timeline& timeline,
                     absl::FunctionRef<void(const Timeline&)> visit) {
  visit(timeline);
  for (const Timeline& step : timeline.steps) ForEachTimeline(step, visit);
}

}  // namespace

void Timeline::AddStep(Timeline step) {
  if (nested_steps + step.nested_steps < kMostSteps) {
    nested_steps += step.nested_steps + 1;
    return steps.push_back(std::move(step));
  }
  ForEachTimeline(step, [this](const Timeline& each) {
    steps_left_out += each.steps_left_out + 1;
  });
  StageBreakdown stages(step, step.answered);
  decode_left_out += stages.total(RequestStage::kDecode);
  compute_left_out += stages.total(RequestStage::kCompute);
}

StageBreakdown::StageBreakdown(const Timeline& timeline,
                               Clock::time_point end) {
  absl::InlinedVector<StageEdge, kUsualEdges> edges;
  const auto add = [&](const StageSpan& span) {
    for (const auto& [time, change] :
         {std::pair(span.start, 1), std::pair(span.end, -1)})
      edges.push_back(
          {std::clamp(time, timeline.start, end), span.stage, change});
  };
  const Clock::time_point read = timeline.read.value_or(timeline.answered);
  add({RequestStage::kRead, timeline.start, read});
  add({RequestStage::kQueue, read, timeline.answered});
  add({RequestStage::kReply, timeline.answered, end});
  Clock::duration longest = Clock::duration::min();
  Clock::duration decode_left_out = {};
  Clock::duration compute_left_out = {};
  ForEachTimeline(timeline, [&](const Timeline& each) {
    decode_left_out += each.decode_left_out;
    compute_left_out += each.compute_left_out;
    for (const StageSpan& span : each.spans) {
      add(span);
      if (span.batch.id == 0) continue;
      ++batches;
      if (span.length() > longest) longest_batch = span.batch;
      longest = std::max(longest, span.length());
    }
  });

  std::ranges::sort(edges, {}, &StageEdge::time);
  std::array<int, kStageNames.size()> open = {};
  sequence.reserve(kStageNames.size());
  for (size_t i = 0; i + 1 < edges.size(); ++i) {
    open[static_cast<int>(edges[i].stage)] += edges[i].change;
    const Clock::time_point until = edges[i + 1].time;
    if (until == edges[i].time) continue;
    size_t latest = open.size() - 1;
    while (latest > 0 && open[latest] <= 0) --latest;
    const auto stage = static_cast<RequestStage>(latest);
    if (sequence.empty() || sequence.back().stage != stage)
      sequence.push_back({stage, edges[i].time});
    sequence.back().end = until;
    total(stage) += until - edges[i].time;
  }
  for (const auto& [stage, time] :
       {std::pair(RequestStage::kCompute, compute_left_out),
        std::pair(RequestStage::kDecode, decode_left_out)}) {
    const Clock::duration moved = std::min(time, total(RequestStage::kQueue));
    total(RequestStage::kQueue) -= moved;
    total(stage) += moved;
  }
}

std::string ServerTiming(const StageBreakdown& stages) {
  constexpr size_t kUsualBytes = 192;
  std::string text;
  text.reserve(kUsualBytes);
  for (size_t i = 0; i < kStageNames.size(); ++i) {
    const int64_t microseconds =
        std::chrono::round<std::chrono::microseconds>(stages.totals[i]).count();
    absl::StrAppend(&text, i > 0 ? ", " : "", kStageNames[i],
                    ";dur=", microseconds / 1000, ".",
                    absl::Dec(microseconds % 1000, absl::kZeroPad3));
  }
  if (stages.batches > 0) {
    absl::StrAppend(&text, ", batch;desc=", stages.longest_batch.id,
                    ", batch_size;desc=", stages.longest_batch.size);
  }
  if (stages.batches > 1)
    absl::StrAppend(&text, ", batches;desc=", stages.batches);
  return text;
}

}  // namespace inferry
