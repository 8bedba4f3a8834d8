#include "engine/backends/fusion/attention_pattern.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/backends/fusion/strided_view.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

// An input of the fusion: of which node, and which of that node's inputs.
struct Source {
  int node = 0;
  int operand = 0;
  size_t movements = 0;  // From that node on, they lead to its product.
};

// Nodes are numbered as they are in the fusion.
struct Pattern {
  std::array<Source, 3> sources;  // Queries, keys and values.
  std::optional<Source> mask;
  int first_product = 0;
  int softmax = 0;
  int last_product = 0;
  double scale = 1;
  bool zeroes_nans = false;
  std::vector<int> first_inputs;  // By node, among the fusion's inputs.
};

absl::StatusOr<MatrixStack> StackOf(const Pattern& pattern,
                                    const Source& source,
                                    std::span<const BindArgs> parts) {
  ASSIGN_OR_RETURN(const StridedView view,
                   ViewThrough(parts[source.node].inputs[source.operand].shape,
                               parts.subspan(source.node, source.movements)));
  MatrixStack stack = {pattern.first_inputs[source.node] + source.operand,
                       view.offset.value()};
  for (size_t axis = 0; axis < view.dims.size(); ++axis) {
    stack.strides.push_back(view.dims[axis] == 1 ? 0
                                                 : view.strides[axis].value());
  }
  return stack;
}

absl::StatusOr<AttentionLayout> LayoutOf(const Pattern& pattern,
                                         const BindArgs& args) {
  const Shape& result = args.parts[pattern.last_product].outputs[0].shape;
  AttentionLayout attention = {
      .heads = {result.begin(), result.end() - 2},
      .query_count = result[result.size() - 2],
      .key_count = args.parts[pattern.softmax].outputs[0].shape.back(),
      .depth = args.parts[pattern.first_product].inputs[0].shape.back(),
      .value_depth = result.back(),
      .scale = static_cast<float>(pattern.scale),
      .zeroes_nans = pattern.zeroes_nans};
  ASSIGN_OR_RETURN(attention.queries,
                   StackOf(pattern, pattern.sources[0], args.parts));
  ASSIGN_OR_RETURN(attention.keys,
                   StackOf(pattern, pattern.sources[1], args.parts));
  ASSIGN_OR_RETURN(attention.values,
                   StackOf(pattern, pattern.sources[2], args.parts));
  if (pattern.mask) {
    ASSIGN_OR_RETURN(attention.mask,
                     StackOf(pattern, *pattern.mask, args.parts));
  }
  const Shape strides = StridesOf(args.outputs[0].shape);
  attention.output.strides = strides;
  if (const auto* joins = std::get_if<op::Transpose>(&args.op)) {
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      attention.output.strides[joins->order[axis]] = strides[axis];
    }
  }
  return attention;
}

bool Is(const Node* node, BinaryKind kind) {
  return node != nullptr && node->op == Op(op::Binary{kind});
}

class Matcher {
 public:
  explicit Matcher(const FusionSite& site) : site_(site), graph_(site.graph) {}

  std::optional<Fusion> Match(absl::FunctionRef<bool(DType)> suits,
                              const AttentionBinder& binder) && {
    const auto* joins = site_.last.as<op::Transpose>();
    const Node* product = joins != nullptr
                              ? site_.SoleProducer(site_.last.inputs[0])
                              : &site_.last;
    if (product == nullptr || !IsAnyOf<op::MatMul>(product->op) ||
        !suits(graph_.type(product->outputs[0]).dtype) ||
        (joins != nullptr &&
         joins->order.back() != std::ssize(joins->order) - 1) ||
        !MatchWeights(product->inputs[0])) {
      return std::nullopt;
    }
    pattern_.sources[2] = TakeMovements(*product, 1, nullptr);
    pattern_.last_product = Take(product);
    if (pattern_.sources[2].movements == 0) {
      pattern_.sources[2].node = pattern_.last_product;
    }
    if (joins != nullptr) Take(&site_.last);
    const auto bind = [pattern = pattern_,
                       binder](const BindArgs& args) -> absl::StatusOr<Launch> {
      ASSIGN_OR_RETURN(const AttentionLayout layout, LayoutOf(pattern, args));
      return binder(layout, args);
    };
    return Fusion{nodes_, {.bind = bind, .method = "attention"}};
  }

 private:
  int Take(const Node* node) {
    pattern_.first_inputs.push_back(
        nodes_.empty() ? 0
                       : pattern_.first_inputs.back() +
                             static_cast<int>(nodes_.back()->inputs.size()));
    nodes_.push_back(node);
    return static_cast<int>(nodes_.size()) - 1;
  }

