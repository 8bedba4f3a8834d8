#include "engine/tensor/batch_axes.h"

#include <algorithm>

#include "engine/base/status.h"

namespace inferry {
namespace {

Shape WithRows(int axis, const Tensor& tensor, int64_t count) {
  Shape shape = tensor.shape();
  shape[axis] = count;
  return shape;
}

}  // namespace

bool BatchAxes::AreAllFirst() const {
  const auto is_first = [](int axis) { return axis == 0; };
  return std::ranges::all_of(inputs, is_first) &&
         std::ranges::all_of(outputs, is_first);
}

int64_t BatchAxes::CountRows(std::span<const Tensor> tensors) const {
  int64_t rows = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == kShared) continue;
    const int64_t own = tensors[i].shape()[inputs[i]];
    if (tensors[i].size() == 0 || (rows != 0 && own != rows)) return 0;
    rows = own;
  }
  return rows;
}

absl::StatusOr<Tensor> AllocateRowsAlong(int axis, const Tensor& tensor,
                                         int64_t count) {
  return Tensor::Uninitialized(tensor.dtype(), WithRows(axis, tensor, count));
}

void CopyRowsAlong(int axis, const Tensor& from, int64_t first, int64_t count,
                   Tensor& to, int64_t at) {
  if (from.size() == 0) return;
  const Shape& shape = from.shape();
  const int64_t row_bytes =
      Product(shape, axis + 1, shape.size()) * SizeOf(from.dtype());
  const int64_t blocks = Product(shape, 0, axis);
  for (int64_t block = 0; block < blocks; ++block) {
    std::copy_n(
        from.bytes() + (block * shape[axis] + first) * row_bytes,
        count * row_bytes,
        to.mutable_bytes() + (block * to.shape()[axis] + at) * row_bytes);
  }
}

absl::StatusOr<Tensor> RowsAlong(int axis, const Tensor& tensor, int64_t first,
                                 int64_t count) {
  if (axis == 0) return tensor.Rows(first, count);
  if (count == tensor.shape()[axis]) return tensor;
  ASSIGN_OR_RETURN(Tensor rows, AllocateRowsAlong(axis, tensor, count));
  CopyRowsAlong(axis, tensor, first, count, rows, 0);
  return rows;
}

absl::StatusOr<Tensor> JoinAlong(int axis, std::span<const Tensor> parts) {
  if (parts.empty()) return Invalid("there are no tensors to join");
  const Tensor& first = parts.front();
  if (parts.size() == 1) return first;
  int64_t rows = 0;
  for (const Tensor& part : parts) {
    if (part.rank() <= axis || part.dtype() != first.dtype() ||
        WithRows(axis, part, 0) != WithRows(axis, first, 0)) {
      return Invalid("cannot join the rows of ", TypeString(first), " and ",
                     TypeString(part));
    }
    rows += part.shape()[axis];
  }
  ASSIGN_OR_RETURN(Tensor joined, AllocateRowsAlong(axis, first, rows));
  int64_t at = 0;
  for (const Tensor& part : parts) {
    CopyRowsAlong(axis, part, 0, part.shape()[axis], joined, at);
    at += part.shape()[axis];
  }
  return joined;
}

}  // namespace inferry
