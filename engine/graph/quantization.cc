#include "engine/graph/quantization.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

Value ZeroPoints(Builder& b, DType dtype, std::span<const int32_t> zeros) {
  const std::vector<int64_t> wide(zeros.begin(), zeros.end());
  const absl::StatusOr<Tensor> tensor =
      MakeTensor(dtype, {std::ssize(wide)}, wide);
  if (tensor.ok() && ToVector<int64_t>(*tensor) != wide)
    return b.Fail(Invalid("a zero point does not fit ", NameOf(dtype)));
  return b.Constant(tensor);
}

Value ScaleOf(Builder& b, const Quantization& quantization) {
  if (!std::isfinite(quantization.scale) || quantization.scale <= 0) {
    return b.Fail(
        Invalid("a quantization scale must be positive and finite, not ",
                quantization.scale));
  }
  return b.Scalar(DType::kF32, quantization.scale);
}

// The sizes of a `parameter` of a tensor that is reshaped `from` `to`, if its
// values still lie along one axis.
std::optional<Dims> ReshapedParameter(const Dims& parameter, const Dims& from,
                                      const Dims& to) {
  Dims dims(to.size(), 1);
  const Dim count = Product(parameter);
  if (count == 1) return dims;
  if (parameter == from) return to;
  const auto axis =
      static_cast<int>(std::ranges::find(parameter, count) - parameter.begin());
  for (int i = 0; axis < std::ssize(from) && i < std::ssize(to); ++i) {
    if (to[i] != count || Product(to, 0, i) != Product(from, 0, axis)) continue;
    dims[i] = count;
    return dims;
  }
  return std::nullopt;
}

// What `movement` of the levels, of sizes `from`, does to an operand.
std::optional<Op> MovementOf(const Dims& operand, const Dims& from,
                             Op movement) {
  if (auto* reshape = std::get_if<op::Reshape>(&movement)) {
    const auto dims = ReshapedParameter(operand, from, reshape->dims);
    if (!dims) return std::nullopt;
    reshape->dims = *dims;
  } else if (auto* slice = std::get_if<op::Slice>(&movement)) {
    for (size_t i = 0; i < operand.size(); ++i) {
      if (operand[i] == from[i]) continue;
      slice->starts[i] = 0;
      slice->sizes[i] = 1;
    }
  }
  return movement;
}

}  // namespace

Value Quantize(Builder& b, Value x, const Quantization& quantization) {
  const Value zero = ZeroPoints(b, quantization.dtype, {&quantization.zero, 1});
  return Quantize(b, x, ScaleOf(b, quantization), b.Reshape(zero, {}),
                  quantization.ties);
}

Value Dequantize(Builder& b, Value x, const Quantization& quantization) {
  const Value zero = ZeroPoints(b, b.dtype(x), {&quantization.zero, 1});
  return Dequantize(b, x, ScaleOf(b, quantization), b.Reshape(zero, {}));
}

Value DequantizeAlong(Builder& b, Value x, int64_t axis,
                      std::span<const float> scales,
                      std::span<const int32_t> zeros) {
  const auto along = [&](Value vector) {
    const Dim count = b.dim(vector, 0);
    if (count == 1) return b.Reshape(vector, {});
    if (const Dim size = b.dim(x, axis); size.is_constant() && size != count) {
      return b.Fail(Invalid("axis ", axis, " of ", ToString(b.type(x)), " has ",
                            count.value(), " scales or zero points"));
    }
    return AlongAxis(b, vector, x, axis);
  };
  const Value scale = along(b.Constant(MakeTensor<float>(
      DType::kF32, {std::ssize(scales)}, {scales.begin(), scales.end()})));
  return Dequantize(b, x, scale,
                    zeros.empty() ? b.ScalarLike(x, 0)
                                  : along(ZeroPoints(b, b.dtype(x), zeros)));
}

Value Quantize(Builder& b, Value x, Value scale, Value zero, Ties ties) {
  return b.Emit(op::Quantize{ties},
                {x, b.WithRank(scale, b.rank(x)), b.WithRank(zero, b.rank(x))});
}

Value Dequantize(Builder& b, Value x, Value scale, Value zero) {
  return b.Emit(op::Dequantize{},
                {x, b.WithRank(scale, b.rank(x)), b.WithRank(zero, b.rank(x))});
}

bool IsQuantizedWeights(const Builder& b, Value value) {
  if (b.dtype(value) != DType::kF32 || b.rank(value) < 2) return false;
  const std::optional<Node> node = b.producer(value);
  return node && IsAnyOf<op::Dequantize>(node->op) &&
         std::ranges::all_of(
             node->inputs,
             [&](Value input) { return b.constant(input).has_value(); }) &&
         b.dims(node->inputs[0]) == b.dims(value);
}

Value ExpandWeights(Builder& b, Value value) {
  const std::optional<Node> node = b.producer(value);
  if (!node || !IsQuantizedWeights(b, value)) return value;
  std::vector<Tensor> operands;
  for (const Value input : node->inputs)
    operands.push_back(b.constant(input).value_or(Tensor()));
  const auto expanded = b.evaluator()(node->op, operands);
  return expanded.ok() ? b.Constant(expanded->front())
                       : b.Fail(expanded.status());
}

Value MoveQuantizedWeights(Builder& b, const Op& op, Value value) {
  if (!IsAnyOf<op::Transpose, op::Reshape, op::Slice>(op)) return {};
  const std::optional<Node> node = b.producer(value);
  if (!node || !IsQuantizedWeights(b, value) || !ConstantShape(SizesOf(op)))
    return {};
  Values moved;
  for (const Value input : node->inputs) {
    const auto movement = MovementOf(b.dims(input), b.dims(value), op);
    if (!movement) return {};
    moved.push_back(b.Emit(*movement, {input}));
  }
  return b.Emit(op::Dequantize{}, moved);
}

}  // namespace inferry
