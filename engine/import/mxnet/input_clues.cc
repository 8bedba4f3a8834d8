#include "engine/import/mxnet/input_clues.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "engine/import/mxnet/deploy_form.h"
#include "engine/import/mxnet/stated_inputs.h"

namespace inferry::mxnet_import {
namespace {

// Reads attributes as a lowering would. It is the lowering that reports faults.
class Peek {
 public:
  explicit Peek(const SymbolNode& node)
      : view_(unused_, node.name, node.op, node.attributes, {}, {}) {}
  NodeView* operator->() { return &view_; }

 private:
  Builder unused_{nullptr};
  NodeView view_;
};

bool KeepsShape(const SymbolNode& node) {
  return node.Is({"_copy", "identity", "BlockGrad", "stop_gradient", "Dropout",
                  "BatchNorm", "BatchNorm_v1", "Activation", "LeakyReLU",
                  "clip", "broadcast_add", "broadcast_sub", "broadcast_mul",
                  "broadcast_div", "Cast", "cast", "amp_cast", "Pad", "pad"}) ||
         absl::EndsWithIgnoreCase(node.op, "scalar");
}

// The way from one input, through the first reader of each value.
class Trail {
 public:
  Trail(const Checkpoint& checkpoint, const std::vector<int>& first_readers)
      : checkpoint_(checkpoint), first_readers_(first_readers) {}

  InputClue Follow(int start) {
    const SymbolNode& variable = checkpoint_.symbol.nodes[start];
    clue_.desc = {.name = variable.name, .shape = Shape(2, kOpenSize)};
    int at = first_readers_[start];
    while (at != kNoNode && Pass(checkpoint_.symbol.nodes[at]))
      at = first_readers_[at];
    if (at != kNoNode) ReadLayer(checkpoint_.symbol.nodes[at]);
    ReadAnnotations(variable);
    clue_.desc.size_names.resize(clue_.desc.shape.size());
    return clue_;
  }

 private:
  bool Pass(const SymbolNode& node) {
    is_cast_ = is_cast_ || node.Is({"Cast", "cast", "amp_cast"});
    if (!node.Is({"transpose"}) || !order_.empty()) return KeepsShape(node);
    const Shape order = Peek(node)->Ints("axes");
    const auto is_axis = [&](int64_t axis) {
      return axis >= 0 && axis < std::ssize(order);
    };
    if (order.empty() || !std::ranges::all_of(order, is_axis)) return false;
    order_ = order;
    SetRank(order.size(), /*is_certain=*/true);
    return true;
  }

  void SetRank(size_t rank, bool is_certain) {
    if (clue_.is_certain) return;
    clue_.desc.shape.assign(rank, kOpenSize);
    clue_.is_certain = is_certain;
  }

  // `axis` is the layer's, after any transposition.
  void SetSize(size_t axis, int64_t size) {
    if (!order_.empty() && axis >= order_.size()) return;
    clue_.desc.shape[order_.empty() ? axis : order_[axis]] = size;
  }

  const Tensor* WeightOf(const SymbolNode& layer) const {
    if (layer.inputs.size() < 2 || layer.inputs[1].node == kNoNode)
      return nullptr;
    const SymbolNode& weight = checkpoint_.symbol.nodes[layer.inputs[1].node];
    const auto found = checkpoint_.params.find(weight.name);
    const bool exists =
        weight.is_variable() && found != checkpoint_.params.end();
    return exists ? &found->second : nullptr;
  }

  void ReadLayer(const SymbolNode& layer) {
    const Tensor* weight = WeightOf(layer);
    const bool convolves = layer.Is({"Convolution", "Convolution_v1"});
    const bool is_dense = layer.Is({"FullyConnected"});
    Peek attributes(layer);
    if (convolves || layer.Is({"Deconvolution", "Pooling", "Pooling_v1"})) {
      const size_t spatial = attributes->Ints("kernel").size();
      SetRank(spatial == 0 ? 4 : spatial + 2,
              spatial > 0 && !attributes->Flag("global_pool"));
    } else if (layer.Is({"RNN"})) {
      SetRank(3, /*is_certain=*/true);
    } else if (!is_dense) {
      return;
    }
    if (weight == nullptr) return;
    if (!is_cast_) clue_.desc.dtype = weight->dtype();
    if (weight->rank() != std::ssize(clue_.desc.shape)) return;
    if (is_dense && weight->rank() == 2) SetSize(1, weight->shape()[1]);
    const int64_t groups = attributes->Int("num_group", 1);
    if (convolves && weight->rank() > 2 && groups > 0 &&
        groups < kMaxElements &&
        absl::StartsWith(attributes->String("layout", "NC"), "NC")) {
      SetSize(1, weight->shape()[1] * groups);
    }
  }

  // Whoever made the variable may have given it a shape or a type.
  void ReadAnnotations(const SymbolNode& variable) {
    Peek attributes(variable);
    if (const auto dtype = DTypeOfFlag(attributes->Int("__dtype__", -1));
        dtype.ok()) {
      clue_.desc.dtype = *dtype;
    }
    // Only its rank counts: MXNet lets a caller bind other sizes.
    const size_t rank = attributes->Ints("__shape__").size();
    if (rank > 0 && rank != clue_.desc.shape.size())
      SetRank(rank, /*is_certain=*/false);
  }

  const Checkpoint& checkpoint_;
  const std::vector<int>& first_readers_;
  InputClue clue_;
  Shape order_;
  bool is_cast_ = false;
};

}  // namespace

std::vector<InputClue> FindClues(const Checkpoint& checkpoint,
                                 const std::vector<std::string>& names) {
  const std::vector<SymbolNode>& nodes = checkpoint.symbol.nodes;
  // Only a layer's first input is its data.
  std::vector<int> first_readers(nodes.size(), kNoNode);
  std::map<std::string, int> variables;
  for (int i = static_cast<int>(nodes.size()); i-- > 0;) {
    if (nodes[i].is_variable()) variables[nodes[i].name] = i;
    if (!nodes[i].inputs.empty() && nodes[i].inputs[0].node != kNoNode)
      first_readers[nodes[i].inputs[0].node] = i;
  }
  std::vector<InputClue> clues;
  clues.reserve(names.size());
  for (const std::string& name : names)
    clues.push_back(
        Trail(checkpoint, first_readers).Follow(variables.at(name)));
  if (clues.size() == 1 && clues[0].desc.shape.size() == 4)
    clues[0].desc.size_names[0] = kBatch;
  return clues;
}

}  // namespace inferry::mxnet_import
