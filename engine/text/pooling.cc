#include "engine/text/pooling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace inferry {
namespace {

using Numbers = std::vector<double>;

Numbers Pooled(TokenPooling pooling, const Tensor& states, int64_t first) {
  const int64_t tokens = states.shape()[0];
  const int64_t width = states.shape()[1];
  const auto row = [&](int64_t token) {
    return states.values<float>().subspan(token * width, width);
  };
  if (pooling == TokenPooling::kFirst || pooling == TokenPooling::kLast) {
    const auto chosen =
        row(pooling == TokenPooling::kFirst ? first : tokens - 1);
    return {chosen.begin(), chosen.end()};
  }
  const bool is_max = pooling == TokenPooling::kMax;
  Numbers pooled(width, is_max ? -INFINITY : 0);
  double total = 0;
  for (int64_t token = first; token < tokens; ++token) {
    const double weight = pooling == TokenPooling::kMeanByPosition
                              ? static_cast<double>(token + 1)
                              : 1;
    total += weight;
    std::ranges::transform(
        pooled, row(token), pooled.begin(), [&](double so_far, double x) {
          return is_max ? std::max(so_far, x) : so_far + weight * x;
        });
  }
  if (is_max) return pooled;
  for (double& value : pooled)
    value /= pooling == TokenPooling::kSumOverRootOfLength ? std::sqrt(total)
                                                           : total;
  return pooled;
}

void Apply(const EmbeddingStage& stage, Numbers& values) {
  if (!stage.weights) return ScaleToUnitLength(values);
  Numbers made(stage.bias.size());
  const float* weights = stage.weights->values<float>().data();
  for (size_t i = 0; i < made.size(); ++i, weights += values.size())
    made[i] = stage.activation(std::inner_product(
        values.begin(), values.end(), weights, double{stage.bias[i]}));
  values = std::move(made);
}

}  // namespace

std::vector<float> PoolTokens(const TextSpec& spec, const Tensor& states,
                              size_t skipped, const EmbedOptions& options) {
  const int64_t first =
      std::min(static_cast<int64_t>(skipped), states.shape()[0] - 1);
  Numbers values;
  for (const TokenPooling pooling : spec.pooling) {
    const Numbers part = Pooled(pooling, states, first);
    values.insert(values.end(), part.begin(), part.end());
  }
  for (const EmbeddingStage& stage : spec.stages) Apply(stage, values);
  // sentence-transformers cuts last. A request that asks gets unit length.
  const bool is_asked = options.normalize || options.dimensions > 0;
  if (!is_asked && spec.normalizes) ScaleToUnitLength(values);
  const auto kept = static_cast<size_t>(
      options.dimensions > 0 ? options.dimensions : spec.kept_dimensions);
  if (kept > 0 && kept < values.size()) values.resize(kept);
  if (is_asked && options.normalize.value_or(spec.normalizes))
    ScaleToUnitLength(values);
  return {values.begin(), values.end()};
}

}  // namespace inferry
