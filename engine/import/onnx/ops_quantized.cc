// Quantized operators, ONNX Runtime's among them. QLinear ones become the plain
// form of graph/quantization.h.

#include <array>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/quantization.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

// A scale or a zero point, shaped to broadcast against `x`.
Value Parameter(Builder& b, NodeView& n, Value parameter, Value x) {
  const int64_t axis = n.Int("axis", 1);
  const int64_t block = n.Int("block_size", 0);
  if (Product(b.dims(parameter)) == 1) return b.Reshape(parameter, {});
  if (block <= 0) return AlongAxis(b, parameter, x, axis);
  return Gather(b, parameter,
                b.Div(Positions(b, b.dim(x, axis), 0, 1), b.FromSizes({block})),
                axis);
}

Value QuantizeLinear(Builder& b, NodeView& n) {
  n.Ignore({"saturate"});  // For 8-bit floats.
  const Value x = n.Input(0);
  const Value scale = Parameter(b, n, n.Input(1), x);
  Value zero = n.OptionalInput(2);
  // For both attributes, 0 leaves the choice to the inputs.
  const auto type = [&](const char* name, DType otherwise) {
    return n.Int(name, 0) == 0 ? otherwise : n.TypeCode(name, otherwise);
  };
  const DType dtype =
      type("output_dtype", zero.valid() ? b.dtype(zero) : DType::kU8);
  if (!HoldsLevels(dtype))
    return b.Fail(
        Unsupported("quantizing to ", NameOf(dtype), " is not supported"));
  zero = zero.valid() ? b.Cast(Parameter(b, n, zero, x), dtype)
                      : b.Scalar(dtype, 0);
  const DType precision =
      type("precision", IsFloat(b.dtype(scale)) ? b.dtype(scale) : DType::kF64);
  if (precision == DType::kF32)
    return Quantize(b, b.Cast(x, precision), b.Cast(scale, precision), zero,
                    Ties::kToEven);
  const Value steps = b.Div(b.Cast(x, precision), b.Cast(scale, precision));
  return Quantize(
      b, b.Cast(b.Apply(UnaryKind::kRound, Widened(b, steps)), DType::kF32),
      b.Scalar(DType::kF32, 1), zero, Ties::kToEven);
}

// Gives the blocks an axis of their own, along which the parameters broadcast.
// Repeating those of large weights would be too much to work out at load.
Value DequantizeBlocks(Builder& b, NodeView& n, Value x, Value scale,
                       Value zero) {
  const int axis = n.Axis("axis", 1, b.rank(x));
  const Dim size = b.dim(x, axis);
  const Dim block = Min(n.Int("block_size"), Max(size, 1));
  if (!n.ok()) return {};
  Dims dims = b.dims(x);
  const Dim count = CeilDiv(size, block);
  dims[axis] = count * block;
  Dims blocks = dims;
  blocks[axis] = block;
  blocks.insert(blocks.begin() + axis, count);
  const auto by_block = [&](Value parameter) {
    return b.rank(parameter) == 0 ? parameter
                                  : Unsqueeze(b, parameter, {axis + 1});
  };
  const Value padded = PadAxis(b, x, axis, 0, dims[axis] - size);
  const Value y =
      Dequantize(b, b.Reshape(padded, blocks), by_block(scale), by_block(zero));
  return SliceAxis(b, b.Reshape(ExpandWeights(b, y), dims), axis, 0, size);
}

Value DequantizeLinear(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Value scale = b.Cast(n.Input(1), DType::kF32);
  const Value zero =
      n.OptionalInput(2).valid() ? n.Input(2) : b.ScalarLike(x, 0);
  const bool by_blocks = n.Int("block_size", 0) > 0 && b.constant(x) &&
                         b.rank(scale) == b.rank(x) &&
                         Product(b.dims(scale)) != 1;
  const Value y = by_blocks ? DequantizeBlocks(b, n, x, scale, zero)
                            : Dequantize(b, x, Parameter(b, n, scale, x),
                                         Parameter(b, n, zero, x));
  return b.Cast(y, n.Int("output_dtype", 0) == 0
                       ? b.dtype(n.Input(1))
                       : n.TypeCode("output_dtype", DType::kF32));
}

struct DynamicLevels {
  Value levels;
  Value scale;
  Value zero;
};

