// Chooses the layers that run together a few rows at a time: a depthwise
// convolution with the pointwise ones around it, and those on either side of a
// map that is too large for the cache.

#include <algorithm>
#include <deque>

#include "engine/backends/cpu/conv/row_stage.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// Each group of rows reads all of the weights, so they must stay in cache.
constexpr int64_t kMaxLayerWeights = int64_t{1} << 16;
constexpr size_t kMaxLayers = 8;
// From this many channels, Winograd's method may be faster.
constexpr int64_t kWinogradChannels = 16;

enum class Kind : uint8_t { kOther, kPointwise, kDepthwise, kStem, kPool };

Kind KindOf(const Graph& graph, const Node* node) {
  if (node == nullptr || !IsAnyOf<op::Conv, op::Pool>(node->op) ||
      !IsAllF32(graph, *node) || graph.type(node->outputs[0]).rank() != 4) {
    return Kind::kOther;
  }
  const auto* conv = node->as<op::Conv>();
  if (conv == nullptr) return Kind::kPool;
  if (!HasConstantWeights(graph, *node)) return Kind::kOther;
  if (conv->window.rank() == 2 && IsDepthwise(graph, *node)) {
    return conv->residual ? Kind::kOther : Kind::kDepthwise;
  }
  const Tensor& filters = *graph.constant(node->inputs[1]);
  if (filters.size() > kMaxLayerWeights) return Kind::kOther;
  if (DenseLayer::Runs(graph, *node) &&
      ElementCount(conv->window.strides) == 1) {
    return Kind::kPointwise;
  }
  return SuitsWindowedConv(*conv) && filters.shape().back() < kWinogradChannels
             ? Kind::kStem
             : Kind::kOther;
}

// Open sizes are taken as those of a typical trunk.
bool MakesLargeMap(const Graph& graph, const Node& node) {
  constexpr int64_t kLargeFloats = 192 << 10;
  constexpr int64_t kMinRows = 32;
  const Dims& dims = graph.type(node.outputs[0]).dims;
  const std::optional<Shape> map = ConstantShape({dims[1], dims[2], dims[3]});
  if (map) return ElementCount(*map) >= kLargeFloats && (*map)[0] >= kMinRows;
  return KindOf(graph, &node) == Kind::kStem || dims[3].highest() <= 32;
}

// A chain, as it grows from its last layer backwards.
class Chain {
 public:
  explicit Chain(const FusionSite& site) : site_(site) {
    const Node* node = &site.last;
    while (node != nullptr) {
      Prepend(*node);
      node = site.SoleProducer(node->inputs[0]);
      if (nodes_.size() == kMaxLayers || !Takes(node)) break;
    }
  }

  const std::deque<const Node*>& nodes() const { return nodes_; }

 private:
  void Prepend(const Node& node) {
    nodes_.push_front(&node);
    const auto* conv = node.as<op::Conv>();
    const Window& window =
        conv != nullptr ? conv->window : node.as<op::Pool>()->window;
    if (window.rank() == 0 || window.extent(0) * window.strides[0] == 1) return;
    ++windows_;
    const auto stride = static_cast<double>(window.strides[0]);
    shared_rows_ += (static_cast<double>(window.extent(0)) / stride - 1) /
                    std::exchange(stride_, stride_ * stride);
  }

  bool Takes(const Node* node) const {
    const Graph& graph = site_.graph;
    const Kind kind = KindOf(graph, node);
    const Kind next = KindOf(graph, nodes_.front());
    if (kind == Kind::kOther ||
        (kind != Kind::kPool && node->as<op::Conv>()->residual)) {
      return false;
    }
    if (kind == Kind::kDepthwise && next == Kind::kPointwise) return true;
    // A layer between two depthwise ones goes with the first.
    if (kind == Kind::kPointwise && next == Kind::kDepthwise && windows_ <= 1 &&
        KindOf(graph, site_.SoleProducer(node->inputs[0])) !=
            Kind::kDepthwise) {
      return true;
    }
    // Beyond these, threads would repeat much work, or have few rows to share.
    return shared_rows_ <= 2 && stride_ <= 4 && MakesLargeMap(graph, *node);
  }

  const FusionSite& site_;
  std::deque<const Node*> nodes_;
  int windows_ = 0;
  // Rows of the chain's input for each of its output.
  double stride_ = 1;
  // The input that two bands both read, counted in rows of the output.
  double shared_rows_ = 0;
};

absl::StatusOr<RowLayer> LayerOf(const Graph& graph, const Node& node,
                                 bool planar) {
  switch (KindOf(graph, &node)) {
    case Kind::kPointwise:
      return PointwiseRows(graph, node);
    case Kind::kDepthwise:
      return DepthwiseRows(graph, node);
    case Kind::kStem:
      return WindowedRows(graph, node, planar);
    default:
      return PoolRows();
  }
}

}  // namespace

Fused FuseRows(const FusionSite& site) {
  const Graph& graph = site.graph;
  if (KindOf(graph, &site.last) == Kind::kOther) return std::nullopt;
  const Chain chain(site);
  if (chain.nodes().size() == 1) return std::nullopt;
  const Node& first = *chain.nodes().front();
  const Node* transposition = KindOf(graph, &first) == Kind::kStem
                                  ? PlanarSource(site, first)
                                  : nullptr;
  const bool planar = transposition != nullptr;

  Fusion fusion = {.kernel = {.method = "row by row",
                              .reads_pitched = !planar,
                              .writes_pitched = true}};
  Kernel& kernel = fusion.kernel;
  if (planar) fusion.nodes.push_back(transposition);
  std::vector<RowLayer> layers;
  int operand = planar ? 1 : 0;
  for (const Node* node : chain.nodes()) {
    ASSIGN_OR_RETURN(layers.emplace_back(),
                     LayerOf(graph, *node, planar && node == &first));
    kernel.weight_bytes += layers.back().weight_bytes;
    if (const auto* conv = node->as<op::Conv>()) {
      kernel.absorbed_inputs.push_back(operand + 1);
      kernel.absorbed_inputs.push_back(operand + 2);
      if (conv->residual) kernel.overwritable_input = operand + 3;
    }
    operand += static_cast<int>(node->inputs.size());
    fusion.nodes.push_back(node);
  }
  kernel.bind = [layers, residual = kernel.overwritable_input](
                    const BindArgs& args) -> absl::StatusOr<Launch> {
    const auto parts = args.parts.last(layers.size());
    std::vector<RowStagePtr> stages;
    for (size_t i = 0; i < layers.size(); ++i) {
      ASSIGN_OR_RETURN(stages.emplace_back(), layers[i].bind(parts[i]));
    }
    return RowChainLaunch(stages, args.outputs[0].shape.front(), residual);
  };
  return fusion;
}

}  // namespace inferry::cpu
