// The tree ensembles of ai.onnx.ml.

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <numeric>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/import/onnx/decision_trees.h"
#include "engine/import/onnx/operators.h"
#include "engine/import/onnx/scores.h"
#include "engine/tensor/convert.h"

namespace inferry::onnx_import {
namespace {

using Link = Trees::Link;

// In the order of Split::Mode.
constexpr std::array kModeNames = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                   "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
// In the order of TreeEnsemble's numbers.
constexpr std::array kAggregates = {ReduceKind::kMean, ReduceKind::kSum,
                                    ReduceKind::kMin, ReduceKind::kMax};

// An attribute with an entry for each of `count` nodes or votes.
Shape Column(Builder& b, NodeView& n, const std::string& name, int64_t count) {
  Shape column = n.Ints(name.c_str());
  CheckLength(b, name, column.size(), count);
  return column;
}

Shape MissingFlags(Builder& b, NodeView& n, int64_t count) {
  constexpr const char* kName = "nodes_missing_value_tracks_true";
  return n.Ints(kName).empty() ? Shape(count) : Column(b, n, kName, count);
}

absl::StatusOr<Trees> EmptyTrees(int64_t targets, ReduceKind aggregate) {
  if (targets < 1 || targets > kMaxElements)
    return Invalid("attribute \"n_targets\" cannot be ", targets);
  return Trees{
      .targets = targets,
      .combine = aggregate == ReduceKind::kMean ? ReduceKind::kSum : aggregate};
}

absl::StatusOr<Trees::Vote> VoteFor(int64_t target, double weight,
                                    int64_t targets) {
  if (target < 0 || target >= targets) {
    return Invalid("a leaf votes for ", target,
                   ", but the targets or classes are 0 to ", targets - 1);
  }
  return Trees::Vote{static_cast<int32_t>(target), weight};
}

// The one list of branches and leaves that the two older operators have, each
// known by the numbers of its tree and of itself.
class NodeList {
 public:
  NodeList(Builder& b, NodeView& n)
      : b_(b),
        n_(n),
        tree_ids_(n.Ints("nodes_treeids")),
        count_(std::ssize(tree_ids_)),
        node_ids_(Column(b, n, "nodes_nodeids", count_)),
        modes_(n.Strings("nodes_modes")) {
    n.Ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
    CheckLength(b, "nodes_modes", modes_.size(), count_);
  }

  // `prefix` starts the names of the votes' attributes.
  absl::StatusOr<Trees> Read(const std::string& prefix, int64_t targets,
                             ReduceKind aggregate) && {
    RETURN_IF_ERROR(b_.status());
    ASSIGN_OR_RETURN(Trees trees, EmptyTrees(targets, aggregate));
    RETURN_IF_ERROR(Index());
    RETURN_IF_ERROR(ReadLeaves(prefix, trees));
    ASSIGN_OR_RETURN(const std::vector<Split> splits, ReadSplits());
    // A cycle through a root must be reported as that.
    const absl::StatusOr<std::vector<Link>> roots = FindRoots();
    const auto label = [&](Link link) {
      return Label(std::ranges::find(links_, link) - links_.begin());
    };
    RETURN_IF_ERROR(
        SetBranches(splits, roots.value_or(std::vector<Link>()), label, trees));
    RETURN_IF_ERROR(roots.status());
    return trees;
  }

 private:
  std::pair<int64_t, int64_t> IdOf(int64_t i) const {
    return {tree_ids_[i], node_ids_[i]};
  }

  std::string Label(int64_t i) const {
    return absl::StrCat("node ", node_ids_[i], " of tree ", tree_ids_[i]);
  }

  absl::Status Index() {
    if (count_ == 0) return Invalid("there are no trees");
    Link branches = 0;
    for (const std::string& mode : modes_)
      links_.push_back(mode == "LEAF" ? ~leaves_++ : branches++);
    by_id_.resize(count_);
    std::iota(by_id_.begin(), by_id_.end(), 0);
    const auto id = [&](int32_t i) { return IdOf(i); };
    std::ranges::sort(by_id_, {}, id);
    const auto twice = std::ranges::adjacent_find(by_id_, {}, id);
    if (twice != by_id_.end())
      return Invalid(Label(*twice), " is listed twice");
    return absl::OkStatus();
  }

