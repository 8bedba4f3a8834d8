// Where one request's time went. Plain values; the functions are thread-safe.

#ifndef SERVER_BASE_TIMELINE_H_
#define SERVER_BASE_TIMELINE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/base/clock.h"

namespace inferry {

enum class RequestStage : uint8_t {
  kRead,
  kQueue,
  kLoad,
  kDecode,
  kCompute,
  kReply
};
inline constexpr std::array kStageNames = {"read",   "queue",   "load",
                                           "decode", "compute", "reply"};
inline const char* NameOf(RequestStage stage) {
  return kStageNames[static_cast<int>(stage)];
}

struct BatchStamp {
  uint64_t id = 0;  // Counts the server's batches, from 1.
  int64_t size = 0;
};

struct StageSpan {
  Clock::duration length() const { return end - start; }

  RequestStage stage = RequestStage::kQueue;
  Clock::time_point start;
  Clock::time_point end;
  BatchStamp batch;  // Of a computation.
};

struct Timeline {
  static constexpr size_t kMostSteps = 256;

  // Only the first call counts.
  void MarkRead() {
    if (!read) read = Clock::now();
  }
  // Past kMostSteps, at any depth, only the step's sums are kept.
  void AddStep(Timeline step);

  Clock::time_point start;
  std::optional<Clock::time_point> read;  // Unset if it was refused unread.
  Clock::time_point answered;
  // Loading, decoding and computing. They may overlap.
  std::vector<StageSpan> spans;

  // Null unless the request was for an inference.
  const char* task = nullptr;
  std::string model;  // These two are empty unless the repository has them.
  std::string version;
  absl::StatusCode code = absl::StatusCode::kOk;

  std::vector<Timeline> steps;  // What it asked of other models.
  size_t nested_steps = 0;
  size_t steps_left_out = 0;
  Clock::duration decode_left_out = {};
  Clock::duration compute_left_out = {};
};

// Adds a span for as long as it lives.
class StageTimer {
 public:
  StageTimer(Timeline& timeline, RequestStage stage)
      : timeline_(timeline), index_(timeline.spans.size()) {
    timeline.spans.push_back({stage, Clock::now()});
  }
  StageTimer(const StageTimer&) = delete;
  StageTimer& operator=(const StageTimer&) = delete;
  ~StageTimer() { timeline_.spans[index_].end = Clock::now(); }

 private:
  Timeline& timeline_;
  const size_t index_;
};

// A request's time from its start to `end`, with its steps. Each moment is in
// one stage: the latest of those under way, or else the queue.
struct StageBreakdown {
  StageBreakdown(const Timeline& timeline, Clock::time_point end);

  Clock::duration& total(RequestStage stage) {
    return totals[static_cast<int>(stage)];
  }

  std::vector<StageSpan> sequence;  // In order, with no gaps.
  std::array<Clock::duration, kStageNames.size()> totals = {};
  BatchStamp longest_batch;
  int64_t batches = 0;
};

// The value of a Server-Timing header.
std::string ServerTiming(const StageBreakdown& stages);

}  // namespace inferry

#endif  // SERVER_BASE_TIMELINE_H_