DynamicLevels QuantizeByRange(Builder& b, Value x) {
  const Value zero = b.ScalarLike(x, 0);
  const auto extreme = [&](ReduceKind kind) {
    return b.Reshape(Reduce(b, kind, x, AxisRange(0, b.rank(x))), {});
  };
  const Value low = b.Apply(BinaryKind::kMin, extreme(ReduceKind::kMin), zero);
  const Value span = b.Sub(Relu(b, extreme(ReduceKind::kMax)), low);
  const Value scale = b.Select(Equal(b, span, zero), b.ScalarLike(x, 1),
                               b.Div(span, b.ScalarLike(x, 255)));
  const Value point = Quantize(b, b.Apply(UnaryKind::kNeg, low), scale,
                               b.Scalar(DType::kU8, 0), Ties::kToEven);
  return {Quantize(b, x, scale, point, Ties::kToEven), scale, point};
}

Value DynamicQuantizeLinear(Builder& b, NodeView& n) {
  const DynamicLevels x = QuantizeByRange(b, n.Input(0));
  n.SetOutput(1, x.scale);
  n.SetOutput(2, x.zero);
  return x.levels;
}

// A vector goes along `axis` of `x`; any other parameter broadcasts as it is.
Value Along(Builder& b, Value parameter, Value x, int64_t axis) {
  if (Product(b.dims(parameter)) == 1) return b.Reshape(parameter, {});
  return b.rank(parameter) == 1 ? AlongAxis(b, parameter, x, axis) : parameter;
}

Value ZeroOr(Builder& b, Value zero, DType dtype) {
  return zero.valid() ? zero : b.Scalar(dtype, 0);
}

// Input `index`, by the scale in input `scale` and the zero point after that.
Value Real(Builder& b, NodeView& n, int index, int scale, int64_t axis) {
  const Value x = n.Input(index);
  return Dequantize(
      b, x, b.Cast(Along(b, n.Input(scale), x, axis), DType::kF32),
      Along(b, ZeroOr(b, n.OptionalInput(scale + 1), b.dtype(x)), x, axis));
}

// Likewise, where those follow it.
Value Real(Builder& b, NodeView& n, int index, int64_t axis = 1) {
  return Real(b, n, index, index + 1, axis);
}

// `y` by the scale in input `scale` and the zero point after that. Without one,
// it has the type of input 0.
Value Levels(Builder& b, NodeView& n, Value y, int scale, int64_t axis = 1) {
  const Value zero = ZeroOr(b, n.OptionalInput(scale + 1), b.dtype(n.Input(0)));
  return Quantize(b, y, b.Cast(Along(b, n.Input(scale), y, axis), DType::kF32),
                  Along(b, zero, y, axis), Ties::kToEven);
}

// An i32 bias in steps of the two scales' product; invalid if there is none.
Value RealBias(Builder& b, NodeView& n, int index, int scale, int other_scale) {
  const Value bias = n.OptionalInput(index);
  if (!bias.valid()) return {};
  const auto vector = [&](int i) {
    return b.Cast(b.Reshape(n.Input(i), {Product(b.dims(n.Input(i)))}),
                  DType::kF32);
  };
  return b.Mul(b.Cast(bias, DType::kF32),
               b.Mul(vector(scale), vector(other_scale)));
}

// An operand of an integer product. The zero point is valid.
struct Operand {
  Value levels;
  Value zero;
};

Operand OperandAt(Builder& b, NodeView& n, int index, int zero) {
  const Value levels = n.Input(index);
  return {levels, ZeroOr(b, n.OptionalInput(zero), b.dtype(levels))};
}

// In f64, which holds the sums of their products exactly.
Value Steps(Builder& b, const Operand& x, int64_t axis) {
  return b.Sub(b.Cast(x.levels, DType::kF64),
               b.Cast(Along(b, x.zero, x.levels, axis), DType::kF64));
}

bool SuitsIntegerConv(const Builder& b, const Operand& x,
                      const Operand& filters) {
  return Product(b.dims(x.zero)) == 1 && b.constant(filters.levels) &&
         b.constant(filters.zero) && b.rank(filters.zero) <= 1;
}

