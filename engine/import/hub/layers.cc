#include "engine/import/hub/layers.h"

#include "engine/base/status.h"
#include "engine/graph/compose.h"

namespace inferry {
namespace {

constexpr double kEpsilon = 1e-5;

}  // namespace

Value Layers::Weight(const std::string& name, const char* part) {
  if (!ok()) return {};
  builder_.SetName(name);
  return builder_.Constant(weights_.ReadFloats(absl::StrCat(name, ".", part)));
}

Value Layers::OptionalBias(const std::string& name) {
  return weights_.Has(name + ".bias") ? Weight(name, "bias") : Value();
}

Value Layers::Conv(Value x, const std::string& name, int64_t stride,
                   int64_t dilation) {
  const Value filters = Weight(name);
  const Dim size = builder_.dim(filters, -1);
  if (!ok()) return {};
  Window window =
      SquareWindow(size.value(), stride, size.value() / 2 * dilation);
  window.dilations = {dilation, dilation};
  const Value bias = OptionalBias(name);
  return Convolve(builder_, x, ToChannelsLast(builder_, filters), bias, window);
}

Value Layers::BatchNorm(Value x, const std::string& name) {
  return inferry::BatchNorm(
      builder_, x, -1,
      {Weight(name), Weight(name, "bias"), Weight(name, "running_mean"),
       Weight(name, "running_var"), kEpsilon});
}

Value Layers::LayerNorm(Value x, const std::string& name) {
  const Value scale = Weight(name);
  return inferry::LayerNorm(builder_, x, scale, Weight(name, "bias"), kEpsilon);
}

Value Layers::Linear(Value x, const std::string& name) {
  const Value weights = Weight(name);
  return Dense(builder_, x, weights, OptionalBias(name));
}

Value Layers::Activate(Value x, const std::string& function) {
  if (function == "relu") return Relu(builder_, x);
  if (function == "gelu") return builder_.Apply(UnaryKind::kGelu, x);
  if (function == "silu" || function == "swish")
    return builder_.Apply(UnaryKind::kSilu, x);
  return builder_.Fail(
      Unsupported("the activation \"", function,
                  "\" is not supported; relu, gelu and silu are"));
}

}  // namespace inferry
