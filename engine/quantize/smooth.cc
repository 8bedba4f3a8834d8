#include "engine/quantize/smooth.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/passes/rewriter.h"
#include "engine/quantize/placement.h"
#include "engine/tensor/convert.h"

namespace inferry::quantize {
namespace {

// The power of a channel's excess that goes into the weights.
constexpr float kShareOfWeights = 0.5F;

// A channel that was quiet in the samples may not always be, so none below the
// median is raised.
std::vector<float> FactorsFor(const Statistics& statistics) {
  std::vector<float> peaks = statistics.ChannelPeaks();
  if (!statistics.usable() || peaks.empty()) return {};
  std::vector<float> sorted = peaks;
  std::ranges::sort(sorted);
  const float median = sorted[sorted.size() / 2];
  if (median == 0) return {};
  for (float& peak : peaks)
    peak = std::pow(median / std::max(peak, median), kShareOfWeights);
  return peaks;
}

}  // namespace

Rewritten Smooth(const Graph& graph,
                 const std::unordered_map<int, Statistics>& statistics) {
  return Rewrite(graph, [&](Rewriter& r, const Node& node, Op&,
                            Values& inputs) {
    if (!IsLayer(graph, node) || node.as<op::Conv>()->groups != 1)
      return Value{};
    const auto seen = statistics.find(node.inputs[0].id);
    if (seen == statistics.end()) return Value{};
    const std::vector<float> factors = FactorsFor(seen->second);
    if (factors.empty()) return Value{};
    const Tensor& old = *graph.constant(node.inputs[1]);
    std::vector<float> filters = ToVector<float>(old);
    for (size_t i = 0; i < filters.size(); ++i)
      filters[i] /= factors[i % factors.size()];
    inputs[1] = r.Constant(MakeTensor(DType::kF32, old.shape(), filters));
    r.SetName(node.name + " (smoothed input)");
    inputs[0] = r.Mul(
        inputs[0],
        r.Constant(MakeTensor(DType::kF32, {std::ssize(factors)}, factors)));
    r.SetName(node.name);
    return Value{};
  });
}

}  // namespace inferry::quantize
