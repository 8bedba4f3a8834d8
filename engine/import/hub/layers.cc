#include "engine/import/hub/layers.h"

#include <cmath>

#include "engine/base/status.h"
#include "engine/graph/compose.h"

namespace inferry {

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

Value Layers::LayerNorm(Value x, const std::string& name, double epsilon) {
  // As checkpoints that came from TensorFlow have them.
  const bool is_greek = weights_.Has(name + ".gamma");
  const Value scale = Weight(name, is_greek ? "gamma" : "weight");
  return inferry::LayerNorm(builder_, x, scale,
                            Weight(name, is_greek ? "beta" : "bias"), epsilon);
}

Value Layers::PartOfLinear(Value x, const std::string& name, int part,
                           int parts) {
  const auto read = [&](const std::string& tensor) -> absl::StatusOr<Tensor> {
    ASSIGN_OR_RETURN(const Tensor all, weights_.ReadFloats(tensor));
    if (all.rank() == 0 || all.shape()[0] % parts != 0)
      return Invalid("tensor \"", tensor, "\" is ", TypeString(all),
                     ", and not ", parts, " equal parts");
    const int64_t rows = all.shape()[0] / parts;
    return all.Rows(part * rows, rows);
  };
  if (!ok()) return {};
  builder_.SetName(name);
  const Value weights = builder_.Constant(read(name + ".weight"));
  return Dense(builder_, x, weights,
               weights_.Has(name + ".bias")
                   ? builder_.Constant(read(name + ".bias"))
                   : Value());
}

Value Layers::Attend(const Projections& in, const std::string& name,
                     int64_t heads, const char* heads_key) {
  Builder& b = builder_;
  b.SetName(name);
  const Dim width = b.dim(in.queries, -1);
  if (!ok()) return {};
  if (heads < 1 || width.value() % heads != 0) {
    return b.Fail(Invalid(heads_key, " is ", heads,
                          ", which does not divide the model's width, ",
                          width.value()));
  }
  const int64_t depth = width.value() / heads;
  const auto split = [&](Value x, const Axes& order) {
    return b.Transpose(b.Reshape(x, {b.dim(x, 0), b.dim(x, 1), heads, depth}),
                       order);
  };
  const Value scale = b.Scalar(DType::kF32, 1 / std::sqrt(depth));
  const Value queries = split(b.Mul(in.queries, scale), {0, 2, 1, 3});
  Value scores = MatMul(b, queries, split(in.keys, {0, 2, 3, 1}));
  if (in.padding.valid()) scores = b.Add(scores, in.padding);
  const Value shares = Softmax(b, scores, -1);
  const Value mixed = MatMul(b, shares, split(in.values, {0, 2, 1, 3}));
  return b.Reshape(b.Transpose(mixed, {0, 2, 1, 3}), b.dims(in.queries));
}

Value Layers::VitAttention(Value x, const std::string& name, int64_t heads) {
  const auto project = [&](const char* part) {
    return Linear(x, name + ".attention." + part);
  };
  return Linear(Attend({project("query"), project("key"), project("value")},
                       name, heads, "num_attention_heads"),
                name + ".output.dense");
}

Value Layers::Activate(Value x, const std::string& function) {
  if (function == "relu") return Relu(builder_, x);
  if (function == "gelu") return builder_.Apply(UnaryKind::kGelu, x);
  if (function == "gelu_new" || function == "gelu_fast" ||
      function == "gelu_pytorch_tanh")
    return builder_.Apply(UnaryKind::kGeluTanh, x);
  if (function == "tanh") return builder_.Apply(UnaryKind::kTanh, x);
  if (function == "silu" || function == "swish")
    return builder_.Apply(UnaryKind::kSilu, x);
  return builder_.Fail(Unsupported(
      "the activation \"", function,
      "\" is not supported; relu, gelu, gelu_new, tanh and silu are"));
}

}  // namespace inferry
