#include <algorithm>
#include <cmath>

#include "engine/graph/compose.h"
#include "engine/passes/match.h"
#include "engine/passes/rewriter.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

// How far back a scalar factor looks for weights to join.
constexpr int kMaxHoistedSteps = 6;
// Beyond this factor either way, the weights might overflow or vanish.
constexpr double kMaxFactor = 1e12;

// x * vector, x / vector, x + vector or x - vector along the last axis.
struct ChannelStep {
  bool scales() const {
    return kind == BinaryKind::kMul || kind == BinaryKind::kDiv;
  }

  BinaryKind kind;
  int operand;  // Which of the two is x.
  Value vector;
};

bool IsTame(const Tensor& tensor, BinaryKind kind) {
  const std::vector<double> values = ToVector<double>(tensor);
  double largest = 0;
  for (const double value : values) {
    const double size = std::abs(kind == BinaryKind::kDiv ? 1 / value : value);
    if (!(size <= kMaxFactor)) return false;
    largest = std::max(largest, size);
  }
  // Batch norms often have a few dead channels, whose scales are tiny.
  return kind < BinaryKind::kMul || largest == 0 || largest >= 1 / kMaxFactor;
}

std::optional<ChannelStep> AsChannelStep(Builder& b, BinaryKind kind,
                                         const Values& inputs) {
  const int operand = b.constant(inputs[0]) ? 1 : 0;
  const bool commutes = kind == BinaryKind::kAdd || kind == BinaryKind::kMul;
  const std::optional<Tensor> tensor = b.constant(inputs[1 - operand]);
  if (kind > BinaryKind::kDiv || (operand == 1 && !commutes) || !tensor ||
      !IsFloat(tensor->dtype()) || tensor->rank() == 0) {
    return std::nullopt;
  }
  const int64_t size = tensor->size();
  if (size != tensor->shape().back() ||
      (size != 1 && b.dim(inputs[operand], -1) != size) ||
      !IsTame(*tensor, kind)) {
    return std::nullopt;
  }
  return ChannelStep{kind, operand, b.Reshape(inputs[1 - operand], {size})};
}

// `x` after `step`, if it comes from a Conv or a LayerNorm with fixed weights.
Value FoldIntoProducer(Builder& b, Value x, const ChannelStep& step) {
  std::optional<Node> node = b.producer(x);
  if (!node || !IsAnyOf<op::Conv, op::LayerNorm>(node->op)) return {};
  const auto* conv = node->as<op::Conv>();
  Value& weights = node->inputs[1];
  Value& bias = node->inputs[2];
  if ((conv != nullptr && conv->has_tail()) || !b.constant(weights) ||
      !b.constant(bias)) {
    return {};
  }
  if (step.scales()) {
    weights =
        b.Apply(step.kind, weights, AlongAxis(b, step.vector, weights, 0));
  }
  bias = b.Apply(step.kind, bias, step.vector);
  b.SetName(node->name);
  return b.Emit(node->op, node->inputs);
}

// The same for `old`, where a scalar factor may also pass back through
// movements and products, as attention's scale does to the queries' weights.
Value FoldBackwards(Rewriter& r, Value old, const ChannelStep& step,
                    int steps_left) {
  if (!r.UsedOnce(old)) return {};
  if (const Value folded = FoldIntoProducer(r, r.Map(old), step);
      folded.valid()) {
    return folded;
  }
  const Node* node = r.source().producer(old);
  if (steps_left == 0 || node == nullptr || !step.scales() ||
      r.dim(step.vector, 0) != 1 ||
      !IsAnyOf<op::Reshape, op::Transpose, op::MatMul>(node->op)) {
    return {};
  }
  Values inputs = r.Map(node->inputs);
  inputs[0] = FoldBackwards(r, node->inputs[0], step, steps_left - 1);
  if (!inputs[0].valid()) return {};
  r.SetName(node->name);
  return r.Emit(node->op, inputs);
}

// A shift of the input stays: padding would not be shifted with it.
void FoldInputScale(Builder& b, const op::Conv& conv, Values& inputs) {
  const auto made = MadeBy<op::Binary>(b, inputs[0]);
  if (!made || !b.constant(inputs[1])) return;
  const auto step = AsChannelStep(b, made->op.kind, made->inputs);
  if (!step || !step->scales()) return;
  const Dims filters = b.dims(inputs[1]);
  const Dim per_group =
      FloorDiv(Product(filters, 0, filters.size() - 1), conv.groups);
  const Value factors =
      b.Reshape(Expand(b, step->vector, {filters.back() * conv.groups}),
                {conv.groups, 1, filters.back()});
  const Value grouped =
      b.Reshape(inputs[1], {conv.groups, per_group, filters.back()});
  inputs[0] = made->inputs[step->operand];
  inputs[1] = b.Reshape(b.Apply(step->kind, grouped, factors), filters);
}

Value Fold(Rewriter& r, const Node& node, Op& /*op*/, Values& inputs) {
  if (const auto* conv = node.as<op::Conv>();
      conv != nullptr && r.UsedOnce(node.inputs[0])) {
    FoldInputScale(r, *conv, inputs);
  }
  const auto* binary = node.as<op::Binary>();
  if (binary == nullptr) return {};
  const auto step = AsChannelStep(r, binary->kind, inputs);
  if (!step) return {};
  return FoldBackwards(r, node.inputs[step->operand], *step, kMaxHoistedSteps);
}

}  // namespace

Rewritten FoldAffine(const Graph& graph) { return Rewrite(graph, Fold); }

}  // namespace inferry
