#include "server/metrics/statistics.h"

#include <algorithm>
#include <chrono>

namespace inferry {
namespace {

void Add(Statistics::Total& total, Clock::duration time) {
  ++total.count;
  total.nanoseconds += std::chrono::nanoseconds(time).count();
}

uint64_t& FailuresOf(Statistics& totals, absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kResourceExhausted:
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDeadlineExceeded:
      return totals.rejected;
    case absl::StatusCode::kCancelled:
      return totals.cancelled;
    case absl::StatusCode::kInternal:
    case absl::StatusCode::kDataLoss:
      return totals.backend;
    default:
      return totals.other;
  }
}

}  // namespace

void StatisticsRecorder::AddRequest(absl::StatusCode code, Clock::duration time,
                                    const JobTimes& times) {
  const auto now = std::chrono::floor<std::chrono::milliseconds>(
      std::chrono::system_clock::now().time_since_epoch());
  const std::lock_guard lock(mutex_);
  totals_.last_inference_ms = now.count();
  if (code != absl::StatusCode::kOk) {
    Add(totals_.fail, time);
    ++FailuresOf(totals_, code);
    return;
  }
  Add(totals_.success, time);
  ++totals_
        .success_times[std::ranges::lower_bound(kTimeBuckets, Seconds(time)) -
                       kTimeBuckets.begin()];
  Add(totals_.queue, times.queue);
  Add(totals_.compute_input, times.input);
  Add(totals_.compute_infer, times.run);
  Add(totals_.compute_output, times.output);
}

void StatisticsRecorder::AddBatch(int64_t rows) {
  const std::lock_guard lock(mutex_);
  totals_.inference_count += rows;
  ++totals_.execution_count;
}

void StatisticsRecorder::AddBatchTimes(int64_t rows, const JobTimes& times) {
  const std::lock_guard lock(mutex_);
  Statistics::BatchTotals& totals = totals_.batches[rows];
  Add(totals.compute_input, times.input);
  Add(totals.compute_infer, times.run);
  Add(totals.compute_output, times.output);
}

void StatisticsRecorder::SetPending(int64_t requests) {
  const std::lock_guard lock(mutex_);
  totals_.pending = requests;
}

Statistics StatisticsRecorder::Read() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

}  // namespace inferry
