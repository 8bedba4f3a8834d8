// The decision trees of an op::Forest. Plain values.

#ifndef ENGINE_GRAPH_TREES_H_
#define ENGINE_GRAPH_TREES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "engine/graph/op.h"

namespace inferry {

// A sample goes from each root to a leaf, and each target combines the votes of
// those leaves in the order of the roots. One that gets none is 0.
//
// Whoever fills this in keeps every index in range. Nodes may be shared, but a
// branch leads only to earlier branches, so every walk ends.
struct Trees {
  // The index of a branch or, if negative, the complement of a leaf's.
  using Link = int32_t;

  // The one test that all comparisons come down to. NaN is outside every range.
  struct Branch {
    double low;
    double high;
    int32_t feature;
    Link inside;  // If low <= x[feature] <= high.
    Link outside;
  };

  struct Vote {
    int32_t target;
    double weight;  // Not NaN.
  };

  int32_t leaf_count() const {
    return static_cast<int32_t>(first_votes.size()) - 1;
  }
  std::span<const Vote> VotesOf(int32_t leaf) const {
    return {votes.data() + first_votes[leaf],
            votes.data() + first_votes[leaf + 1]};
  }

  int64_t features = 0;  // A sample may have more.
  int64_t targets = 1;
  ReduceKind combine = ReduceKind::kSum;  // Or kMin or kMax.
  std::vector<Link> roots;
  std::vector<Branch> branches;
  std::vector<Vote> votes;
  std::vector<int32_t> first_votes = {0};  // Of each leaf, and then the end.
};

}  // namespace inferry

#endif  // ENGINE_GRAPH_TREES_H_
