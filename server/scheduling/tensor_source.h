// Jobs whose inputs are ready tensors.

#ifndef SERVER_SCHEDULING_TENSOR_SOURCE_H_
#define SERVER_SCHEDULING_TENSOR_SOURCE_H_

#include <memory>
#include <vector>

#include "engine/tensor/tensor.h"
#include "server/scheduling/job.h"

namespace inferry {

// Rows that may be split up and may share batches. Every input has the same
// first size, which is above 0.
std::unique_ptr<RowSource> SourceOfRows(std::vector<Tensor> inputs);

// Sets of inputs that each run alone and as they are. Each counts as one row.
std::unique_ptr<RowSource> SourceOfRuns(std::vector<std::vector<Tensor>> runs);

// For other sources that hold tensors with rows.
absl::StatusOr<Tensor> AllocateRowsLike(const Tensor& tensor, int64_t count);
void CopyRow(const Tensor& from, int64_t row, Tensor& to, int64_t at);

}  // namespace inferry

#endif  // SERVER_SCHEDULING_TENSOR_SOURCE_H_
