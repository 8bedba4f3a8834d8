#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "engine/base/status.h"
#include "engine/passes/rewriter.h"

namespace inferry {
namespace {

template <Rewritten (*kOptimize)(std::shared_ptr<const Graph>)>
Rewritten OptimizeSubgraphs(const Graph& graph) {
  return Rewrite(graph, [](Rewriter& r, const Node&, Op& op, Values&) {
    for (std::shared_ptr<const Graph>* branch : SubgraphsOf(op)) {
      Rewritten optimized = kOptimize(*branch);
      if (!optimized.ok()) return r.Fail(optimized.status());
      *branch = *std::move(optimized);
    }
    return Value{};
  });
}

template <typename... Ops>
bool Has(const Graph& graph) {
  return std::ranges::any_of(
      graph.nodes(), [](const Node& node) { return IsAnyOf<Ops...>(node.op); });
}

bool HasHalves(const Graph& graph) {
  for (int id = 0; id < graph.value_count(); ++id) {
    const DType dtype = graph.type({id}).dtype;
    if (dtype == DType::kF16 || dtype == DType::kBF16) return true;
  }
  return false;
}

// A pass copies the graph, so it runs only where it may find something.
struct Pass {
  Rewritten (*run)(const Graph&);
  bool (*concerns)(const Graph&) = [](const Graph&) { return true; };
};

constexpr auto kHasLevels = Has<op::Quantize, op::Dequantize, op::IntegerConv>;

// Patterns are found before folding takes their constants away. A layer norm
// over the channels of a feature map shows only once those come last.
constexpr auto kPasses = std::to_array<Pass>({
    {OptimizeSubgraphs<Optimize>, Has<op::If, op::Loop>},
    {WidenHalves, HasHalves},
    {KeepLevels, kHasLevels},
    {FormIntegerConvs, kHasLevels},
    {DropIdentityGathers, Has<op::Gather, op::GatherNd>},
    {RecognizeActivations},
    {RecognizeLayerNorm, Has<op::Reduce>},
    {SinkTransposes, Has<op::Transpose>},
    {RecognizeLayerNorm, Has<op::Reduce>},
    {FoldAffine},
    {GatherOneHot, Has<op::Cast>},
    {FuseLevels, kHasLevels},
    {FoldPads, Has<op::Pad>},
    {MergeSlices, Has<op::Slice>},
    {FoldSpaceToDepth, Has<op::Slice>},
    {SeparatePools, Has<op::Pool>},
    {FuseTails},
    {JoinChannelPads, Has<op::Pad>},
    {ReshapeIdleTransposes, Has<op::Transpose>},
});

bool HasActivationAfterConv(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    const Node* before =
        IsAnyOf<op::Unary>(node.op) ? graph.producer(node.inputs[0]) : nullptr;
    return before != nullptr && IsAnyOf<op::Conv>(before->op);
  });
}

constexpr auto kCpuPasses = std::to_array<Pass>({
    {OptimizeSubgraphs<OptimizeForCpu>, Has<op::If, op::Loop>},
    {MergeSiblings, HasThinSiblings},
    {FuseCpuTails, HasActivationAfterConv},
});

Rewritten RunPasses(std::span<const Pass> passes,
                    std::shared_ptr<const Graph> graph) {
  for (const Pass& pass : passes) {
    if (!pass.concerns(*graph)) continue;
    ASSIGN_OR_RETURN(graph, pass.run(*graph));
  }
  return graph;
}

}  // namespace

Rewritten Optimize(std::shared_ptr<const Graph> graph) {
  return RunPasses(kPasses, std::move(graph));
}

Rewritten OptimizeForCpu(std::shared_ptr<const Graph> graph) {
  return RunPasses(kCpuPasses, std::move(graph));
}

}  // namespace inferry
