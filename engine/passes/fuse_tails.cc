#include <limits>
#include <utility>

#include "engine/passes/match.h"
#include "engine/passes/rewriter.h"
#include "engine/tensor/convert.h"
#include "engine/tensor/numeric_checks.h"

namespace inferry {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A convolution with a longer tail, or none.
using Fused = std::optional<Made<op::Conv>>;

// The convolution that made `old`, if it has only so many uses.
Fused OpenConv(Rewriter& r, Value old, int uses = 1) {
  if (r.UseCount(old) != uses) return std::nullopt;
  auto conv = MadeBy<op::Conv>(r, r.Map(old));
  return conv && !conv->op.final_activation ? conv : std::nullopt;
}

std::optional<op::Unary>& NextActivation(op::Conv& conv) {
  return conv.residual || conv.activation ? conv.final_activation
                                          : conv.activation;
}

Fused WithActivation(Rewriter& r, const Node& node) {
  const auto* activation = node.as<op::Unary>();
  Fused conv = activation != nullptr ? OpenConv(r, node.inputs[0]) : Fused();
  if (!conv ||
      (activation->kind == UnaryKind::kLeakyRelu && !conv->op.slopes.empty()))
    return std::nullopt;
  NextActivation(conv->op) = *activation;
  return conv;
}

Fused WithResidual(Rewriter& r, const Node& node) {
  Values old = node.inputs;
  if (node.op != Op(op::Binary{BinaryKind::kAdd}) ||
      r.type(r.Map(old[0])) != r.type(r.Map(old[1])))
    return std::nullopt;
  // Of two convolutions the later takes it, so that neither is put off.
  if (old[0].id < old[1].id) std::swap(old[0], old[1]);
  for (const int i : {0, 1}) {
    Fused conv = OpenConv(r, old[i]);
    if (!conv || conv->op.residual) continue;
    conv->op.residual = true;
    conv->inputs.push_back(r.Map(old[1 - i]));
    return conv;
  }
  return std::nullopt;
}

// The node that made `old`, if that is `op` and has no other use.
const Node* SoleUseOf(const Rewriter& r, Value old, const Op& op) {
  const Node* node = r.source().producer(old);
  return node != nullptr && node->op == op && r.UsedOnce(old) ? node : nullptr;
}

// Importers write a PReLU as max(x, 0) + min(x, 0) * slopes.
Fused WithSlopes(Rewriter& r, const Node& node) {
  if (node.op != Op(op::Binary{BinaryKind::kAdd})) return std::nullopt;
  const Node* above =
      SoleUseOf(r, node.inputs[0], op::Unary{UnaryKind::kClamp, 0, kInfinity});
  const Node* scaled =
      SoleUseOf(r, node.inputs[1], op::Binary{BinaryKind::kMul});
  if (above == nullptr || scaled == nullptr) return std::nullopt;
  const Node* below = SoleUseOf(r, scaled->inputs[0],
                                op::Unary{UnaryKind::kClamp, -kInfinity, 0});
  const Tensor* slopes = r.source().constant(scaled->inputs[1]);
  if (below == nullptr || below->inputs != above->inputs || slopes == nullptr ||
      slopes->dtype() != DType::kF32)
    return std::nullopt;
  Fused conv = OpenConv(r, above->inputs[0], 2);
  if (!conv || slopes->size() != slopes->shape().back() ||
      r.dim(conv->inputs[1], 0) != slopes->size() ||
      (conv->op.activation &&
       conv->op.activation->kind == UnaryKind::kLeakyRelu))
    return std::nullopt;
  conv->op.slopes = ToVector<float>(*slopes);
  if (!AllFinite(conv->op.slopes)) return std::nullopt;
  NextActivation(conv->op) = {UnaryKind::kLeakyRelu};
  return conv;
}

}  // namespace

Rewritten FuseTails(const Graph& graph) {
  return Rewrite(graph, [](Rewriter& r, const Node& node, Op&, Values&) {
    Fused conv = WithActivation(r, node);
    if (!conv) conv = WithResidual(r, node);
    if (!conv || (conv->op.final_activation && !conv->op.residual))
      return Value{};
    r.SetName(conv->name);
    return r.Emit(conv->op, conv->inputs);
  });
}

// A layer takes the name of the last node that it absorbs, whose values it
// gives: `inferry compare` finds its counterpart by that.
Rewritten FuseCpuTails(const Graph& graph) {
  return Rewrite(graph, [](Rewriter& r, const Node& node, Op&, Values&) {
    for (const auto fuse : {WithSlopes, WithActivation, WithResidual}) {
      if (const Fused conv = fuse(r, node))
        return r.Emit(conv->op, conv->inputs);
    }
    return Value{};
  });
}

}  // namespace inferry
