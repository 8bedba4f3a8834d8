#include "engine/backends/cpu/int8/filters.h"

#include <algorithm>
#include <cstdlib>

#include "engine/base/status.h"
#include "engine/tensor/deferred.h"

namespace inferry::cpu {
namespace {

template <typename Level>
std::vector<int16_t> LessZeros(const Tensor& levels, const Tensor& zeros) {
  std::vector<int16_t> weights(levels.size());
  const int64_t length = levels.size() / zeros.size();
  const Level* from = levels.values<Level>().data();
  int16_t* to = weights.data();
  for (const Level zero : zeros.values<Level>()) {
    for (int64_t i = 0; i < length; ++i)
      *to++ = static_cast<int16_t>(*from++ - zero);
  }
  return weights;
}

}  // namespace

std::optional<Filters> Filters::Of(const Graph& graph, const Node& node) {
  const Tensor* levels = graph.constant(node.inputs[op::IntegerConv::kFilters]);
  const Tensor* zeros =
      graph.constant(node.inputs[op::IntegerConv::kFilterZeros]);
  if (levels == nullptr || zeros == nullptr || levels->size() == 0)
    return std::nullopt;
  const op::Conv& conv = node.as<op::IntegerConv>()->conv;
  return Filters{levels->shape().front(),
                 ElementCount(conv.window.size),
                 levels->shape().back(),
                 conv.groups,
                 *levels,
                 *zeros};
}

absl::Status Filters::ReadWeights() {
  if (!weights.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Tensor read, ReadWhole(levels));
  weights = read.dtype() == DType::kU8 ? LessZeros<uint8_t>(read, zeros)
                                       : LessZeros<int8_t>(read, zeros);
  return absl::OkStatus();
}

int64_t Filters::LargestSum() const {
  int64_t largest = 0;
  for (int64_t output = 0; output < outputs; ++output) {
    int64_t sum = 0;
    for (const int16_t weight : of(output)) sum += std::abs(weight);
    largest = std::max(largest, sum);
  }
  return 255 * largest;
}

}  // namespace inferry::cpu
