#include "engine/import/native/operations.h"

#include <algorithm>
#include <utility>

#include "engine/base/status.h"

namespace inferry::native {
namespace {

using Attributes = std::vector<Attribute>;

template <typename T>
Choice Among(T& place, const std::vector<std::pair<T, const char*>>& names) {
  Choice choice;
  for (const auto& [value, name] : names) {
    if (value == place) choice.chosen = name;
  }
  choice.choose = [&place, names](const std::string& wanted) {
    for (const auto& [value, name] : names) {
      if (wanted != name) continue;
      place = value;
      return true;
    }
    return false;
  };
  return choice;
}

Choice ChoiceOf(UnaryKind& kind) {
  using enum UnaryKind;
  return Among(kind, {{kAbs, "abs"},
                      {kNeg, "neg"},
                      {kSign, "sign"},
                      {kClamp, "clamp"},
                      {kExp, "exp"},
                      {kLog, "log"},
                      {kSqrt, "sqrt"},
                      {kFloor, "floor"},
                      {kCeil, "ceil"},
                      {kRound, "round"},
                      {kSin, "sin"},
                      {kCos, "cos"},
                      {kTan, "tan"},
                      {kAsin, "asin"},
                      {kAcos, "acos"},
                      {kAtan, "atan"},
                      {kErf, "erf"},
                      {kTanh, "tanh"},
                      {kSigmoid, "sigmoid"},
                      {kSoftplus, "softplus"},
                      {kLeakyRelu, "leaky_relu"},
                      {kElu, "elu"},
                      {kHardSigmoid, "hard_sigmoid"},
                      {kHardSwish, "hard_swish"},
                      {kSilu, "silu"},
                      {kGelu, "gelu"},
                      {kGeluTanh, "gelu_tanh"}});
}

Choice ChoiceOf(BinaryKind& kind) {
  using enum BinaryKind;
  return Among(kind, {{kAdd, "add"},
                      {kSub, "sub"},
                      {kMul, "mul"},
                      {kDiv, "div"},
                      {kPow, "pow"},
                      {kMod, "mod"},
                      {kRemainder, "remainder"},
                      {kMin, "min"},
                      {kMax, "max"},
                      {kBitAnd, "bit_and"},
                      {kEqual, "equal"},
                      {kLess, "less"},
                      {kLessOrEqual, "less_or_equal"}});
}

Choice ChoiceOf(ReduceKind& kind) {
  using enum ReduceKind;
  return Among(kind, {{kSum, "sum"},
                      {kMean, "mean"},
                      {kProduct, "product"},
                      {kMin, "min"},
                      {kMax, "max"}});
}

Choice ChoiceOf(std::optional<ReduceKind>& combine) {
  using enum ReduceKind;
  return Among(combine, {{std::nullopt, "replace"},
                         {kSum, "sum"},
                         {kProduct, "product"},
                         {kMin, "min"},
                         {kMax, "max"}});
}

Choice ChoiceOf(PadMode& mode) {
  using enum PadMode;
  return Among(mode, {{kConstant, "constant"},
                      {kEdge, "edge"},
                      {kReflect, "reflect"},
                      {kWrap, "wrap"}});
}

Choice ChoiceOf(Interpolation& interpolation) {
  using enum Interpolation;
  return Among(interpolation,
               {{kNearest, "nearest"}, {kLinear, "linear"}, {kCubic, "cubic"}});
}

Choice ChoiceOf(Ties& ties) {
  return Among(ties, {{Ties::kToEven, "to_even"}, {Ties::kAway, "away"}});
}

Choice ChoiceOf(op::Pool::Kind& kind) {
  using enum op::Pool::Kind;
  return Among(kind, {{kMax, "max"},
                      {kAverage, "average"},
                      {kAverageWithPadding, "average_with_padding"}});
}

Choice ChoiceOf(op::Resize::Coordinates& coordinates) {
  using enum op::Resize::Coordinates;
  return Among(coordinates, {{kHalfPixel, "half_pixel"},
                             {kHalfPixelSymmetric, "half_pixel_symmetric"},
                             {kHalfPixelOrFirst, "half_pixel_or_first"},
                             {kHalfPixelUnshifted, "half_pixel_unshifted"},
                             {kAlignCorners, "align_corners"},
                             {kAsymmetric, "asymmetric"}});
}

Choice ChoiceOf(op::Resize::Rounding& rounding) {
  using enum op::Resize::Rounding;
  return Among(rounding, {{kHalfDown, "half_down"},
                          {kHalfUp, "half_up"},
                          {kDown, "down"},
                          {kUp, "up"}});
}

Choice ChoiceOf(op::Random::Kind& kind) {
  using enum op::Random::Kind;
  return Among(kind, {{kUniform, "uniform"},
                      {kNormal, "normal"},
                      {kGamma, "gamma"},
                      {kPoisson, "poisson"}});
}

// Each of these binds all the members, so that a new one cannot be forgotten.

Attributes With(Window& window, Attributes others) {
  auto& [size, strides, dilations, before, after] = window;
  others.insert(others.end(), {{"window", &size},
                               {"strides", &strides},
                               {"dilations", &dilations},
                               {"pad_before", &before},
                               {"pad_after", &after}});
  return others;
}

Attributes Of(op::Unary& op) {
  auto& [kind, alpha, beta] = op;
  return {{"kind", ChoiceOf(kind)}, {"alpha", &alpha}, {"beta", &beta}};
}

Attributes Of(op::Binary& op) {
  auto& [kind] = op;
  return {{"kind", ChoiceOf(kind)}};
}

Attributes Of(op::Cast& op) {
  auto& [to] = op;
  return {{"to", &to}};
}

Attributes Of(op::Quantize& op) {
  auto& [ties] = op;
  return {{"ties", ChoiceOf(ties)}};
}

Attributes Of(op::Reinterpret& op) {
  auto& [to] = op;
  return {{"to", &to}};
}

Attributes Of(op::Check& op) {
  auto& [message] = op;
  return {{"message", &message}};
}

Attributes Of(op::Reshape& op) {
  auto& [sizes] = op;
  return {{"sizes", &sizes}};
}

Attributes Of(op::Transpose& op) {
  auto& [order] = op;
  return {{"order", &order}};
}

Attributes Of(op::Slice& op) {
  auto& [starts, steps, sizes] = op;
  return {{"starts", &starts}, {"steps", &steps}, {"sizes", &sizes}};
}

Attributes Of(op::Concat& op) {
  auto& [axis] = op;
  return {{"axis", &axis}};
}

Attributes Of(op::Broadcast& op) {
  auto& [sizes] = op;
  return {{"sizes", &sizes}};
}

Attributes Of(op::Pad& op) {
  auto& [mode, before, after] = op;
  return {{"mode", ChoiceOf(mode)}, {"before", &before}, {"after", &after}};
}

Attributes Of(op::Gather& op) {
  auto& [axis] = op;
  return {{"axis", &axis}};
}

Attributes Of(op::GatherElements& op) {
  auto& [axis] = op;
  return {{"axis", &axis}};
}

Attributes Of(op::ScatterElements& op) {
  auto& [axis, combine] = op;
  return {{"axis", &axis}, {"combine", ChoiceOf(combine)}};
}

Attributes Of(op::GatherNd& op) {
  auto& [batch_axes] = op;
  return {{"batch_axes", &batch_axes}};
}

Attributes Of(op::ScatterNd& op) {
  auto& [combine] = op;
  return {{"combine", ChoiceOf(combine)}};
}

Attributes Of(op::Reduce& op) {
  auto& [kind, axes] = op;
  return {{"kind", ChoiceOf(kind)}, {"axes", &axes}};
}

Attributes Of(op::CumulativeSum& op) {
  auto& [axis] = op;
  return {{"axis", &axis}};
}

Attributes Of(op::TopK& op) {
  auto& [axis, k, largest] = op;
  return {{"axis", &axis}, {"k", &k}, {"largest", &largest}};
}

Attributes Of(op::Softmax& op) {
  auto& [axis, log] = op;
  return {{"axis", &axis}, {"log", &log}};
}

Attributes Of(op::LayerNorm& op) {
  auto& [epsilon] = op;
  return {{"epsilon", &epsilon}};
}

Attributes Of(op::Attention& op) {
  auto& [heads, reach] = op;
  return {{"heads", &heads}, {"reach", &reach}};
}

Attributes Of(op::Resize& op) {
  auto& [sizes, interpolation, coordinates, rounding, cubic_a, exclude_outside,
         antialias] = op;
  return {{"sizes", &sizes},
          {"interpolation", ChoiceOf(interpolation)},
          {"coordinates", ChoiceOf(coordinates)},
          {"rounding", ChoiceOf(rounding)},
          {"cubic_a", &cubic_a},
          {"exclude_outside", &exclude_outside},
          {"antialias", &antialias}};
}

Attributes Of(op::GridSample& op) {
  auto& [interpolation, outside, align_corners] = op;
  return {{"interpolation", ChoiceOf(interpolation)},
          {"outside", ChoiceOf(outside)},
          {"align_corners", &align_corners}};
}

Attributes Of(op::RoiAlign& op) {
  auto& [height, width, samples, scale, half_pixel, largest] = op;
  return {{"height", &height},         {"width", &width},
          {"samples", &samples},       {"scale", &scale},
          {"half_pixel", &half_pixel}, {"largest", &largest}};
}

Attributes Of(op::RoiPool& op) {
  auto& [height, width, scale] = op;
  return {{"height", &height}, {"width", &width}, {"scale", &scale}};
}

Attributes Of(op::Survivors& op) {
  auto& [overlap, most] = op;
  return {{"overlap", &overlap}, {"most", &most}};
}

Attributes Of(op::Iota& op) {
  auto& [count] = op;
  return {{"count", &count}};
}

Attributes Of(op::SizeValues& op) {
  auto& [dtype, shape, values] = op;
  return {{"dtype", &dtype}, {"shape", &shape}, {"values", &values}};
}

Attributes Of(op::ReadSizes& op) {
  auto& [symbols] = op;
  return {{"symbols", &symbols}};
}

Attributes Of(op::NonZero& op) {
  auto& [count] = op;
  return {{"count", &count}};
}

Attributes Of(op::NonMaxSuppression& op) {
  auto& [count] = op;
  return {{"count", &count}};
}

Attributes Of(op::If& op) {
  auto& [then_branch, else_branch, results, symbols] = op;
  return {{"then_branch", &then_branch},
          {"else_branch", &else_branch},
          {"results", &results},
          {"symbols", &symbols}};
}

Attributes Of(op::Loop& op) {
  auto& [body, carried, results, symbols] = op;
  return {{"body", &body},
          {"carried", &carried},
          {"results", &results},
          {"symbols", &symbols}};
}

Attributes Of(op::Conv& op) {
  auto& [window, groups, activation, residual, final_activation, slopes] = op;
  return With(window, {{"groups", &groups}});
}

Attributes Of(op::Pool& op) {
  auto& [kind, window, round_up] = op;
  return With(window, {{"kind", ChoiceOf(kind)}, {"round_up", &round_up}});
}

Attributes Of(op::Random& op) {
  auto& [kind, dtype, sizes, seed, runs] = op;
  return {{"kind", ChoiceOf(kind)},
          {"dtype", &dtype},
          {"sizes", &sizes},
          {"seed", &seed}};
}

struct NamedOp {
  const char* name;
  Op op;
};

const std::vector<NamedOp>& NamedOps() {
  static const auto* const kOps =
      new std::vector<NamedOp>{{"unary", op::Unary{}},
                               {"binary", op::Binary{}},
                               {"select", op::Select{}},
                               {"cast", op::Cast{}},
                               {"quantize", op::Quantize{}},
                               {"dequantize", op::Dequantize{}},
                               {"reinterpret", op::Reinterpret{}},
                               {"check", op::Check{}},
                               {"reshape", op::Reshape{}},
                               {"transpose", op::Transpose{}},
                               {"slice", op::Slice{}},
                               {"concat", op::Concat{}},
                               {"broadcast", op::Broadcast{}},
                               {"pad", op::Pad{}},
                               {"gather", op::Gather{}},
                               {"gather_elements", op::GatherElements{}},
                               {"scatter_elements", op::ScatterElements{}},
                               {"gather_nd", op::GatherNd{}},
                               {"scatter_nd", op::ScatterNd{}},
                               {"reduce", op::Reduce{}},
                               {"cumulative_sum", op::CumulativeSum{}},
                               {"top_k", op::TopK{}},
                               {"softmax", op::Softmax{}},
                               {"layer_norm", op::LayerNorm{}},
                               {"fourier", op::Fourier{}},
                               {"mat_mul", op::MatMul{}},
                               {"attention", op::Attention{}},
                               {"conv", op::Conv{}},
                               {"pool", op::Pool{}},
                               {"resize", op::Resize{}},
                               {"grid_sample", op::GridSample{}},
                               {"roi_align", op::RoiAlign{}},
                               {"roi_pool", op::RoiPool{}},
                               {"survivors", op::Survivors{}},
                               {"iota", op::Iota{}},
                               {"size_values", op::SizeValues{}},
                               {"random", op::Random{}},
                               {"read_sizes", op::ReadSizes{}},
                               {"non_zero", op::NonZero{}},
                               {"non_max_suppression", op::NonMaxSuppression{}},
                               {"if", op::If{}},
                               {"loop", op::Loop{}}};
  return *kOps;
}

}  // namespace

absl::StatusOr<const char*> NameOf(const Op& op) {
  const auto* conv = std::get_if<op::Conv>(&op);
  for (const NamedOp& named : NamedOps()) {
    if (named.op.index() == op.index() &&
        (conv == nullptr || !conv->has_tail()))
      return named.name;
  }
  return Unsupported(Describe(op), " cannot be saved");
}

std::optional<Op> OpNamed(const std::string& name) {
  const auto found = std::ranges::find(NamedOps(), name, &NamedOp::name);
  if (found == NamedOps().end()) return std::nullopt;
  Op op = found->op;
  if (auto* random = std::get_if<op::Random>(&op))
    random->runs = std::make_shared<std::atomic<uint64_t>>(0);
  return op;
}

std::vector<Attribute> AttributesOf(Op& op) {
  return std::visit(
      [](auto& one) {
        if constexpr (requires { Of(one); }) {
          return Of(one);
        } else {
          return Attributes{};
        }
      },
      op);
}

Choice ChoiceOf(DimFormula::Kind& kind) {
  using enum DimFormula::Kind;
  return Among(kind, {{kSum, "sum"},
                      {kProduct, "product"},
                      {kFloorDiv, "floor_div"},
                      {kMin, "min"},
                      {kMax, "max"},
                      {kBroadcast, "broadcast"},
                      {kIfNegative, "if_negative"}});
}

}  // namespace inferry::native
