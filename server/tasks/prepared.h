// Each task's way from a request to a job. These check the request against the
// model, and take its data. Thread-safe.

#ifndef SERVER_TASKS_PREPARED_H_
#define SERVER_TASKS_PREPARED_H_

#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "server/batching/job.h"
#include "server/repository/served_model.h"
#include "server/tasks/tasks.h"

namespace inferry {

template <typename Result>
struct Prepared {
  std::unique_ptr<const RowSource> source;
  RowSink sink;
  // Called once, after the sink has taken every row.
  std::function<absl::StatusOr<std::vector<Result>>()> collect;
};

absl::StatusOr<Prepared<NamedTensor>> PreparePredict(const ServedModel& model,
                                                     Request& request);

absl::StatusOr<Prepared<Classes>> PrepareClassify(const ServedModel& model,
                                                  Request& request, int top_k);

absl::StatusOr<Prepared<Detections>> PrepareDetect(
    const ServedModel& model, Request& request, const DetectOptions& options);

}  // namespace inferry

#endif  // SERVER_TASKS_PREPARED_H_