  std::optional<double> ScalarOf(Value value) const {
    const Tensor* tensor = graph_.constant(value);
    if (tensor == nullptr || tensor->size() != 1) return std::nullopt;
    return ToVector<double>(*tensor)[0];
  }

  // What `node` multiplies its first operand by, if that is a modest scalar.
  std::optional<double> FactorOf(const Node* node) const {
    const bool divides = Is(node, BinaryKind::kDiv);
    if (!divides && !Is(node, BinaryKind::kMul)) return std::nullopt;
    const double scalar = ScalarOf(node->inputs[1]).value_or(0);
    if (!(std::abs(std::log2(std::abs(scalar))) < 16)) return std::nullopt;
    return divides ? 1 / scalar : scalar;
  }

  // Takes as many of the movements before an operand as leave a strided view,
  // and with `scale` the scalar factors among them. The queries' rows, operand
  // 0, must stay dense.
  Source TakeMovements(const Node& product, int operand, double* scale) {
    const std::vector<const Node*> chain = MovementsBefore(
        site_, product.inputs[operand],
        [&](const Node& node) { return scale != nullptr && FactorOf(&node); },
        [&](const StridedView& view) {
          return operand != 0 || view.strides.back() == 1;
        });
    const Source source = {static_cast<int>(nodes_.size()),
                           chain.empty() ? operand : 0, chain.size()};
    for (const Node* node : chain) {
      Take(node);
      if (const auto factor = FactorOf(node); factor && scale != nullptr) {
        *scale *= *factor;
      }
    }
    return source;
  }

  bool MatchProduct(Value scores) {
    const Node* scaling = site_.SoleProducer(scores);
    const std::optional<double> factor = FactorOf(scaling);
    const Node* product =
        factor ? site_.SoleProducer(scaling->inputs[0]) : scaling;
    if (product == nullptr || !IsAnyOf<op::MatMul>(product->op)) return false;
    pattern_.scale = factor.value_or(1);
    for (const int i : {0, 1}) {
      pattern_.sources[i] = TakeMovements(*product, i, &pattern_.scale);
    }
    pattern_.first_product = Take(product);
    for (const int i : {0, 1}) {
      if (pattern_.sources[i].movements == 0)
        pattern_.sources[i].node = pattern_.first_product;
    }
    if (factor) Take(scaling);
    return true;
  }

  bool MatchSoftmax(const Node* node) {
    if (node == nullptr ||
        node->op != Op(op::Softmax{graph_.type(node->outputs[0]).rank() - 1})) {
      return false;
    }
    const Node* sum = site_.SoleProducer(node->inputs[0]);
    if (Is(sum, BinaryKind::kAdd)) {
      const bool mask_is_second = MatchProduct(sum->inputs[0]);
      if (!mask_is_second && !MatchProduct(sum->inputs[1])) return false;
      pattern_.mask = {Take(sum), mask_is_second ? 1 : 0};
    } else if (!MatchProduct(node->inputs[0])) {
      return false;
    }
    pattern_.softmax = Take(node);
    return true;
  }

  // A softmax, or select((softmax == softmax) == false, 0, softmax).
  bool MatchWeights(Value weights) {
    const Node* select = site_.SoleProducer(weights);
    if (select == nullptr || !IsAnyOf<op::Select>(select->op)) {
      return MatchSoftmax(select);
    }
    const Value softmax = select->inputs[2];
    const Node* is_nan = site_.SoleProducer(select->inputs[0]);
    if (!Is(is_nan, BinaryKind::kEqual) || ScalarOf(is_nan->inputs[1]) != 0 ||
        ScalarOf(select->inputs[1]) != 0) {
      return false;
    }
    const Node* is_number = site_.SoleProducer(is_nan->inputs[0]);
    if (!Is(is_number, BinaryKind::kEqual) ||
        is_number->inputs != Values{softmax, softmax} ||
        !MatchSoftmax(site_.SoleProducer(softmax, 3))) {
      return false;
    }
    for (const Node* node : {is_number, is_nan, select}) Take(node);
    pattern_.zeroes_nans = true;
    return true;
  }

  const FusionSite& site_;
  const Graph& graph_;
  std::vector<const Node*> nodes_;
  Pattern pattern_;
};

}  // namespace

std::optional<Fusion> MatchAttention(const FusionSite& site,
                                     absl::FunctionRef<bool(DType)> suits,
                                     const AttentionBinder& bind) {
  return Matcher(site).Match(suits, bind);
}

}  // namespace inferry
