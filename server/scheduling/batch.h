// Running rows of several jobs as one batch.

#ifndef SERVER_SCHEDULING_BATCH_H_
#define SERVER_SCHEDULING_BATCH_H_

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/base/clock.h"
#include "server/scheduling/job.h"

namespace inferry {

// The threads that do all the work. Thread-safe.
class Workers {
 public:
  virtual ~Workers() = default;

  virtual int size() const = 0;
  // The most of them that one run takes.
  virtual int widest_team() const = 0;
  // Runs `work` later, on one of them.
  virtual void Schedule(std::function<void()> work) = 0;
  virtual void ParallelFor(int64_t count,
                           absl::FunctionRef<void(int64_t)> body) = 0;
};

// One run of a network, on all or part of a batch.
struct BatchRun {
  std::span<const Tensor> inputs;
  RowKind kind = RowKind::kTensors;
  int64_t rows = 0;     // Those that belong to requests.
  int width = 0;        // The most threads to use, or 0 for all that are idle.
  float min_score = 0;  // The least of its jobs'.
};

class BatchRunner {
 public:
  virtual ~BatchRunner() = default;

  virtual absl::StatusOr<std::vector<Tensor>> Run(const BatchRun& run) = 0;
};

// What a model's batches run on. Thread-safe.
class BatchTarget : public BatchRunner {
 public:
  // For the metrics. Called under the scheduler's lock.
  virtual void OnQueueDepth(int64_t requests) = 0;
  virtual void OnWaitEnded(Clock::duration waited) = 0;
  // The same, without that lock, for a batch that has answered a request.
  virtual void OnBatchEnded(int64_t /*rows*/, const JobTimes& /*times*/) {}
};

// One job's part of a batch.
struct Slice {
  const Job* job = nullptr;
  RowRange rows;
  absl::Status status;
};

// Gathers the inputs, runs them, gives each job's sink its outputs, and sets
// each slice's status. The slices' groups have `key`. A slice fails only for
// a fault of its own: if the run fails, it is repeated in smaller parts.
void RunBatch(std::span<Slice> slices, const BatchKey& key, BatchRunner& runner,
              int width, Workers& workers);

// The most rows of this size that go in one batch.
int64_t RowsPerBatch(size_t row_bytes);

// How many of `rows` like those of `group` a device takes. Each size needs a
// plan, which on a device is slow to make, so they are few.
int64_t DeviceBatchSize(int64_t rows, const RowGroup& group);

}  // namespace inferry

#endif  // SERVER_SCHEDULING_BATCH_H_
