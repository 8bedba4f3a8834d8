#include "engine/graph/compose.h"
#include "engine/passes/match.h"
#include "engine/passes/rewriter.h"

namespace inferry {
namespace {

// x, from its mean over the last axis.
Value UnderMean(const Builder& b, Value value) {
  const auto mean = MadeBy<op::Reduce>(b, value);
  const op::Reduce wanted = {ReduceKind::kMean, {b.rank(value) - 1}};
  return mean && mean->op == wanted ? mean->inputs[0] : Value{};
}

// Matches d / sqrt(mean(d * d) + epsilon), where d is x - mean(x). FoldAffine
// brings in the scale and the shift.
Value Recognize(Rewriter& r, const Node& /*node*/, Op& op, Values& inputs) {
  if (op != Op(op::Binary{BinaryKind::kDiv})) return {};
  const Value centred = inputs[0];
  const auto [x, mean] = OperandsOf(r, centred, BinaryKind::kSub);
  const auto [variance, epsilon] =
      AsShifted(r, OperandOf(r, inputs[1], UnaryKind::kSqrt));
  if (!x.valid() || UnderMean(r, mean) != x ||
      OperandsOf(r, UnderMean(r, variance), BinaryKind::kMul) !=
          std::pair(centred, centred)) {
    return {};
  }
  const Dims channels = {r.dim(x, -1)};
  return LayerNorm(r, x, Expand(r, r.ScalarLike(x, 1), channels),
                   Expand(r, r.ScalarLike(x, 0), channels), epsilon);
}

}  // namespace

Rewritten RecognizeLayerNorm(const Graph& graph) {
  return Rewrite(graph, Recognize);
}

}  // namespace inferry
