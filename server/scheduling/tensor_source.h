// Jobs whose inputs are ready tensors.

#ifndef SERVER_SCHEDULING_TENSOR_SOURCE_H_
#define SERVER_SCHEDULING_TENSOR_SOURCE_H_

#include <memory>
#include <vector>

#include "engine/tensor/batch_axes.h"
#include "engine/tensor/tensor.h"
#include "server/scheduling/job.h"

namespace inferry {

// Rows that may be split up and may share batches. Every input has the same
// first size, which is above 0.
std::unique_ptr<RowSource> SourceOfRows(std::vector<Tensor> inputs);
// Likewise along any `axes`, whose CountRows is above 0.
std::unique_ptr<RowSource> SourceOfRows(std::vector<Tensor> inputs,
                                        BatchAxes axes);

// Sets of inputs that each run alone and as they are. Each counts as one row.
std::unique_ptr<RowSource> SourceOfRuns(std::vector<std::vector<Tensor>> runs);

}  // namespace inferry

#endif  // SERVER_SCHEDULING_TENSOR_SOURCE_H_