// On channels-last operands.
Value IntegerConv(Builder& b, const op::Conv& conv, const Operand& x,
                  const Operand& filters) {
  return b.Emit(op::IntegerConv{conv},
                {x.levels, b.Reshape(x.zero, {}), filters.levels,
                 Expand(b, filters.zero, {b.dim(filters.levels, 0)})});
}

Value IntegerProduct(Builder& b, const Operand& left, const Operand& right) {
  if (b.rank(right.levels) == 2 && SuitsIntegerConv(b, left, right))
    return IntegerConv(b, {}, left,
                       {b.Transpose(right.levels, {1, 0}), right.zero});
  return b.Cast(MatMul(b, Steps(b, left, -2), Steps(b, right, -1)),
                DType::kI32);
}

Value MatMulInteger(Builder& b, NodeView& n) {
  return IntegerProduct(b, OperandAt(b, n, 0, 2), OperandAt(b, n, 1, 3));
}

Value ConvInteger(Builder& b, NodeView& n) {
  const Operand x = OperandAt(b, n, 0, 2);
  const Operand filters = OperandAt(b, n, 1, 3);
  if (!SuitsIntegerConv(b, x, filters)) {
    return b.Cast(
        ConvolveAsStated(b, n, Steps(b, x, 1), Steps(b, filters, 0), {}),
        DType::kI32);
  }
  return ToChannelsFirst(
      b, IntegerConv(b, ConvAsStated(b, n, x.levels, filters.levels),
                     {ToChannelsLast(b, x.levels), x.zero},
                     {ToChannelsLast(b, filters.levels), filters.zero}));
}

// sums * left_scale * right_scale + bias, which may be invalid.
Value ScaledSums(Builder& b, Value sums, Value left_scale, Value right_scale,
                 Value bias) {
  const Value y = b.Mul(
      b.Cast(sums, DType::kF32),
      b.Cast(b.Mul(Along(b, left_scale, sums, -2), right_scale), DType::kF32));
  return b.Cast(bias.valid() ? b.Add(y, b.Cast(bias, DType::kF32)) : y,
                b.dtype(right_scale));
}

Value MatMulIntegerToFloat(Builder& b, NodeView& n) {
  return ScaledSums(
      b, IntegerProduct(b, OperandAt(b, n, 0, 4), OperandAt(b, n, 1, 5)),
      n.Input(2), n.Input(3), n.OptionalInput(6));
}

Value DynamicQuantizeMatMul(Builder& b, NodeView& n) {
  const DynamicLevels x = QuantizeByRange(b, n.Input(0));
  return ScaledSums(
      b, IntegerProduct(b, {x.levels, x.zero}, OperandAt(b, n, 1, 3)), x.scale,
      n.Input(2), n.OptionalInput(4));
}

Value QLinearMatMul(Builder& b, NodeView& n) {
  return Levels(b, n, MatMul(b, Real(b, n, 0, -2), Real(b, n, 3, -1)), 6, -2);
}

Value QGemm(Builder& b, NodeView& n) {
  if (!CheckRank(b, n.Input(0), 2, 2) || !CheckRank(b, n.Input(3), 2, 2))
    return {};
  const bool transposed = n.Flag("transB");
  Value left = Real(b, n, 0);
  Value right = Real(b, n, 3, transposed ? 0 : 1);
  if (n.Flag("transA")) left = b.Transpose(left, {1, 0});
  if (transposed) right = b.Transpose(right, {1, 0});
  Value y = MatMul(b, left, right);
  if (const Value bias = RealBias(b, n, 6, 1, 4); bias.valid())
    y = b.Add(y, bias);
  y = Scaled(b, y, n.Float("alpha", 1));
  return n.OptionalInput(7).valid() ? Levels(b, n, y, 7) : y;
}

// Applies a channels-first `layer` to input 0, in either order of its axes.
template <typename Layer>
Value InStatedLayout(Builder& b, NodeView& n, const Layer& layer) {
  const Value x = Real(b, n, 0);
  if (!CheckRank(b, x, 3)) return {};
  return n.Flag("channels_last")
             ? ToChannelsLast(b, layer(ToChannelsFirst(b, x)))
             : layer(x);
}