  absl::StatusOr<int32_t> Find(int64_t tree, int64_t node,
                               const std::string& attribute) const {
    const std::pair wanted(tree, node);
    const auto found = std::ranges::lower_bound(
        by_id_, wanted, {}, [&](int32_t i) { return IdOf(i); });
    if (found != by_id_.end() && IdOf(*found) == wanted) return *found;
    return Invalid("attribute \"", attribute, "\" names node ", node,
                   " of tree ", tree, ", which does not exist");
  }

  absl::Status ReadLeaves(const std::string& prefix, Trees& trees) {
    const std::vector<double> weights = Numbers(n_, prefix + "_weights");
    const int64_t count = std::ssize(weights);
    const std::string node_attribute = prefix + "_nodeids";
    const Shape tree_ids = Column(b_, n_, prefix + "_treeids", count);
    const Shape node_ids = Column(b_, n_, node_attribute, count);
    const Shape targets = Column(b_, n_, prefix + "_ids", count);
    RETURN_IF_ERROR(b_.status());
    std::vector<std::vector<Trees::Vote>> leaves(leaves_);
    for (int64_t i = 0; i < count; ++i) {
      ASSIGN_OR_RETURN(const int32_t node,
                       Find(tree_ids[i], node_ids[i], node_attribute));
      ASSIGN_OR_RETURN(const Trees::Vote vote,
                       VoteFor(targets[i], weights[i], trees.targets));
      // Some exports give branches weights too, which no walk ends at.
      if (links_[node] < 0) leaves[~links_[node]].push_back(vote);
    }
    for (const std::vector<Trees::Vote>& votes : leaves)
      RETURN_IF_ERROR(AddLeaf(votes, trees));
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Split>> ReadSplits() {
    const std::string true_attribute = "nodes_truenodeids";
    const std::string false_attribute = "nodes_falsenodeids";
    const Shape true_ids = Column(b_, n_, true_attribute, count_);
    const Shape false_ids = Column(b_, n_, false_attribute, count_);
    const Shape features = Column(b_, n_, "nodes_featureids", count_);
    const Shape missing = MissingFlags(b_, n_, count_);
    const std::vector<double> thresholds = Numbers(n_, "nodes_values");
    CheckLength(b_, "nodes_values", thresholds.size(), count_);
    RETURN_IF_ERROR(b_.status());
    is_child_.resize(count_);
    std::vector<Split> splits;
    for (int64_t i = 0; i < count_; ++i) {
      if (links_[i] < 0) continue;
      const auto* mode = std::ranges::find(kModeNames, modes_[i]);
      if (mode == kModeNames.end())
        return Invalid(Label(i), " has the unknown mode \"", modes_[i], "\"");
      ASSIGN_OR_RETURN(const int32_t if_true,
                       Find(tree_ids_[i], true_ids[i], true_attribute));
      ASSIGN_OR_RETURN(const int32_t if_false,
                       Find(tree_ids_[i], false_ids[i], false_attribute));
      is_child_[if_true] = is_child_[if_false] = true;
      splits.push_back({static_cast<Split::Mode>(mode - kModeNames.begin()),
                        missing[i] != 0, features[i], thresholds[i],
                        links_[if_true], links_[if_false]});
    }
    return splits;
  }

  // A tree starts at its first node or, where that is a child, at the only one
  // that is not.
  absl::StatusOr<std::vector<Link>> FindRoots() const {
    std::map<int64_t, int64_t> firsts;
    std::map<int64_t, int64_t> roots;
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t first = firsts.try_emplace(tree_ids_[i], i).first->second;
      if (!is_child_[i] && !roots.try_emplace(tree_ids_[i], i).second &&
          is_child_[first]) {
        return Invalid("tree ", tree_ids_[i], " has more than one root");
      }
    }
    std::vector<Link> links;
    links.reserve(roots.size());
    for (const auto& [tree, root] : roots) links.push_back(links_[root]);
    return links;
  }

