// Times the runs of one batch. Not thread-safe.

#ifndef SERVER_SCHEDULING_TIMED_RUNNER_H_
#define SERVER_SCHEDULING_TIMED_RUNNER_H_

#include <functional>
#include <optional>

#include "server/scheduling/batch.h"

namespace inferry {

class TimedRunner final : public BatchRunner {
 public:
  // The cost is in `thread_time` if that is set, and else by the clock.
  TimedRunner(BatchRunner& runner,
              const std::function<Clock::time_point()>& now,
              const std::function<Clock::duration()>* thread_time)
      : runner_(runner), now_(now), thread_time_(thread_time) {}

  absl::StatusOr<std::vector<Tensor>> Run(const BatchRun& run) override {
    const bool is_first = !first_start_.has_value();
    const Clock::time_point start = now_();
    if (is_first) first_start_ = start;
    const Clock::duration used = ThreadTime();
    absl::StatusOr<std::vector<Tensor>> outputs = runner_.Run(run);
    const Clock::duration elapsed = now_() - start;
    running_ += elapsed;
    if (is_first && outputs.ok())
      cost_ = thread_time_ != nullptr ? ThreadTime() - used : elapsed;
    is_broken_ |= absl::IsInternal(outputs.status()) ||
                  absl::IsDataLoss(outputs.status());
    return outputs;
  }

  // Zero unless the batch succeeded in one piece.
  Clock::duration cost() const { return cost_; }
  // Whether a run failed for no fault of its inputs.
  bool is_broken() const { return is_broken_; }

  // Before, during and after the runs of a batch that began at `start`.
  JobTimes TimesSince(Clock::time_point start) const {
    const Clock::time_point end = now_();
    const Clock::duration input = first_start_.value_or(end) - start;
    return {.input = input,
            .run = running_,
            .output = end - start - input - running_};
  }

 private:
  Clock::duration ThreadTime() const {
    return thread_time_ != nullptr ? (*thread_time_)()
                                   : Clock::duration::zero();
  }

  BatchRunner& runner_;
  const std::function<Clock::time_point()>& now_;
  const std::function<Clock::duration()>* const thread_time_;
  std::optional<Clock::time_point> first_start_;
  Clock::duration running_ = {};
  Clock::duration cost_ = {};
  bool is_broken_ = false;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_TIMED_RUNNER_H_
