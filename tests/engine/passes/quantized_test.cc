#include <algorithm>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/reference/evaluate.h"
#include "engine/graph/quantization.h"
#include "engine/passes/passes.h"
#include "gtest/gtest.h"
#include "tests/engine/support/graphs.h"

namespace inferry::test {
namespace {

// Every scale is a power of two, so that no form of a graph rounds differently.
constexpr Quantization kUnsigned = {DType::kU8, 0x1p-6F, 120};
constexpr Quantization kSigned = {DType::kI8, 0x1p-5F, -3};

Value Rounded(Builder& b, Value x, const Quantization& levels = kUnsigned) {
  return Dequantize(b, Quantize(b, x, levels), levels);
}

// With a scale for each index of `axis`.
Value QuantizedWeights(Builder& b, const Shape& shape, int axis = 0) {
  std::vector<float> scales(shape[axis], 0x1p-8F);
  scales[0] *= 2;
  return DequantizeAlong(
      b, Quantize(b, Weights(b, shape), {DType::kI8, 0x1p-7F}), axis, scales);
}

// Channels-first, as ONNX has it.
Value Layer(Builder& b, Value x, int64_t filters, int64_t padding = 1,
            int64_t groups = 1) {
  const Value weights =
      QuantizedWeights(b, {filters, b.dim(x, 1).value() / groups, 3, 3});
  return ToChannelsFirst(
      b, Convolve(b, ToChannelsLast(b, x), ToChannelsLast(b, weights),
                  Rounded(b, Weights(b, {filters})),
                  SquareWindow(3, 1, padding), groups));
}

// The operations left by Optimize. They, the network and the form for a GPU
// must all give the graph's answer, for a batch that the graph fixes at 1 too.
Names Optimized(Shape shape, const std::function<Value(Builder&, Value)>& body,
                double tolerance = 0) {
  const GraphPtr graph = MakeGraph(ToDims(shape), body);
  const GraphPtr optimized = Must(Optimize(graph));
  const GraphPtr spelled_out =
      Must(Optimize(Must(SpellOutQuantization(*graph))));
  const Tensors one = {RandomTensor(shape)};
  const Tensor expected = Interpret(*graph, one)[0];
  EXPECT_LE(RelativeError(Interpret(*optimized, one)[0], expected), tolerance);
  EXPECT_LE(RelativeError(Interpret(*spelled_out, one)[0], expected),
            tolerance);
  for (const Node& node : spelled_out->nodes())
    EXPECT_FALSE(
        (IsAnyOf<op::Quantize, op::Dequantize, op::IntegerConv>(node.op)));

  const auto network = Must(Network::Create(graph, CpuContext(), {}));
  EXPECT_EQ(network->unbatchable_reason(), "");
  EXPECT_EQ(
      std::ranges::count(network->steps(), "reference", &StepReport::backend),
      0);
  shape[0] = 2;
  const Tensors two = {RandomTensor(shape)};
  EXPECT_LE(RelativeError(Must(network->Run(two))[0].Rows(1, 1),
                          Interpret(*graph, {two[0].Rows(1, 1)})[0]),
            tolerance);
  return OperationsOf(*optimized);
}

TEST(Quantized, AResidualBlockStaysInEightBits) {
  for (const Quantization& levels : {kUnsigned, kSigned}) {
    for (const bool rounds_twice : {false, true}) {
      const auto block = [&](Builder& b, Value x) {
        x = Rounded(b, Relu(b, Layer(b, Rounded(b, x, levels), 4)), levels);
        Value y = Layer(b, x, 4);
        if (rounds_twice) y = Rounded(b, y, levels);
        y = Rounded(b, Relu(b, b.Add(y, x)), levels);
        return Rounded(b, Reduce(b, ReduceKind::kMean, y, {2, 3}), levels);
      };
      EXPECT_EQ(Optimized({1, 3, 4, 8}, block),
                (Names{"Quantize", "Transpose", "Int8 Conv 3x3 +Relu",
                       "Int8 Conv 3x3 +residual +Relu", "Int8 ReduceMean",
                       "Dequantize"}));
    }
  }
}

TEST(Quantized, MovementsAndPaddingWorkOnLevels) {
  const auto body = [](Builder& b, Value x) {
    x = Rounded(
        b, PadWith(b, Rounded(b, x, kSigned), {0, 0, 1, 1}, {0, 0, 1, 1}, 0),
        kSigned);
    x = ToChannelsLast(b, Layer(b, x, 4, 0));
    x = Rounded(b,
                b.Emit(op::Pool{op::Pool::kMax, SquareWindow(2, 2, 0)}, {x}));
    return Rounded(b, b.Emit(op::Resize{{1, 4, 6, 4}}, {x}));
  };
  EXPECT_EQ(Optimized({1, 3, 4, 6}, body),
            (Names{"Quantize", "Transpose", "Int8 Conv 3x3", "MaxPool 2x2 /2x2",
                   "Resize", "Dequantize"}));
}

TEST(Quantized, AConcatBringsItsPartsToItsOwnLevels) {
  const auto body = [](Builder& b, Value x) {
    x = Rounded(b, Layer(b, Rounded(b, x), 48));
    const Value joined =
        Concat(b, {x, Layer(b, x, 20), Layer(b, x, 48, 1, 48)}, 1);
    return Layer(b, Rounded(b, joined, kSigned), 2);
  };
  EXPECT_EQ(Optimized({1, 3, 4, 6}, body),
            (Names{"Quantize", "Transpose", "Int8 Conv 3x3", "Lookup",
                   "Int8 Conv 3x3", "Int8 Conv 3x3 groups=48", "Concat",
                   "Int8 Conv 3x3", "Transpose"}));
}

TEST(Quantized, AFunctionOfOneTensorIsATable) {
  const auto body = [](Builder& b, Value x) {
    x = Rounded(b, x, kSigned);
    return Rounded(b, b.Mul(x, Rounded(b, b.Apply(UnaryKind::kSigmoid, x))));
  };
  EXPECT_EQ(Optimized({1, 99}, body),
            (Names{"Quantize", "Lookup", "Dequantize"}));
}

TEST(Quantized, AProductTakesItsBiasAndAGateStaysOnLevels) {
  const auto body = [](Builder& b, Value x) {
    x = Rounded(b, x);
    const Value y = b.Add(MatMul(b, x, QuantizedWeights(b, {6, 6}, 1)),
                          Rounded(b, Weights(b, {6})));
    return Rounded(b, b.Mul(Rounded(b, y), x));
  };
  EXPECT_EQ(Optimized({1, 5, 6}, body),
            (Names{"Quantize", "Int8 Dense", "Int8 Mul", "Dequantize"}));
}

TEST(Quantized, WeightsThatNoIntegerKernelTakesBecomeFloats) {
  EXPECT_EQ(Optimized(
                {1, 6},
                [](Builder& b, Value x) {
                  return Dense(b, x, QuantizedWeights(b, {4, 6}));
                },
                1e-6),
            Names{"Dense"});
  // The scale varies along the sum.
  EXPECT_EQ(Optimized({1, 6},
                      [](Builder& b, Value x) {
                        return Dense(b, Rounded(b, x),
                                     QuantizedWeights(b, {4, 6}, 1));
                      }),
            (Names{"Quantize", "Dequantize", "Dense"}));
}

TEST(Quantized, BadParametersAreRefused) {
  const auto error = [](const Quantization& levels) {
    Builder b(reference::Evaluate);
    Quantize(b, b.Input("x", {DType::kF32, {}}), levels);
    return std::string(b.status().message());
  };
  EXPECT_EQ(error({DType::kU8, 1, 256}), "a zero point does not fit u8");
  EXPECT_EQ(error({DType::kU8, 0}),
            "a quantization scale must be positive and finite, not 0");
}

TEST(Precision, TheCpuSaysWhenItCannotReduce) {
  const GraphPtr graph = MakeGraph({1, 8, 9, 9}, [](Builder& b, Value x) {
    return ConvChannelsFirst(b, x, 16);
  });
  const Tensors inputs = {RandomTensor({1, 8, 9, 9})};
  for (const auto& [precision, dtype] :
       {std::pair(Precision::kF16, DType::kF16),
        std::pair(Precision::kBF16, DType::kBF16)}) {
    const bool reduces = cpu::MultipliesNatively(dtype);
    const auto network =
        Must(Network::Create(graph, CpuContext(), {.precision = precision}));
    EXPECT_EQ(network->WarnIfIdleDevice().value_or("").ends_with(
                  "computes in f32 here"),
              !reduces);
    EXPECT_LT(RelativeError(Must(network->Run(inputs))[0],
                            Interpret(*graph, inputs)[0]),
              reduces ? 1e-2 : 1e-5);
  }
}

}  // namespace
}  // namespace inferry::test
