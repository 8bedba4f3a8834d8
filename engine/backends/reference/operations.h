// One function for each core operation, private to the reference back end.
// Operands have passed InferTypes, and no output is empty. Loops that can be
// long go through a Pacer. Thread-safe.

#ifndef ENGINE_BACKENDS_REFERENCE_OPERATIONS_H_
#define ENGINE_BACKENDS_REFERENCE_OPERATIONS_H_

#include <span>

#include "absl/status/statusor.h"
#include "engine/graph/op.h"
#include "engine/tensor/tensor.h"

namespace inferry::reference {

using In = std::span<const Tensor>;
using Out = std::span<Tensor>;

// elementwise.cc
absl::Status Run(const op::Unary& op, In in, Out out);
absl::Status Run(const op::Binary& op, In in, Out out);
absl::Status Run(const op::Select& op, In in, Out out);
absl::Status Run(const op::Cast& op, In in, Out out);
absl::Status Run(const op::Reinterpret& op, In in, Out out);
absl::Status Run(const op::Check& op, In in, Out out);

// movement.cc
absl::Status Run(const op::Reshape& op, In in, Out out);
absl::Status Run(const op::Transpose& op, In in, Out out);
absl::Status Run(const op::Slice& op, In in, Out out);
absl::Status Run(const op::Concat& op, In in, Out out);
absl::Status Run(const op::Broadcast& op, In in, Out out);
absl::Status Run(const op::Pad& op, In in, Out out);
absl::Status Run(const op::Iota& op, In in, Out out);
absl::Status Run(const op::SizeValues& op, In in, Out out);

// indexing.cc
absl::Status Run(const op::Gather& op, In in, Out out);
absl::Status Run(const op::GatherElements& op, In in, Out out);
absl::Status Run(const op::ScatterElements& op, In in, Out out);
absl::Status Run(const op::GatherNd& op, In in, Out out);
absl::Status Run(const op::ScatterNd& op, In in, Out out);

// reduction.cc
absl::Status Run(const op::Reduce& op, In in, Out out);
absl::Status Run(const op::CumulativeSum& op, In in, Out out);
absl::Status Run(const op::TopK& op, In in, Out out);
absl::Status Run(const op::Softmax& op, In in, Out out);
absl::Status Run(const op::LayerNorm& op, In in, Out out);

// products.cc
absl::Status Run(const op::MatMul& op, In in, Out out);
absl::Status Run(const op::Conv& op, In in, Out out);
absl::Status Run(const op::Pool& op, In in, Out out);

// attention.cc
absl::Status Run(const op::Attention& op, In in, Out out);

// quantized.cc
absl::Status Run(const op::Quantize& op, In in, Out out);
absl::Status Run(const op::Dequantize& op, In in, Out out);
absl::Status Run(const op::Lookup& op, In in, Out out);
absl::Status Run(const op::IntegerConv& op, In in, Out out);
absl::Status Run(const op::OnLevels& op, In in, Out out);

// sampling.cc
absl::Status Run(const op::Resize& op, In in, Out out);
absl::Status Run(const op::RoiAlign& op, In in, Out out);
absl::Status Run(const op::RoiPool& op, In in, Out out);

// grid_sample.cc
absl::Status Run(const op::GridSample& op, In in, Out out);

// fourier.cc
absl::Status Run(const op::Fourier& op, In in, Out out);

// classical.cc
absl::Status Run(const op::Forest& op, In in, Out out);
absl::Status Run(const op::CouplePairs& op, In in, Out out);

// random.cc
absl::Status Run(const op::Random& op, In in, Out out);

// selection.cc
absl::Status Run(const op::Survivors& op, In in, Out out);
// The size of these outputs depends on the data.
absl::StatusOr<Tensor> FindNonZero(const Tensor& x);
absl::StatusOr<Tensor> SuppressOverlaps(In in);

// Calls `body` with the widest C++ number of `dtype`'s kind.
template <typename Body>
absl::Status WithWideType(DType dtype, const Body& body) {
  if (IsFloat(dtype)) return body(double{});
  if (IsSignedInteger(dtype)) return body(int64_t{});
  return body(uint64_t{});
}

}  // namespace inferry::reference

#endif  // ENGINE_BACKENDS_REFERENCE_OPERATIONS_H_
