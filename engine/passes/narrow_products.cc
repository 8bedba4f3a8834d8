#include <algorithm>
#include <cmath>

#include "engine/passes/rewriter.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

// Two such numbers add up without overflowing f16.
constexpr double kLargest = 3e4;
// Below this, f16 loses digits.
constexpr double kSmallest = 1e-4;

bool IsProduct(const Op& op) { return IsAnyOf<op::Conv, op::MatMul>(op); }

// Whether 16 bits hold a constant. Tiny weights among others do no harm, but a
// tiny scalar is an epsilon.
bool IsModest(const Tensor& tensor) {
  return std::ranges::all_of(tensor.values<float>(), [&](float value) {
    return std::abs(value) <= kLargest &&
           (tensor.size() > 1 || value == 0 || std::abs(value) >= kSmallest);
  });
}

// Whether the results of `node` are about as large as its operands.
bool KeepsRange(const Graph& graph, const Node& node) {
  if (const auto* unary = node.as<op::Unary>()) {
    return unary->kind != UnaryKind::kExp && unary->kind != UnaryKind::kTan;
  }
  if (const auto* binary = node.as<op::Binary>()) {
    if (binary->kind == BinaryKind::kDiv)
      return graph.constant(node.inputs[1]) != nullptr;
    if (binary->kind == BinaryKind::kMul)
      return node.inputs[0] != node.inputs[1];
    return binary->kind != BinaryKind::kPow;
  }
  if (const auto* reduce = node.as<op::Reduce>()) {
    return reduce->kind != ReduceKind::kSum &&
           reduce->kind != ReduceKind::kProduct;
  }
  return IsAnyOf<op::Select, op::Reshape, op::Transpose, op::Slice, op::Concat,
                 op::Broadcast, op::Pad, op::Gather, op::Softmax, op::LayerNorm,
                 op::Pool, op::Resize>(node.op);
}

class Narrower {
 public:
  Narrower(const Graph& graph, DType narrow)
      : graph_(graph),
        narrow_(narrow),
        feeds_product_(graph.value_count()),
        feeds_softmax_(graph.value_count()) {
    for (size_t i = graph.nodes().size(); i-- > 0;) {
      const Node& node = graph.nodes()[i];
      for (const Value input : node.inputs) {
        if (IsProduct(node.op) || FeedsProduct(node))
          feeds_product_[input.id] = true;
        if (IsAnyOf<op::Softmax>(node.op)) feeds_softmax_[input.id] = true;
      }
    }
  }

  Value operator()(Rewriter& r, const Node& node, Op& /*op*/,
                   Values& inputs) const {
    LimitMask(r, node, inputs);
    const bool narrows = Narrows(r, node, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (IsData(node, i))
        inputs[i] = r.Cast(inputs[i], narrows ? narrow_ : DType::kF32);
    }
    return {};
  }

 private:
  bool FeedsProduct(const Node& node) const {
    return std::ranges::any_of(
        node.outputs, [&](Value output) { return feeds_product_[output.id]; });
  }

  // A Resize's scales are f32 whatever its picture is.
  bool IsData(const Node& node, size_t operand) const {
    return graph_.type(node.inputs[operand]).dtype == DType::kF32 &&
           (operand == 0 || !IsAnyOf<op::Resize>(node.op));
  }

  // An attention mask holds the lowest f32, or minus infinity. A large number
  // masks as well, and lets the whole of attention run in one type.
  void LimitMask(Rewriter& r, const Node& node, Values& inputs) const {
    if (node.op != Op(op::Binary{BinaryKind::kAdd}) || !FeedsProduct(node) ||
        !feeds_softmax_[node.outputs[0].id] || !r.UsedOnce(node.outputs[0])) {
      return;
    }
    for (const int i : {0, 1}) {
      if (r.dtype(inputs[i]) == DType::kF32 &&
          r.dtype(inputs[1 - i]) == narrow_) {
        inputs[i] =
            r.Cast(r.Apply(UnaryKind::kClamp, inputs[i], -kLargest, INFINITY),
                   narrow_);
      }
    }
  }

  bool Narrows(const Rewriter& r, const Node& node,
               const Values& inputs) const {
    const bool is_product = IsProduct(node.op);
    if (!is_product && !(FeedsProduct(node) && KeepsRange(graph_, node))) {
      return false;
    }
    bool follows = is_product;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!IsData(node, i)) continue;
      const Tensor* constant = graph_.constant(node.inputs[i]);
      if (r.dtype(inputs[i]) == narrow_) {
        follows = true;
      } else if (constant != nullptr ? !IsModest(*constant) : !is_product) {
        return false;
      }
    }
    return follows;
  }

  const Graph& graph_;
  const DType narrow_;
  // By value id. The first at any distance, the second directly.
  std::vector<bool> feeds_product_;
  std::vector<bool> feeds_softmax_;
};

}  // namespace

Rewritten NarrowProducts(const Graph& graph, DType narrow) {
  return Rewrite(graph, Narrower(graph, narrow));
}

}  // namespace inferry