  Builder& b_;
  NodeView& n_;
  const Shape tree_ids_;
  const int64_t count_;
  const Shape node_ids_;
  const std::vector<std::string> modes_;
  std::vector<Link> links_;     // Of each node.
  std::vector<int32_t> by_id_;  // The nodes, sorted.
  std::vector<bool> is_child_;
  Link leaves_ = 0;
};

// f64[samples, targets].
Value Totals(Builder& b, NodeView& n, absl::StatusOr<Trees> trees,
             ReduceKind aggregate) {
  if (!trees.ok()) return b.Fail(trees.status());
  const auto count = static_cast<double>(trees->roots.size());
  Value x = Samples(b, n);
  if (b.dtype(x) != DType::kF64) x = b.Cast(x, DType::kF32);
  const Value totals =
      b.Emit(op::Forest{std::make_shared<const Trees>(*std::move(trees))}, {x});
  return aggregate == ReduceKind::kMean
             ? b.Div(totals, b.ScalarLike(totals, count))
             : totals;
}

// The f32 scores of the two older operators.
Value PlusBaseValues(Builder& b, NodeView& n, Value totals, int64_t targets) {
  const std::vector<double> base = Numbers(n, "base_values");
  if (!base.empty() && CheckLength(b, "base_values", base.size(), targets))
    totals = b.Add(totals, Vector(b, DType::kF64, base));
  return b.Cast(totals, DType::kF32);
}

Value TreeEnsembleRegressor(Builder& b, NodeView& n) {
  const auto aggregate = n.Choice<ReduceKind>("aggregate_function",
                                              {{"SUM", ReduceKind::kSum},
                                               {"AVERAGE", ReduceKind::kMean},
                                               {"MIN", ReduceKind::kMin},
                                               {"MAX", ReduceKind::kMax}});
  const int64_t targets = n.Int("n_targets");
  const Value totals = Totals(
      b, n, NodeList(b, n).Read("target", targets, aggregate), aggregate);
  return Transformed(b, PlusBaseValues(b, n, totals, targets),
                     StatedTransform(n));
}

// Exporters give two classes one score. It is the second's, although its votes
// name the first, and it is a probability if none is negative.
Value TreeEnsembleClassifier(Builder& b, NodeView& n) {
  const Shape labels = ClassLabels(b, n, "classlabels_int64s");
  const Transform transform = StatedTransform(n);
  const Shape voted = n.Ints("class_ids");
  const auto only = [&](int64_t id) {
    return labels.size() == 2 &&
           std::ranges::count(voted, id) == std::ssize(voted);
  };
  const bool has_one_score = only(0);
  const int64_t targets = has_one_score ? 1 : std::ssize(labels);
  absl::StatusOr<Trees> trees =
      NodeList(b, n).Read("class", targets, ReduceKind::kSum);
  const bool is_probability =
      trees.ok() && transform == Transform::kNone &&
      std::ranges::all_of(trees->votes, [](const Trees::Vote& vote) {
        return vote.weight >= 0;
      });
  const Value scores = PlusBaseValues(
      b, n, Totals(b, n, std::move(trees), ReduceKind::kSum), targets);
  n.SetOutput(1, has_one_score
                     ? BothClasses(b, scores, transform, is_probability ? 1 : 0)
                     : Transformed(b, scores, transform));
  if (!has_one_score && !(only(1) && is_probability))
    return TopLabel(b, labels, scores);
  return LabelAbove(b, labels, SliceAxis(b, scores, 1, targets - 1, 1),
                    is_probability ? 0.5 : 0);
}

// An attribute of TreeEnsemble that is an index into `count` choices.
int64_t Code(Builder& b, NodeView& n, const char* name, int64_t otherwise,
             int64_t count) {
  const int64_t code = n.Int(name, otherwise);
  if (code >= 0 && code < count) return code;
  b.Fail(Invalid("attribute \"", name, "\" must be 0 to ", count - 1, ", not ",
                 code));
  return otherwise;
}

absl::StatusOr<Link> LinkTo(int64_t index, bool is_leaf, int64_t count,
                            const std::string& attribute) {
  if (index < 0 || index >= count) {
    return Invalid("attribute \"", attribute, "\" names ",
                   is_leaf ? "leaf " : "node ", index, " of ", count);
  }
  return static_cast<Link>(is_leaf ? ~index : index);
}

// `side` is "true" or "false".
absl::StatusOr<std::vector<Link>> Children(Builder& b, NodeView& n,
                                           const std::string& side,
                                           int64_t count, int64_t leaves) {
  const std::string name = "nodes_" + side + "nodeids";
  const Shape indices = Column(b, n, name, count);
  const Shape are_leaves = Column(b, n, "nodes_" + side + "leafs", count);
  RETURN_IF_ERROR(b.status());
  std::vector<Link> links(count);
  for (int64_t i = 0; i < count; ++i) {
    const bool is_leaf = are_leaves[i] != 0;
    ASSIGN_OR_RETURN(
        links[i], LinkTo(indices[i], is_leaf, is_leaf ? leaves : count, name));
  }
  return links;
}

// `members` holds the sets in turn, each ended by NaN.
absl::StatusOr<std::vector<Split>> ReadSplits(Builder& b, NodeView& n,
                                              std::span<const double> members,
                                              int64_t leaves) {
  n.Ignore({"nodes_hitrates"});
  const Shape modes = ToVector<int64_t>(n.TensorValue("nodes_modes"));
  const int64_t count = std::ssize(modes);
  const Shape features = Column(b, n, "nodes_featureids", count);
  const Shape missing = MissingFlags(b, n, count);
  const auto thresholds = ToVector<double>(n.TensorValue("nodes_splits"));
  CheckLength(b, "nodes_splits", thresholds.size(), count);
  ASSIGN_OR_RETURN(const auto if_true, Children(b, n, "true", count, leaves));
  ASSIGN_OR_RETURN(const auto if_false, Children(b, n, "false", count, leaves));
  std::vector<Split> splits;
  for (int64_t i = 0; i < count; ++i) {
    if (modes[i] < 0 || modes[i] > Split::kMember)
      return Invalid("node ", i, " has the unknown mode ", modes[i]);
    Split& split = splits.emplace_back(
        Split{static_cast<Split::Mode>(modes[i]), missing[i] != 0, features[i],
              thresholds[i], if_true[i], if_false[i]});
    if (split.mode != Split::kMember) continue;
    if (members.empty())
      return Invalid("attribute \"membership_values\" has no set for node ", i);
    split.members = {
        members.begin(),
        std::ranges::find_if(members, [](double x) { return std::isnan(x); })};
    members =
        members.subspan(std::min(split.members.size() + 1, members.size()));
  }
  if (!members.empty())
    return Invalid("attribute \"membership_values\" has too many sets");
  return splits;
}

absl::StatusOr<Trees> ReadEnsemble(Builder& b, NodeView& n,
                                   ReduceKind aggregate) {
  ASSIGN_OR_RETURN(Trees trees, EmptyTrees(n.Int("n_targets"), aggregate));
  const auto weights = ToVector<double>(n.TensorValue("leaf_weights"));
  const Shape targets = Column(b, n, "leaf_targetids", std::ssize(weights));
  const std::vector<double> members =
      n.Has("membership_values")
          ? ToVector<double>(n.TensorValue("membership_values"))
          : std::vector<double>();
  ASSIGN_OR_RETURN(const std::vector<Split> splits,
                   ReadSplits(b, n, members, std::ssize(weights)));
  for (size_t i = 0; i < weights.size(); ++i) {
    ASSIGN_OR_RETURN(const Trees::Vote vote,
                     VoteFor(targets[i], weights[i], trees.targets));
    RETURN_IF_ERROR(AddLeaf({&vote, 1}, trees));
  }
  std::vector<Link> roots;
  for (const int64_t root : n.Ints("tree_roots")) {
    ASSIGN_OR_RETURN(roots.emplace_back(),
                     LinkTo(root, false, std::ssize(splits), "tree_roots"));
  }
  if (roots.empty()) return Invalid("there are no trees");
  RETURN_IF_ERROR(SetBranches(
      splits, roots, [](Link i) { return absl::StrCat("node ", i); }, trees));
  return trees;
}

Value TreeEnsemble(Builder& b, NodeView& n) {
  const DType dtype = b.dtype(n.Input(0));
  if (!IsFloat(dtype))
    return b.Fail(Invalid("expected floats, not ", NameOf(dtype)));
  const ReduceKind aggregate =
      kAggregates[Code(b, n, "aggregate_function", 1, kAggregates.size())];
  const auto transform = static_cast<Transform>(Code(
      b, n, "post_transform", 0, static_cast<int>(Transform::kProbit) + 1));
  const Value totals = Totals(b, n, ReadEnsemble(b, n, aggregate), aggregate);
  const Value scores =
      dtype == DType::kF64 ? totals : b.Cast(totals, DType::kF32);
  return b.Cast(Transformed(b, scores, transform), dtype);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ai.onnx.ml.TreeEnsemble", TreeEnsemble},
    {"ai.onnx.ml.TreeEnsembleClassifier", TreeEnsembleClassifier},
    {"ai.onnx.ml.TreeEnsembleRegressor", TreeEnsembleRegressor},
});

}  // namespace

Operators TreeEnsembleOperators() { return kOperators; }

}  // namespace inferry::onnx_import
