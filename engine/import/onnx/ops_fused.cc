// What ONNX Runtime's optimiser makes of convolutions, dense layers and pools.
// Each is taken apart again, and the passes fuse what pays here.

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

constexpr std::array kActivations = {"Elu",       "HardSigmoid",    "HardSwish",
                                     "LeakyRelu", "Relu",           "Selu",
                                     "Sigmoid",   "Softplus",       "Softsign",
                                     "Tanh",      "ThresholdedRelu"};

// `x` through the standard operator that the attribute "activation" names.
Value Activated(Builder& b, NodeView& n, Value x, Attributes parameters) {
  const std::string name = n.String("activation", "");
  if (name.empty()) return x;
  if (std::ranges::find(kActivations, name) == kActivations.end())
    return b.Fail(Unsupported("activation \"", name, "\" is not supported"));
  return LowerAs(b, n, name, {x}, std::move(parameters))[0];
}

Value FusedConv(Builder& b, NodeView& n) {
  Value y = ConvolveAsStated(b, n, n.Input(0), n.Input(1), n.OptionalInput(2));
  if (n.OptionalInput(3).valid()) y = b.Add(y, n.Input(3));
  const std::vector<float> numbers = n.Has("activation_params")
                                         ? n.Floats("activation_params")
                                         : std::vector<float>();
  if (numbers.size() > 2)
    return b.Fail(Invalid("attribute \"activation_params\" is too long"));
  if (n.String("activation", "") == "Clip") {
    if (numbers.size() < 2)
      return b.Fail(Invalid("Clip needs two \"activation_params\""));
    return b.Apply(UnaryKind::kClamp, y, numbers[0], numbers[1]);
  }
  Attributes parameters;
  for (size_t i = 0; i < numbers.size(); ++i)
    parameters[i == 0 ? "alpha" : "beta"] = numbers[i];
  return Activated(b, n, y, std::move(parameters));
}

Value FusedGemm(Builder& b, NodeView& n) {
  Attributes parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (const std::string own = "activation_" + name; n.Has(own.c_str()))
      parameters[name] = n.Float(own.c_str(), 0);
  }
  return Activated(b, n, FindLowering("Gemm")(b, n), std::move(parameters));
}

Value FusedMatMul(Builder& b, NodeView& n) {
  const auto operand = [&](int index, const char* rotated,
                           const char* transposed) {
    const Value x = n.Input(index);
    const Shape axes = AxisRange(0, b.rank(x));
    Axes order(axes.begin(), axes.end());
    // The first axis holds the matrices' rows, and belongs after the batch.
    if (n.Flag(rotated) && CheckRank(b, x, 3))
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (n.Flag(transposed) && order.size() >= 2)
      std::swap(order[order.size() - 2], order.back());
    return b.Transpose(x, order);
  };
  const Value left = operand(0, "transBatchA", "transA");
  const Value right = operand(1, "transBatchB", "transB");
  return Scaled(b, MatMul(b, left, right), n.Float("alpha", 1));
}

Value NhwcMaxPool(Builder& b, NodeView& n) {
  Attributes window = {{"auto_pad", n.String("auto_pad", "NOTSET")},
                       {"ceil_mode", n.Int("ceil_mode", 0)}};
  for (const char* name : {"kernel_shape", "strides", "dilations", "pads"}) {
    if (n.Has(name)) window[name] = n.Ints(name);
  }
  return ToChannelsLast(
      b, LowerAs(b, n, "MaxPool", {ToChannelsFirst(b, n.Input(0))},
                 std::move(window))[0]);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"com.microsoft.FusedConv", FusedConv},
    {"com.microsoft.FusedGemm", FusedGemm},
    {"com.microsoft.FusedMatMul", FusedMatMul},
    {"com.microsoft.NhwcMaxPool", NhwcMaxPool},
    {"com.microsoft.TransposeMatMul", FusedMatMul},
});

}  // namespace

Operators FusedOperators() { return kOperators; }

}  // namespace inferry::onnx_import
