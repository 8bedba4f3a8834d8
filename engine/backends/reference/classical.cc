#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "engine/backends/reference/operations.h"
#include "engine/graph/trees.h"
#include "engine/tensor/convert.h"

namespace inferry::reference {
namespace {

int32_t LeafOf(const Trees& trees, Trees::Link link, const double* sample) {
  while (link >= 0) {
    const Trees::Branch& branch = trees.branches[link];
    const double x = sample[branch.feature];
    link = branch.low <= x && x <= branch.high ? branch.inside : branch.outside;
  }
  return ~link;
}

double Combined(ReduceKind kind, std::optional<double> so_far, double weight) {
  if (kind == ReduceKind::kSum) return so_far.value_or(0) + weight;
  return kind == ReduceKind::kMin ? std::min(so_far.value_or(weight), weight)
                                  : std::max(so_far.value_or(weight), weight);
}

// Method 2 of Wu, Lin and Weng (2004) minimises p'Qp over the distributions p.
// This is Q, for `count` classes.
std::vector<double> Disagreement(const double* wins, int64_t count) {
  std::vector<double> q(count * count);
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = i + 1; j < count; ++j) {
      const double win = *wins++;
      q[i * count + i] += (1 - win) * (1 - win);
      q[j * count + j] += win * win;
      q[i * count + j] = q[j * count + i] = -win * (1 - win);
    }
  }
  return q;
}

// At the minimum, every element of Qp equals p'Qp. Sweeps make that so for one
// class at a time.
void Minimize(const std::vector<double>& q, std::span<double> p) {
  constexpr int kMaxSweeps = 100;
  const int64_t count = std::ssize(p);
  const double tolerance = 0.005 / count;
  std::ranges::fill(p, 1.0 / count);
  std::vector<double> slopes(count);
  const auto objective = [&] {
    return std::inner_product(p.begin(), p.end(), slopes.begin(), 0.0);
  };
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    for (int64_t i = 0; i < count; ++i)
      slopes[i] = std::inner_product(p.begin(), p.end(), &q[i * count], 0.0);
    if (std::ranges::all_of(slopes, [&, level = objective()](double slope) {
          return std::abs(slope - level) < tolerance;
        })) {
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      const double step = (objective() - slopes[i]) / q[i * count + i];
      p[i] += step;
      for (int64_t j = 0; j < count; ++j) {
        slopes[j] = (slopes[j] + step * q[i * count + j]) / (1 + step);
        p[j] /= 1 + step;
      }
    }
  }
}

}  // namespace

absl::Status Run(const op::Forest& op, In in, Out out) {
  const Trees& trees = *op.trees;
  const std::vector<double> x = ToVector<double>(in[0]);
  const std::span<double> y = out[0].mutable_values<double>();
  for (int64_t row = 0; row * trees.targets < std::ssize(y); ++row) {
    const double* sample = x.data() + row * in[0].shape().back();
    std::vector<std::optional<double>> totals(trees.targets);
    for (const Trees::Link root : trees.roots) {
      for (const auto& [target, weight] :
           trees.VotesOf(LeafOf(trees, root, sample))) {
        totals[target] = Combined(trees.combine, totals[target], weight);
      }
    }
    for (int64_t i = 0; i < trees.targets; ++i)
      y[row * trees.targets + i] = totals[i].value_or(0);
  }
  return absl::OkStatus();
}

absl::Status Run(const op::CouplePairs& op, In in, Out out) {
  const std::vector<double> wins = ToVector<double>(in[0]);
  std::vector<double> y(out[0].size());
  for (int64_t row = 0; row * op.classes < std::ssize(y); ++row) {
    Minimize(Disagreement(&wins[row * in[0].shape().back()], op.classes),
             std::span(y).subspan(row * op.classes, op.classes));
  }
  Store<double>(y, out[0]);
  return absl::OkStatus();
}

}  // namespace inferry::reference
