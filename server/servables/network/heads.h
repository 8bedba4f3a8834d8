// From a network's outputs to a request's results. A head runs on the pool, as
// each batch ends. Thread-safe.

#ifndef SERVER_SERVABLES_NETWORK_HEADS_H_
#define SERVER_SERVABLES_NETWORK_HEADS_H_

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "server/scheduling/job.h"
#include "server/servables/network/preprocessors.h"
#include "server/servables/query.h"

namespace inferry {

// A head at work on one request.
class OutputReader {
 public:
  virtual ~OutputReader() = default;

  // As a RowSink.
  virtual absl::Status Read(RowRange rows, std::span<const Tensor> outputs,
                            int64_t at) = 0;
  // Once, after every row has been read.
  virtual absl::StatusOr<Results> Collect() = 0;
};

// FailedPrecondition, saying why, unless the model has a head for `task`.
absl::Status CheckHasHead(const LoadedNetwork& model, Task task);

// InvalidArgument for options that are out of range.
absl::StatusOr<std::unique_ptr<OutputReader>> StartHead(const NetworkCall& call,
                                                        const Query& query,
                                                        RowLayout layout);

}  // namespace inferry

#endif  // SERVER_SERVABLES_NETWORK_HEADS_H_
