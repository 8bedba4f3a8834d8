#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/values.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/graph/trees.h"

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
absl::StatusOr<std::vector<double>> Disagreement(const double* wins,
                                                 int64_t count, Pacer& pacer) {
  ASSIGN_OR_RETURN(std::vector<double> q, Filled<double>(count * count));
  for (int64_t i = 0; i < count; ++i) {
    RETURN_IF_ERROR(pacer.Spend(kMoveWork * count));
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
absl::Status Minimize(const std::vector<double>& q, std::span<double> p,
                      Pacer& pacer) {
  constexpr int kMaxSweeps = 100;
  const int64_t count = std::ssize(p);
  const double tolerance = 0.005 / count;
  std::ranges::fill(p, 1.0 / count);
  std::vector<double> slopes(count);
  const auto objective = [&] {
    return std::inner_product(p.begin(), p.end(), slopes.begin(), 0.0);
  };
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    RETURN_IF_ERROR(pacer.ForEach(count, count, [&](int64_t i) {
      slopes[i] = std::inner_product(p.begin(), p.end(), &q[i * count], 0.0);
    }));
    if (std::ranges::all_of(slopes, [&, level = objective()](double slope) {
          return std::abs(slope - level) < tolerance;
        })) {
      break;
    }
    for (int64_t i = 0; i < count; ++i) {
      RETURN_IF_ERROR(pacer.Spend(kElementWork * count));
      const double step = (objective() - slopes[i]) / q[i * count + i];
      p[i] += step;
      for (int64_t j = 0; j < count; ++j) {
        slopes[j] = (slopes[j] + step * q[i * count + j]) / (1 + step);
        p[j] /= 1 + step;
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Run(const op::Forest& op, In in, Out out) {
  const Trees& trees = *op.trees;
  ASSIGN_OR_RETURN(const std::vector<double> x, Load<double>(in[0]));
  const std::span<double> y = out[0].mutable_values<double>();
  Pacer pacer;
  for (int64_t row = 0; row * trees.targets < std::ssize(y); ++row) {
    const double* sample = x.data() + row * in[0].shape().back();
    std::vector<std::optional<double>> totals(trees.targets);
    for (const Trees::Link root : trees.roots) {
      const auto votes = trees.VotesOf(LeafOf(trees, root, sample));
      for (const auto& [target, weight] : votes)
        totals[target] = Combined(trees.combine, totals[target], weight);
      RETURN_IF_ERROR(pacer.Spend(4 * kElementWork + std::ssize(votes)));
    }
    RETURN_IF_ERROR(pacer.Spend(kElementWork + trees.targets));
    for (int64_t i = 0; i < trees.targets; ++i)
      y[row * trees.targets + i] = totals[i].value_or(0);
  }
  return absl::OkStatus();
}

absl::Status Run(const op::CouplePairs& op, In in, Out out) {
  ASSIGN_OR_RETURN(const std::vector<double> wins, Load<double>(in[0]));
  ASSIGN_OR_RETURN(std::vector<double> y, Filled<double>(out[0].size()));
  Pacer pacer;
  for (int64_t row = 0; row * op.classes < std::ssize(y); ++row) {
    ASSIGN_OR_RETURN(
        const std::vector<double> q,
        Disagreement(&wins[row * in[0].shape().back()], op.classes, pacer));
    RETURN_IF_ERROR(
        Minimize(q, std::span(y).subspan(row * op.classes, op.classes), pacer));
  }
  return Save(y, out[0]);
}

}  // namespace inferry::reference
