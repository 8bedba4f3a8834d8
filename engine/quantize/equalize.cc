#include "engine/quantize/equalize.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "engine/base/disjoint_sets.h"
#include "engine/passes/rewriter.h"
#include "engine/quantize/placement.h"
#include "engine/tensor/convert.h"

namespace inferry::quantize {
namespace {

using Divisors = std::vector<float>;  // By channel.

// This share of the live channels counts as ordinary.
constexpr double kOrdinaryShare = 0.8;
// The readers' weights grow by as much, and their other ones lose levels.
constexpr float kLargestDivisor = 16;

// Whether f(x / s) is f(x) / s for every positive s and finite x.
bool KeepsScale(const std::optional<op::Unary>& f) {
  return !f || f->kind == UnaryKind::kLeakyRelu ||
         (f->kind == UnaryKind::kClamp && f->alpha == 0 &&
          f->beta >= std::numeric_limits<float>::max());
}

// The operands whose channels reach the output apart and in proportion. Null
// unless the output can be divided along with them.
std::optional<Values> CarriedOperands(const Graph& graph, const Node& node) {
  if (const auto* conv = node.as<op::Conv>()) {
    if (!IsLayer(graph, node) || !KeepsScale(conv->activation) ||
        !KeepsScale(conv->final_activation))
      return std::nullopt;
    return conv->residual ? Values{node.inputs[3]} : Values{};
  }
  const auto* unary = node.as<op::Unary>();
  const auto* reduce = node.as<op::Reduce>();
  const bool carries = IsAnyOf<op::Pool, op::Reshape>(node.op) ||
                       node.op == Op(op::Binary{BinaryKind::kAdd}) ||
                       (unary != nullptr && KeepsScale(*unary)) ||
                       (reduce != nullptr && reduce->kind == ReduceKind::kMean);
  if (!carries) return std::nullopt;
  return node.inputs;
}

bool HaveSameChannels(const Type& a, const Type& b) {
  return a.rank() > 0 && b.rank() > 0 && a.dims.back().is_constant() &&
         a.dims.back() == b.dims.back();
}

// Values that must be divided alike. The group of `graph.value_count()` holds
// those that must stay as they are.
DisjointSets GroupByScale(const Graph& graph) {
  const int fixed = graph.value_count();
  DisjointSets groups(fixed + 1);
  for (int id = 0; id < fixed; ++id) {
    if (graph.producer({id}) == nullptr) groups.Join(id, fixed);
  }
  for (const Port& port : graph.outputs()) groups.Join(port.value.id, fixed);
  for (const Node& node : graph.nodes()) {
    const std::optional<Values> carried = CarriedOperands(graph, node);
    const auto fits = [&](Value operand) {
      return HaveSameChannels(graph.type(operand), graph.type(node.outputs[0]));
    };
    if (carried && std::ranges::all_of(*carried, fits)) {
      for (const Value operand : *carried)
        groups.Join(operand.id, node.outputs[0].id);
      continue;
    }
    for (size_t i = IsLayer(graph, node) ? 1 : 0; i < node.inputs.size(); ++i)
      groups.Join(node.inputs[i].id, fixed);
    for (const Value output : node.outputs) groups.Join(output.id, fixed);
  }
  return groups;
}

float LargestOrdinary(std::vector<float> sizes) {
  std::erase(sizes, 0.0F);
  if (sizes.empty()) return std::numeric_limits<float>::infinity();
  const auto place =
      static_cast<size_t>(kOrdinaryShare * static_cast<double>(sizes.size()));
  std::ranges::nth_element(sizes, sizes.begin() + static_cast<int64_t>(place));
  return sizes[place];
}

// A channel must stand out both at its peak and on average. One that fires
// seldom is left alone: its like, on other inputs, needs the range.
Divisors DivisorsFor(const Statistics& statistics) {
  const std::vector<float> peaks = statistics.ChannelPeaks();
  const std::vector<float> roots = statistics.ChannelRootMeanSquares();
  const float peak = LargestOrdinary(peaks);
  const float root = LargestOrdinary(roots);
  Divisors divisors;
  for (size_t c = 0; c < peaks.size(); ++c) {
    const float excess = std::min(peaks[c] / peak, roots[c] / root);
    divisors.push_back(std::clamp(std::round(excess), 1.0F, kLargestDivisor));
  }
  return divisors;
}

// Gives a layer filters and a bias for its divided input and output.
void Rescale(Rewriter& r, const Node& node, const Divisors* of_input,
             const Divisors* of_output, Values& inputs) {
  const Tensor& old = *r.source().constant(node.inputs[1]);
  std::vector<float> filters = ToVector<float>(old);
  std::vector<float> bias =
      ToVector<float>(*r.source().constant(node.inputs[2]));
  const int64_t count = old.shape().front();
  const int64_t depth = old.shape().back();
  const int64_t length = old.size() / count;
  const int64_t group_size = count / node.as<op::Conv>()->groups;
  for (int64_t o = 0; o < count; ++o) {
    const float divisor = of_output != nullptr ? (*of_output)[o] : 1;
    bias[o] /= divisor;
    for (int64_t i = 0; i < length; ++i) {
      const int64_t channel = o / group_size * depth + i % depth;
      filters[o * length + i] *=
          (of_input != nullptr ? (*of_input)[channel] : 1) / divisor;
    }
  }
  inputs[1] = r.Constant(MakeTensor(DType::kF32, old.shape(), filters));
  inputs[2] = r.Constant(MakeTensor(DType::kF32, {count}, bias));
}

}  // namespace

Rewritten Equalize(const Graph& graph,
                   const std::unordered_map<int, Statistics>& statistics) {
  DisjointSets groups = GroupByScale(graph);
  std::unordered_map<int, Divisors> by_group;
  for (const auto& [id, seen] : statistics) {
    const int group = groups.LeaderOf(id);
    if (group == groups.LeaderOf(graph.value_count()) || !seen.usable())
      continue;
    const Divisors own = DivisorsFor(seen);
    if (own.empty() || std::ranges::max(own) == 1) continue;
    Divisors& all = by_group.emplace(group, own).first->second;
    std::ranges::transform(all, own, all.begin(), std::ranges::max);
  }
  if (by_group.empty()) return nullptr;

  const auto divisors_of = [&](Value value) {
    const auto found = by_group.find(groups.LeaderOf(value.id));
    return found == by_group.end() ? nullptr : &found->second;
  };
  return Rewrite(graph,
                 [&](Rewriter& r, const Node& node, Op&, Values& inputs) {
                   if (node.outputs.size() != 1) return Value{};
                   const Divisors* of_output = divisors_of(node.outputs[0]);
                   if (of_output != nullptr)
                     r.SetName(node.name + kEqualizedSuffix);
                   if (!IsAnyOf<op::Conv>(node.op)) return Value{};
                   const Divisors* of_input = divisors_of(node.inputs[0]);
                   if (of_input != nullptr || of_output != nullptr)
                     Rescale(r, node, of_input, of_output, inputs);
                   return Value{};
                 });
}

absl::StatusOr<Tensor> UndoEqualizing(const Tensor& equalized,
                                      const Tensor& original) {
  if (equalized.rank() == 0 || equalized.size() == 0) return equalized;
  std::vector<float> ours = ToVector<float>(equalized);
  const std::vector<float> theirs = ToVector<float>(original);
  const size_t channels = equalized.shape().back();
  std::vector<double> products(channels);
  std::vector<double> squares(channels);
  for (size_t i = 0; i < ours.size(); ++i) {
    products[i % channels] += static_cast<double>(ours[i]) * theirs[i];
    squares[i % channels] += static_cast<double>(ours[i]) * ours[i];
  }
  for (size_t i = 0; i < ours.size(); ++i) {
    const double best = products[i % channels] / squares[i % channels];
    if (best > 1)  // NaN is not.
      ours[i] *=
          std::min(static_cast<float>(std::round(best)), kLargestDivisor);
  }
  return MakeTensor(DType::kF32, equalized.shape(), ours);
}

}  // namespace inferry::quantize