Value QLinearConv(Builder& b, NodeView& n) {
  const auto convolve = [&](Value x) {
    return ConvolveAsStated(b, n, x, Real(b, n, 3, 0), RealBias(b, n, 8, 1, 4));
  };
  return Levels(b, n, InStatedLayout(b, n, convolve), 6);
}

Value QLinearAveragePool(Builder& b, NodeView& n) {
  const auto pool = [&](Value x) { return AveragePoolAsStated(b, n, x); };
  return Levels(b, n, InStatedLayout(b, n, pool), 3);
}

Value QLinearGlobalAveragePool(Builder& b, NodeView& n) {
  const auto mean = [&](Value x) {
    return Reduce(b, ReduceKind::kMean, x, AxisRange(2, b.rank(x)));
  };
  return Levels(b, n, InStatedLayout(b, n, mean), 3);
}

template <BinaryKind kKind>
Value QLinearBinary(Builder& b, NodeView& n) {
  return Levels(b, n, b.Apply(kKind, Real(b, n, 0), Real(b, n, 3)), 6);
}

Value QLinearConcat(Builder& b, NodeView& n) {
  Values parts;
  for (int i = 2; i < n.input_count(); i += 3) parts.push_back(Real(b, n, i));
  if (parts.empty()) return b.Fail(Invalid("there is nothing to join"));
  return Quantize(b, Concat(b, parts, n.Int("axis")), n.ScalarInput(0),
                  n.ScalarInput(1), Ties::kToEven);
}

Value QLinearLeakyRelu(Builder& b, NodeView& n) {
  return Levels(
      b, n,
      b.Apply(UnaryKind::kLeakyRelu, Real(b, n, 0), n.Float("alpha", 0.01F)),
      3);
}

Value QLinearSigmoid(Builder& b, NodeView& n) {
  return Levels(b, n, b.Apply(UnaryKind::kSigmoid, Real(b, n, 0)), 3);
}

// Before opset 13, Softmax took all axes from `axis` on as one.
Value QLinearSoftmax(Builder& b, NodeView& n) {
  const Value x = Real(b, n, 0);
  const int axis = n.Axis("axis", -1, b.rank(x));
  const bool flattens = n.Int("opset") < 13;
  if (!n.ok()) return {};
  const Value y = Softmax(b, flattens ? FlattenFrom(b, x, axis) : x, axis);
  return Levels(b, n, b.Reshape(y, b.dims(x)), 3);
}

Value QLinearWhere(Builder& b, NodeView& n) {
  const Value y = b.Select(n.Input(0), Real(b, n, 1), Real(b, n, 4));
  return Quantize(b, y, n.ScalarInput(7), n.ScalarInput(8), Ties::kToEven);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ConvInteger", ConvInteger},
    {"DequantizeLinear", DequantizeLinear},
    {"DynamicQuantizeLinear", DynamicQuantizeLinear},
    {"MatMulInteger", MatMulInteger},
    {"QLinearConv", QLinearConv},
    {"QLinearMatMul", QLinearMatMul},
    {"QuantizeLinear", QuantizeLinear},
    {"com.microsoft.DequantizeLinear", DequantizeLinear},
    {"com.microsoft.DynamicQuantizeMatMul", DynamicQuantizeMatMul},
    {"com.microsoft.MatMulIntegerToFloat", MatMulIntegerToFloat},
    {"com.microsoft.QGemm", QGemm},
    {"com.microsoft.QLinearAdd", QLinearBinary<BinaryKind::kAdd>},
    {"com.microsoft.QLinearAveragePool", QLinearAveragePool},
    {"com.microsoft.QLinearConcat", QLinearConcat},
    {"com.microsoft.QLinearConv", QLinearConv},
    {"com.microsoft.QLinearGlobalAveragePool", QLinearGlobalAveragePool},
    {"com.microsoft.QLinearLeakyRelu", QLinearLeakyRelu},
    {"com.microsoft.QLinearMul", QLinearBinary<BinaryKind::kMul>},
    {"com.microsoft.QLinearSigmoid", QLinearSigmoid},
    {"com.microsoft.QLinearSoftmax", QLinearSoftmax},
    {"com.microsoft.QLinearWhere", QLinearWhere},
    {"com.microsoft.QuantizeLinear", QuantizeLinear},
});

}  // namespace

Operators QuantizedOperators() { return kOperators; }

}  // namespace inferry::onnx_import
