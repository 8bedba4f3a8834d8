// Activations, dropout and the softmax family.

#include <array>
#include <limits>

#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kSeluAlpha = 1.6732632423543772;
constexpr double kSeluScale = 1.0507009873554805;

Value Rectifier(Builder& b, NodeView& n) { return Relu(b, n.Input(0)); }

template <UnaryKind kKind>
Value Plain(Builder& b, NodeView& n) {
  return b.Apply(kKind, n.Input(0));
}

Value Softsign(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  return b.Div(x, Shifted(b, b.Apply(UnaryKind::kAbs, x), 1));
}

Value Activation(Builder& b, NodeView& n) {
  if (!n.Has("act_type")) return n.Refuse("act_type", "an activation");
  return n.Choice<Lowering>("act_type",
                            {{"relu", Rectifier},
                             {"sigmoid", Plain<UnaryKind::kSigmoid>},
                             {"tanh", Plain<UnaryKind::kTanh>},
                             {"softrelu", Plain<UnaryKind::kSoftplus>},
                             {"softsign", Softsign}})(b, n);
}

template <UnaryKind kKind>
Value Sloped(Builder& b, NodeView& n) {
  return b.Apply(kKind, n.Input(0), n.Float("slope", 0.25));
}

// Training draws the slope at random; inference takes its mean.
Value RandomizedRelu(Builder& b, NodeView& n) {
  return b.Apply(
      UnaryKind::kLeakyRelu, n.Input(0),
      (n.Float("lower_bound", 0.125) + n.Float("upper_bound", 0.334)) / 2);
}

Value ParametricRelu(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  Value slope = n.Input(1);
  if (const std::optional<double> single = SingleConstant(b, slope))
    return b.Apply(UnaryKind::kLeakyRelu, x, *single);
  // Its last axis lies on the channels.
  if (!CheckRank(b, slope, 1, 2)) return {};
  for (int axis = 2; axis < b.rank(x); ++axis)
    slope = Unsqueeze(b, slope, {-1});
  return b.Add(Relu(b, x),
               b.Mul(b.Apply(UnaryKind::kClamp, x, -kInfinity, 0), slope));
}

Value Selu(Builder& b, NodeView& n) {
  return Scaled(b, b.Apply(UnaryKind::kElu, n.Input(0), kSeluAlpha),
                kSeluScale);
}

Value LeakyRelu(Builder& b, NodeView& n) {
  n.Ignore({"slope", "lower_bound", "upper_bound"});  // Where not read.
  return n.Choice<Lowering>("act_type",
                            {{"leaky", Sloped<UnaryKind::kLeakyRelu>},
                             {"elu", Sloped<UnaryKind::kElu>},
                             {"gelu", Plain<UnaryKind::kGelu>},
                             {"prelu", ParametricRelu},
                             {"rrelu", RandomizedRelu},
                             {"selu", Selu}})(b, n);
}

Value HardSigmoid(Builder& b, NodeView& n) {
  return b.Apply(UnaryKind::kHardSigmoid, n.Input(0), n.Float("alpha", 0.2),
                 n.Float("beta", 0.5));
}

Value Dropout(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const double dropped = n.Float("p", 0.5);
  const Shape shared_axes = n.Ints("axes");
  if (n.Choice<bool>("mode", {{"training", true}, {"always", false}})) return x;
  if (dropped < 0 || dropped > 1) return n.Refuse("p", "0 to 1");
  const absl::StatusOr<Axes> axes = ResolveAxes(shared_axes, b.rank(x));
  if (!axes.ok()) return b.Fail(axes.status());
  Dims dims = b.dims(x);
  for (const int axis : *axes) dims[axis] = 1;
  const Value draws =
      Draw(b, op::Random::kUniform, DType::kF32, dims, n.NextSeed());
  return b.Select(Less(b, draws, b.ScalarLike(draws, dropped)),
                  b.ScalarLike(x, 0), Scaled(b, x, 1 / (1 - dropped)));
}

// With use_length, what lies past a line's length is left out and gives 0.
template <int kSign, bool kLog>
Value SoftmaxOnAxis(Builder& b, NodeView& n) {
  const DType dtype = n.ElementType("dtype", b.dtype(n.Input(0)));
  Value x =
      dtype == DType::kF64 ? b.Cast(n.Input(0), dtype) : Widened(b, n.Input(0));
  x = Scaled(b, x, kSign / n.Float("temperature", 1));
  const op::Softmax softmax = {n.Axis("axis", -1, b.rank(x)), kLog};
  if (!n.Flag("use_length")) return b.Cast(b.Emit(softmax, {x}), dtype);
  if (!n.ok()) return {};
  Dims lines = b.dims(x);
  lines[softmax.axis] = 1;
  const Value inside =
      Less(b, Positions(b, b.dim(x, softmax.axis), softmax.axis, b.rank(x)),
           b.Reshape(b.Cast(n.Input(1), DType::kI64), lines));
  x = b.Emit(softmax, {b.Select(inside, x, b.ScalarLike(x, -kInfinity))});
  return b.Cast(b.Select(inside, x, b.ScalarLike(x, 0)), dtype);
}

Value SoftmaxActivation(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  if (n.Choice<bool>("mode", {{"instance", false}, {"channel", true}}))
    return Softmax(b, x, 1);
  return Softmax(b, x, -1);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Activation", Activation},
    {"Dropout", Dropout},
    {"LeakyReLU", LeakyRelu},
    {"SoftmaxActivation", SoftmaxActivation},
    {"hard_sigmoid", HardSigmoid},
    {"log_softmax", SoftmaxOnAxis<1, true>},
    {"relu", Rectifier},
    {"sigmoid", Plain<UnaryKind::kSigmoid>},
    {"softmax", SoftmaxOnAxis<1, false>},
    {"softmin", SoftmaxOnAxis<-1, false>},
    {"softsign", Softsign},
    {"tanh", Plain<UnaryKind::kTanh>},
});

}  // namespace

Operators ActivationOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
