// What one loaded version of a model has done, in the terms of Triton's
// statistics and metrics.

#ifndef SERVER_METRICS_STATISTICS_H_
#define SERVER_METRICS_STATISTICS_H_

#include <array>
#include <cstdint>
#include <map>
#include <mutex>

#include "absl/status/status.h"
#include "server/base/clock.h"
#include "server/base/ticket.h"

namespace inferry {

// The upper bounds of every histogram of times, in seconds.
inline constexpr std::array kTimeBuckets = {
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
    0.1,    0.25,    0.5,    1.0,   2.5,    5.0,   10.0, 30.0};

struct Statistics {
  struct Total {
    uint64_t count = 0;
    uint64_t nanoseconds = 0;
  };

  struct BatchTotals {
    Total compute_input;
    Total compute_infer;
    Total compute_output;
  };

  uint64_t last_inference_ms = 0;  // Since the epoch.
  uint64_t inference_count = 0;    // Rows.
  uint64_t execution_count = 0;    // Batches.
  Total success;
  // The successes in each of kTimeBuckets, and past the last.
  std::array<uint64_t, kTimeBuckets.size() + 1> success_times = {};
  Total fail;
  std::map<int64_t, BatchTotals> batches;  // By their size.
  // Of requests that succeeded. Each counts the whole of its batches' time.
  Total queue;
  Total compute_input;
  Total compute_infer;
  Total compute_output;
  // The failures by their reason.
  uint64_t rejected = 0;
  uint64_t cancelled = 0;
  uint64_t backend = 0;
  uint64_t other = 0;
  int64_t pending = 0;  // Requests that wait for a batch.
};

// Thread-safe.
class StatisticsRecorder {
 public:
  void AddRequest(absl::StatusCode code, Clock::duration time,
                  const JobTimes& times);
  void AddBatch(int64_t rows);
  void AddBatchTimes(int64_t rows, const JobTimes& times);
  void SetPending(int64_t requests);

  Statistics Read() const;

 private:
  mutable std::mutex mutex_;
  Statistics totals_;
};

}  // namespace inferry

#endif  // SERVER_METRICS_STATISTICS_H_
