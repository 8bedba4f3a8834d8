// Rows that lie along any axis of a tensor. Thread-safe.

#ifndef ENGINE_TENSOR_BATCH_AXES_H_
#define ENGINE_TENSOR_BATCH_AXES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// For each input and output of a network, the axis that counts its rows.
struct BatchAxes {
  // A small input without rows, such as a sample rate, which all rows share.
  static constexpr int kShared = -1;

  bool operator==(const BatchAxes&) const = default;
  bool AreAllFirst() const;
  // How many rows these inputs hold, or 0 unless all agree and have values.
  int64_t CountRows(std::span<const Tensor> tensors) const;

  std::vector<int> inputs;
  std::vector<int> outputs;
};

// Like `tensor`, with `count` rows that are yet to be written.
absl::StatusOr<Tensor> AllocateRowsAlong(int axis, const Tensor& tensor,
                                         int64_t count);

// Copies `count` rows, from `first` on, to row `at` of a tensor of like rows.
void CopyRowsAlong(int axis, const Tensor& from, int64_t first, int64_t count,
                   Tensor& to, int64_t at);

// A view where the rows lie together, or else a copy.
absl::StatusOr<Tensor> RowsAlong(int axis, const Tensor& tensor, int64_t first,
                                 int64_t count);

// InvalidArgument unless the parts differ on that axis alone.
absl::StatusOr<Tensor> JoinAlong(int axis, std::span<const Tensor> parts);

}  // namespace inferry

#endif  // ENGINE_TENSOR_BATCH_AXES_H_
