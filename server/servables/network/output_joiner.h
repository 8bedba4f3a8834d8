// The head of Predict, which puts a request's outputs together from the batches
// that it ran in.

#ifndef SERVER_SERVABLES_NETWORK_OUTPUT_JOINER_H_
#define SERVER_SERVABLES_NETWORK_OUTPUT_JOINER_H_

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "server/servables/network/heads.h"

namespace inferry {

// Thread-safe.
class OutputJoiner final : public OutputReader {
 public:
  OutputJoiner(const NetworkCall& call, RowLayout layout)
      : call_(call),
        layout_(std::move(layout)),
        pieces_(call.signature.model_outputs.size()) {}

  absl::Status Read(RowRange rows, std::span<const Tensor> outputs,
                    int64_t at) override;
  absl::StatusOr<Results> Collect() override;

 private:
  // `status`, with the name of that output.
  absl::Status Blame(size_t output, const absl::Status& status) const;
  int RowAxisOf(size_t output) const;
  absl::StatusOr<Tensor> Cut(const Tensor& output, int axis, int64_t at,
                             int64_t count) const;

  const NetworkCall call_;
  const RowLayout layout_;
  std::mutex mutex_;
  std::vector<std::map<int64_t, Tensor>> pieces_;  // By output and first row.
  size_t bytes_ = 0;
};

}  // namespace inferry

#endif  // SERVER_SERVABLES_NETWORK_OUTPUT_JOINER_H_
