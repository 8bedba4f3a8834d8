#include "engine/import/onnx/decision_trees.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "engine/base/status.h"

namespace inferry::onnx_import {
namespace {

using Link = Trees::Link;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The next number towards the infinity `end`. Past that there is only NaN,
// which makes a range empty.
double Beyond(double x, double end) {
  return x == end ? std::nan("") : std::nextafter(x, end);
}

// Appends the branches for `split`, given its children among those of `trees`.
Link Append(const Split& split, Link if_true, Link if_false, Trees& trees) {
  const auto range = [&](double low, double high, Link inside, Link outside) {
    trees.branches.push_back(
        {low, high, static_cast<int32_t>(split.feature), inside, outside});
    return static_cast<Link>(trees.branches.size() - 1);
  };
  const double threshold = split.threshold;
  const Link missing = split.missing_is_true ? if_true : if_false;
  if (split.mode >= Split::kEqual) {
    if (split.mode == Split::kUnequal) std::swap(if_true, if_false);
    Link link = if_false;
    for (const double member : split.mode == Split::kMember
                                   ? split.members
                                   : std::span(&threshold, 1)) {
      link = range(member, member, if_true, link);
    }
    return missing == if_false ? link
                               : range(-kInfinity, kInfinity, link, missing);
  }
  if (std::isnan(threshold))
    return range(-kInfinity, kInfinity, if_false, missing);
  // The line falls in two, and the side that NaN does not take is tested.
  const bool goes_low =
      split.mode == Split::kAtMost || split.mode == Split::kAbove;
  const auto [low, high] = split.mode <= Split::kBelow
                               ? std::pair(if_true, if_false)
                               : std::pair(if_false, if_true);
  if (missing == low) {
    return range(goes_low ? Beyond(threshold, kInfinity) : threshold, kInfinity,
                 high, low);
  }
  return range(-kInfinity, goes_low ? threshold : Beyond(threshold, -kInfinity),
               low, high);
}

// A row meets each branch at most once, unless trees share them. Then a small
// file could ask for work that grows with the square of its size.
absl::Status CheckSharing(const Trees& trees) {
  constexpr int64_t kMaxRepeatedSteps = int64_t{1} << 20;
  std::vector<int32_t> heights;
  const auto height = [&](Link link) { return link < 0 ? 0 : heights[link]; };
  for (const Trees::Branch& branch : trees.branches) {
    heights.push_back(1 +
                      std::max(height(branch.inside), height(branch.outside)));
  }
  int64_t steps = 0;
  for (const Link root : trees.roots) steps += height(root);
  if (steps - std::ssize(heights) <= kMaxRepeatedSteps) return absl::OkStatus();
  return Unsupported("the trees share their ", heights.size(),
                     " branches so much that a row could take ", steps,
                     " steps; the limit is ", kMaxRepeatedSteps,
                     " more than the branches");
}

}  // namespace

absl::Status AddLeaf(std::span<const Trees::Vote> votes, Trees& trees) {
  for (const Trees::Vote& vote : votes) {
    if (std::isnan(vote.weight)) return Invalid("a leaf's weight is NaN");
    // A forest of many classes lists a zero for nearly all.
    if (vote.weight != 0 || trees.combine != ReduceKind::kSum)
      trees.votes.push_back(vote);
  }
  trees.first_votes.push_back(static_cast<int32_t>(trees.votes.size()));
  return absl::OkStatus();
}

absl::Status SetBranches(std::span<const Split> splits,
                         std::span<const Link> roots,
                         const std::function<std::string(int32_t)>& label,
                         Trees& trees) {
  std::vector<std::optional<Link>> written(splits.size());
  const auto find = [&](Link link) { return link < 0 ? link : written[link]; };
  // Trees can be deeper than the stack.
  std::vector<Link> path;
  std::vector<bool> entered(splits.size());
  for (Link start = 0; start < std::ssize(splits); ++start) {
    if (!entered[start]) path.push_back(start);
    while (!path.empty()) {
      const Link link = path.back();
      const Split& split = splits[link];
      entered[link] = true;
      const std::optional<Link> if_true = find(split.if_true);
      const std::optional<Link> if_false = find(split.if_false);
      if (!if_true || !if_false) {
        path.push_back(if_true ? split.if_false : split.if_true);
        if (entered[path.back()])
          return Invalid(label(path.back()), " is part of a cycle");
        continue;
      }
      if (split.feature < 0 || split.feature >= kMaxElements)
        return Invalid(label(link), " tests feature ", split.feature);
      trees.features = std::max(trees.features, split.feature + 1);
      written[link] = Append(split, *if_true, *if_false, trees);
      path.pop_back();
    }
  }
  for (const Link root : roots) trees.roots.push_back(find(root).value_or(0));
  return CheckSharing(trees);
}

}  // namespace inferry::onnx_import
