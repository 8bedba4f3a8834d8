#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/values.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/graph/sequence_offsets.h"

namespace inferry::reference {
namespace {

using enum op::Attention::Operand;

// One head's view of one sequence.
struct SequenceHead {
  // Adds the query's result to `out`.
  void Attend(const double* query, int64_t position, double* out) const {
    const int64_t first = std::max<int64_t>(position - reach, 0);
    const int64_t end = std::min(position + reach + 1, length);
    const int64_t farthest = std::ssize(bias) / 2;
    std::vector<double> scores;
    for (int64_t k = first; k < end; ++k) {
      const double dot =
          std::inner_product(query, query + depth, keys + k * width, 0.0);
      const int64_t distance = std::clamp(k - position, -farthest, farthest);
      scores.push_back(dot / std::sqrt(depth) +
                       (bias.empty() ? 0 : bias[farthest + distance]));
    }
    const double largest = std::ranges::max(scores);
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - largest);
    for (int64_t k = first; k < end; ++k) {
      for (int64_t i = 0; i < depth; ++i)
        out[i] += scores[k - first] / total * values[k * width + i];
    }
  }

  const double* keys;
  const double* values;
  std::span<const double> bias;
  int64_t length;
  int64_t width;
  int64_t depth;
  int64_t reach;
};

}  // namespace

absl::Status Run(const op::Attention& op, In in, Out out) {
  const auto query_offsets = in[kQueryOffsets].values<int64_t>();
  const auto key_offsets = in[kKeyOffsets].values<int64_t>();
  RETURN_IF_ERROR(CheckSequenceOffsets(query_offsets, in[kQueries].shape()[0],
                                       key_offsets, in[kKeys].shape()[0]));
  ASSIGN_OR_RETURN(const auto queries, Load<double>(in[kQueries]));
  ASSIGN_OR_RETURN(const auto keys, Load<double>(in[kKeys]));
  ASSIGN_OR_RETURN(const auto values, Load<double>(in[kValues]));
  ASSIGN_OR_RETURN(const auto bias,
                   Load<double>(in.size() > kBias ? in[kBias] : Tensor()));
  ASSIGN_OR_RETURN(auto mixed, Filled<double>(out[0].size()));
  const int64_t width = out[0].shape()[1];
  const int64_t depth = width / op.heads;
  const size_t distances = bias.size() / op.heads;
  Pacer pacer;
  for (size_t s = 0; s + 1 < key_offsets.size() && depth > 0; ++s) {
    for (int64_t row = query_offsets[s]; row < query_offsets[s + 1]; ++row) {
      for (int64_t h = 0; h < op.heads; ++h) {
        const int64_t start = key_offsets[s] * width + h * depth;
        const SequenceHead head = {
            &keys[start],
            &values[start],
            std::span(bias).subspan(h * distances, distances),
            key_offsets[s + 1] - key_offsets[s],
            width,
            depth,
            op.reach};
        const int64_t at = row * width + h * depth;
        head.Attend(&queries[at], row - query_offsets[s], &mixed[at]);
        RETURN_IF_ERROR(pacer.Spend(4 * head.length * depth));
      }
    }
  }
  return Save(mixed, out[0]);
}

}  // namespace inferry::reference
