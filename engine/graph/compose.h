// Layers that importers share, each made of core operations. Errors stick to
// the builder. An axis may be negative, to count from the end.

#ifndef ENGINE_GRAPH_COMPOSE_H_
#define ENGINE_GRAPH_COMPOSE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "engine/graph/builder.h"

namespace inferry {

// `axis` as an index into `rank` axes.
absl::StatusOr<int> ResolveAxis(int64_t axis, int rank);

// The same, sorted. An axis given twice is an error.
absl::StatusOr<Axes> ResolveAxes(const Shape& axes, int rank);

Value Relu(Builder& b, Value x);
Value Not(Builder& b, Value x);

// `size` elements of one axis, from `start`, `step` apart.
Value SliceAxis(Builder& b, Value x, int64_t axis, const Dim& start,
                const Dim& size, int64_t step = 1);
Value Concat(Builder& b, const Values& parts, int64_t axis);
// Broadcasts `x` and `dims` against each other, as NumPy would.
Value Expand(Builder& b, Value x, Dims dims);
// Removes axes of size 1, or inserts them at these axes of the result.
Value Squeeze(Builder& b, Value x, const Shape& axes);
Value Unsqueeze(Builder& b, Value x, const Shape& axes);
Value Gather(Builder& b, Value data, Value indices, int64_t axis);
Value PadWith(Builder& b, Value x, Dims before, Dims after, double fill);

// Keeps the axes, with size 1.
Value Reduce(Builder& b, ReduceKind kind, Value x, const Shape& axes);
Value Softmax(Builder& b, Value x, int64_t axis);
// Over the last axis.
Value LayerNorm(Builder& b, Value x, Value scale, Value shift, double epsilon);

// NumPy's matmul, vectors and broadcasting included.
Value MatMul(Builder& b, Value left, Value right);
// x[..., K] times weights[O, K], plus bias[O] if it is valid.
Value Dense(Builder& b, Value x, Value weights, Value bias = {});

// [N, C, ...] to [N, ..., C] and back. Also orders filters for op::Conv.
Value ToChannelsLast(Builder& b, Value x);
Value ToChannelsFirst(Builder& b, Value x);

// A two-axis window with the same numbers on both and no dilation.
Window SquareWindow(int64_t size, int64_t stride, int64_t padding);

// On channels-last maps and filters. The bias may be invalid.
Value Convolve(Builder& b, Value x, Value filters, Value bias,
               const Window& window, int64_t groups = 1);

// Normalises `axis` with fixed statistics, each a vector.
struct BatchNormWeights {
  Value scale;
  Value shift;
  Value mean;
  Value variance;
  double epsilon = 1e-5;
};
Value BatchNorm(Builder& b, Value x, int64_t axis,
                const BatchNormWeights& weights);

// `vector` shaped to broadcast along `axis` of `x`.
Value AlongAxis(Builder& b, Value vector, Value x, int64_t axis);

// `x`, unless one of the bool `conditions` is false, which fails the run with
// `message`, or the load if both are constants. Use the result, or the check is
// dropped.
Value Checked(Builder& b, Value x, Value conditions, std::string message);

// Random numbers of f32 or f64. With a seed, the n-th run after loading always
// gives the same ones. The `parameter` of kGamma or kPoisson is broadcast.
Value Draw(Builder& b, op::Random::Kind kind, DType dtype, const Dims& dims,
           std::optional<uint64_t> seed, Value parameter = {});

}  // namespace inferry

#endif  // ENGINE_GRAPH_COMPOSE_H_
