// Finds chains of activations and arithmetic, with the movements before them
// and a reduction after them, as in a distance between two slices.

#include <algorithm>

#include "engine/backends/cpu/elementwise/elementwise_chain.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/backends/fusion/links.h"
#include "engine/backends/fusion/strided_view.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// Where an input of the chain comes from, among the fusion's nodes.
struct Source {
  size_t node;       // The first movement, or else the node that reads it.
  size_t operand;    // Of that node.
  size_t movements;  // Nodes in a row.
};

bool IsLink(const Graph& graph, const Node& node) {
  return IsVectorArithmetic(graph, node) ||
         (IsSquare(graph, node) && IsAllF32OrF64(graph, node));
}

// A node with fewer elements than `whole` stays out, or it would be repeated.
std::vector<const Node*> LinksOf(const FusionSite& site, const Type& whole) {
  return LinksAt(site, {Block::kMaxInputs, ElementwiseChain::kMaxInstructions},
                 [&](const Node& node) {
                   return IsLink(site.graph, node) &&
                          site.graph.type(node.outputs[0]) == whole;
                 });
}

absl::StatusOr<StridedLoop::Operand> OperandOf(const Source& source,
                                               const BindArgs& args) {
  const TensorType& type = args.parts[source.node].inputs[source.operand];
  ASSIGN_OR_RETURN(const StridedView view,
                   ViewThrough(type.shape, args.parts.subspan(
                                               source.node, source.movements)));
  StridedLoop::Operand operand = {SizeOf(type.dtype),
                                  ConstantShape(view.strides).value(),
                                  view.offset.value()};
  for (size_t axis = 0; axis < view.dims.size(); ++axis) {
    if (view.dims[axis] == 1) operand.strides[axis] = 0;
  }
  return operand;
}

absl::StatusOr<Launch> Bind(const ElementwiseChain& chain,
                            std::span<const Source> sources,
                            const BindArgs& args) {
  std::vector operands = {StridedLoop::Broadcasting(args.outputs[0])};
  for (const Source& source : sources) {
    ASSIGN_OR_RETURN(operands.emplace_back(), OperandOf(source, args));
  }
  if (const auto* reduce = std::get_if<op::Reduce>(&args.op)) {
    return ReductionLaunch(*reduce, chain, args.inputs[0].shape,
                           std::span(operands).subspan(1));
  }
  const StridedLoop loop(args.outputs[0].shape, operands);
  return Launch{
      [chain, loop](const RunArgs& run) {
        const auto buffers = chain.BuffersOf(run);
        return loop.Run(run, std::span(buffers).first(chain.inputs.size()),
                        [&](const Block& block) { chain.Run(block); });
      },
      loop.bytes() +
          chain.instructions.size() * sizeof(ElementwiseChain::Instruction)};
}

// Lays out a fusion: first the movements to each input, then the links.
class ChainMaker {
 public:
  ChainMaker(const FusionSite& site, const Type& whole)
      : site_(site), links_(LinksOf(site, whole)), chain_{whole.dtype} {
    for (const Node* link : links_) {
      for (const Value input : link->inputs) {
        const bool is_inner =
            std::ranges::count(links_, site.graph.producer(input)) > 0;
        if (!is_inner && NumberOf(input) == std::ssize(numbered_)) {
          AddInput(input);
        }
      }
    }
    for (const Node* link : links_) AddLink(*link);
  }

  Fusion Finish() && {
    fusion_.kernel.bind = [chain = chain_,
                           sources = sources_](const BindArgs& args) {
      return Bind(chain, sources, args);
    };
    return std::move(fusion_);
  }

 private:
  int NumberOf(Value value) const {
    return static_cast<int>(std::ranges::find(numbered_, value) -
                            numbered_.begin());
  }

  void AddInput(Value input) {
    const std::vector<const Node*> movements = MovementsTo(site_, input);
    numbered_.push_back(input);
    sources_.push_back({fusion_.nodes.size(), 0, movements.size()});
    chain_.inputs.push_back(operand_count_);
    fusion_.nodes.insert(fusion_.nodes.end(), movements.begin(),
                         movements.end());
    operand_count_ += static_cast<int>(movements.size());
  }

  void AddLink(const Node& link) {
    const Graph& graph = site_.graph;
    for (size_t i = 0; i < link.inputs.size(); ++i, ++operand_count_) {
      const Value input = link.inputs[i];
      const size_t number = NumberOf(input);
      if (number >= sources_.size() || sources_[number].movements > 0) continue;
      sources_[number] = {fusion_.nodes.size(), i, 0};
      chain_.inputs[number] = operand_count_;
      if (IsElementwise(site_.last.op) && graph.constant(input) == nullptr &&
          graph.type(input) == graph.type(site_.last.outputs[0])) {
        fusion_.kernel.overwritable_input = operand_count_;
      }
    }
    fusion_.nodes.push_back(&link);
    numbered_.push_back(link.outputs[0]);
    const int first = NumberOf(link.inputs.front());
    if (IsSquare(graph, link)) {
      chain_.instructions.push_back(
          {op::Binary{BinaryKind::kMul}, {first, first}});
    } else if (const auto* binary = link.as<op::Binary>()) {
      chain_.instructions.push_back(
          {*binary, {first, NumberOf(link.inputs.back())}});
    } else if (const auto* unary = link.as<op::Unary>()) {
      chain_.instructions.push_back({*unary, {first, first}});
    }
  }

  const FusionSite& site_;
  const std::vector<const Node*> links_;
  ElementwiseChain chain_;
  std::vector<Source> sources_;
  Values numbered_;
  int operand_count_ = 0;
  Fusion fusion_ = {.kernel = {.method = "one pass"}};
};

}  // namespace

Fused FuseElementwise(const FusionSite& site) {
  const Graph& graph = site.graph;
  const Node& last = site.last;
  const bool reduces =
      IsAnyOf<op::Reduce>(last.op) && IsAllF32OrF64(graph, last);
  if (!reduces && !IsLink(graph, last)) return std::nullopt;
  const Type& whole = graph.type(reduces ? last.inputs[0] : last.outputs[0]);
  Fusion fusion = ChainMaker(site, whole).Finish();
  // One f32 operation needs no pieces.
  if (fusion.nodes.size() == 1 &&
      (reduces || (whole.dtype == DType::kF32 && !IsSquare(graph, last)))) {
    return std::nullopt;
  }
  return fusion;
}

}  // namespace inferry::cpu
