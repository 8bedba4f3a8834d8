#include <algorithm>

#include "engine/passes/match.h"
#include "engine/passes/rewriter.h"

namespace inferry {
namespace {

// The convolution that made `old`, if nothing else needs its result.
std::optional<Made<op::Conv>> OpenConv(Rewriter& r, Value old) {
  if (!r.UsedOnce(old)) return std::nullopt;
  auto conv = MadeBy<op::Conv>(r, r.Map(old));
  return conv && !conv->op.final_activation ? conv : std::nullopt;
}

Value Emit(Rewriter& r, const Made<op::Conv>& conv) {
  r.SetName(conv.name);
  return r.Emit(conv.op, conv.inputs);
}

Value FuseActivation(Rewriter& r, const op::Unary& activation, Value old) {
  auto conv = OpenConv(r, old);
  if (!conv || (conv->op.activation && !conv->op.residual)) return {};
  (conv->op.residual ? conv->op.final_activation : conv->op.activation) =
      activation;
  return Emit(r, *conv);
}

Value FuseResidual(Rewriter& r, Values old) {
  if (r.type(r.Map(old[0])) != r.type(r.Map(old[1]))) return {};
  // Of two convolutions the later takes it, so that neither is put off.
  if (old[0].id < old[1].id) std::swap(old[0], old[1]);
  for (const int i : {0, 1}) {
    auto conv = OpenConv(r, old[i]);
    if (!conv || conv->op.residual) continue;
    conv->op.residual = true;
    conv->inputs.push_back(r.Map(old[1 - i]));
    return Emit(r, *conv);
  }
  return {};
}

Value Fuse(Rewriter& r, const Node& node, Op& op, Values& /*inputs*/) {
  if (const auto* activation = node.as<op::Unary>()) {
    return FuseActivation(r, *activation, node.inputs[0]);
  }
  return op == Op(op::Binary{BinaryKind::kAdd}) ? FuseResidual(r, node.inputs)
                                                : Value{};
}

}  // namespace

Rewritten FuseTails(const Graph& graph) { return Rewrite(graph, Fuse); }

}  // namespace inferry
