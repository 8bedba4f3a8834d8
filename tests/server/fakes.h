// A scheduler's surroundings, which tests step by hand.

#ifndef TESTS_SERVER_FAKES_H_
#define TESTS_SERVER_FAKES_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "engine/base/checkpoint.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"
#include "server/scheduling/batch.h"
#include "server/scheduling/scheduler.h"
#include "server/scheduling/tensor_source.h"

namespace inferry {

using Values = std::vector<int64_t>;

class FakeWorkers : public Workers {
 public:
  explicit FakeWorkers(int size) : size_(size) {}

  int size() const override { return size_; }
  int widest_team() const override { return size_; }
  void Schedule(std::function<void()> work) override {
    scheduled_.push_back(std::move(work));
  }
  void ParallelFor(int64_t count,
                   absl::FunctionRef<void(int64_t)> body) override {
    for (int64_t i = 0; i < count; ++i) body(i);
  }

  size_t scheduled() const { return scheduled_.size(); }

  void Step() {
    const std::function<void()> work = std::move(scheduled_.front());
    scheduled_.pop_front();
    work();
  }

  void StepUntilIdle() {
    while (!scheduled_.empty()) Step();
  }

 private:
  int size_;
  std::deque<std::function<void()>> scheduled_;
};

// Multiplies by ten, and refuses a batch that holds a negative value.
class FakeEngine : public BatchTarget {
 public:
  absl::StatusOr<std::vector<Tensor>> Run(const BatchRun& run) override {
    const auto& [inputs, kind, rows, width, min_score] = run;
    Values values = ToVector<int64_t>(inputs[0]);
    {
      const std::lock_guard lock(mutex_);
      batches.push_back(values);
      widths.push_back(width);
      last_input = inputs[0].bytes();
    }
    if (during_run) during_run();
    RETURN_IF_ERROR(Checkpoint());
    if (rows > max_rows) return absl::ResourceExhaustedError("too large");
    for (int64_t& value : values) {
      if (value < 0) return Invalid("negative: ", value);
      value *= 10;
    }
    ASSIGN_OR_RETURN(Tensor output,
                     MakeTensor(DType::kI64, inputs[0].shape(), values));
    return std::vector{output};
  }

  void OnQueueDepth(int64_t requests) override { depth = requests; }
  void OnWaitEnded(Clock::duration waited) override { waits.push_back(waited); }

  int64_t max_rows = INT64_MAX;
  std::function<void()> during_run;

  std::vector<Values> batches;
  std::vector<int> widths;
  const std::byte* last_input = nullptr;
  int64_t depth = 0;
  std::vector<Clock::duration> waits;

 private:
  std::mutex mutex_;
};

// On the host alone. `row_time` is for a row of one value.
inline ModelQueue& AddQueue(Scheduler& scheduler, FakeEngine& engine,
                            Clock::duration row_time = {}) {
  return scheduler.AddQueue({{scheduler.host(), engine, {row_time}}});
}

// What a job came to.
struct Outcome {
  Values values;
  std::vector<absl::Status> finishes;
};

// `values` as rows of `width`.
inline Tensor RowsOf(const Values& values, int64_t width = 1) {
  return *MakeTensor(DType::kI64, {std::ssize(values) / width, width}, values);
}

// A job that writes to `outcome`, which has room for its values.
inline Job JobFor(std::unique_ptr<RowSource> source, Outcome& outcome) {
  auto sink = [&outcome](RowRange rows, std::span<const Tensor> outputs,
                         int64_t at) {
    const Values values = ToVector<int64_t>(outputs[0].Rows(at, rows.count));
    std::ranges::copy(
        values, outcome.values.begin() + rows.begin * outputs[0].shape()[1]);
    return absl::OkStatus();
  };
  return {.source = std::move(source),
          .sink = sink,
          .finish = [&outcome](const absl::Status& status) {
            outcome.finishes.push_back(status);
          }};
}

}  // namespace inferry

#endif  // TESTS_SERVER_FAKES_H_
