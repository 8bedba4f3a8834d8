// A request as the scheduler sees it: rows to run, and where their outputs go.

#ifndef SERVER_SCHEDULING_JOB_H_
#define SERVER_SCHEDULING_JOB_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"
#include "server/base/clock.h"
#include "server/base/ticket.h"
#include "server/scheduling/batch_key.h"

namespace inferry {

// Rows [begin, begin + count) of a job.
struct RowRange {
  int64_t begin = 0;
  int64_t count = 0;
};

// Consecutive rows of a job that have the same shapes, or the same weight.
struct RowGroup {
  int64_t load() const { return rows * weight; }

  BatchKey key;
  int64_t rows = 1;
  int64_t rows_per_batch = 1;
  // In costs and in the sizes of batches, a row counts as so many of its key.
  int64_t weight = 1;
  // Whether rows of any weights lie end to end, as packed texts do.
  bool is_packed = false;
};

// Where a job's inputs come from. Thread-safe: its rows may be in several
// batches at once.
class RowSource {
 public:
  virtual ~RowSource() = default;

  // At least one, and none without rows.
  virtual std::vector<RowGroup> Groups() const = 0;

  // The memory that it holds while it waits.
  virtual size_t ByteSize() const = 0;

  // The network's inputs for a batch of just `rows`, if they exist already.
  // Where it gives none, or the batch is shared, the next two are used.
  // Texts lend each row by itself, and need neither.
  virtual std::optional<std::vector<Tensor>> Borrow(RowRange rows) const = 0;

  // Inputs for a batch of `count` rows that are shaped like `row`.
  virtual absl::StatusOr<std::vector<Tensor>> Allocate(
      int64_t /*row*/, int64_t /*count*/) const {
    return absl::InternalError("these rows can only be borrowed");
  }

  // Writes `row` to row `at` of `batch`. After a failure the batch can still
  // run.
  virtual absl::Status Fill(int64_t /*row*/, int64_t /*at*/,
                            std::span<Tensor> /*batch*/) const {
    return absl::InternalError("these rows can only be borrowed");
  }

  // The axis that counts the rows of this input, as in BatchAxes.
  virtual int RowAxisOf(size_t /*input*/) const { return 0; }
};

// Takes the answers for `rows`, which start at row `at` of `outputs`. It may be
// called for different rows at once, and in any order.
using RowSink = std::function<absl::Status(
    RowRange rows, std::span<const Tensor> outputs, int64_t at)>;

struct Job {
  std::unique_ptr<const RowSource> source;
  RowSink sink;
  Caller caller;
  // Called exactly once, after the last use of the others: with OK if the sink
  // has taken every row, or else with the first error.
  std::function<void(const absl::Status&)> finish;
  // Those that are set are filled in before `finish`.
  JobTimes* times = nullptr;
  Timeline* timeline = nullptr;
  // If above 0, its sink reads no detector's box that scores less.
  float min_score = 0;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_JOB_H_
