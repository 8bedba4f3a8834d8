// Walks several trees at once with no branch on the data, so that the loads of
// one walk overlap those of the others. Features become whole numbers in the
// same order, which makes each test a subtraction and a comparison.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/graph/trees.h"

namespace inferry::cpu {
namespace {

constexpr int kLanes = 8;
// A group of trees stays in the cache while this many rows pass through it.
constexpr int64_t kMaxBlockRows = 256;
constexpr int64_t kMaxBlockKeys = 16384;

template <typename T>
using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

// In ascending order, with NaN above every number and both zeros equal. No
// value has the key 0.
template <typename T>
Key<T> KeyOf(T value) {
  constexpr Key<T> kSign = Key<T>{1} << (8 * sizeof(T) - 1);
  const auto bits = std::bit_cast<Key<T>>(value + T{0});
  const Key<T> flip = (Key<T>{0} - bits / kSign) | kSign;
  return std::isnan(value) ? ~Key<T>{0} : bits ^ flip;
}

// A node in one of its places. A leaf's range holds everything and it leads to
// itself, with its number in `low`.
template <typename T>
struct Slot {
  Key<T> low;
  Key<T> span;
  uint32_t column;
  uint32_t next;  // If the key is in the range; otherwise the slot after it.
};

// The roots come first, then the two children of each branch, after its own.
// Immutable.
template <typename T>
class PackedForest {
 public:
  explicit PackedForest(std::shared_ptr<const Trees> trees)
      : trees_(std::move(trees)),
        lanes_(CeilDiv(std::ssize(trees_->roots), kLanes) * kLanes) {
    ListFeatures();
    PlaceNodes();
    MeasureDepths();
    ListSoleVotes();
  }

  size_t bytes() const {
    return slots_.size() * sizeof(Slot<T>) +
           trees_->branches.size() * sizeof(Trees::Branch) +
           (trees_->votes.size() + sole_votes_.size()) * sizeof(Trees::Vote);
  }
  int64_t columns() const { return std::ssize(features_); }
  int64_t steps_per_row() const { return steps_per_row_; }

  // `keys` has room for columns() in each row.
  absl::Status Run(const T* x, int64_t rows, int64_t features, Key<T>* keys,
                   double* y) const {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < columns(); ++i)
        keys[row * columns() + i] = KeyOf(x[row * features + features_[i]]);
    }
    const std::span<double> totals(y, rows * trees_->targets);
    if (trees_->combine != ReduceKind::kSum) return TakeExtremes(keys, totals);
    std::ranges::fill(totals, 0);
    if (sole_votes_.empty()) {
      return ForEachLeaf(keys, totals, [&](int32_t leaf, double* own) {
        for (const auto& [target, weight] : trees_->VotesOf(leaf))
          own[target] += weight;
      });
    }
    return ForEachLeaf(keys, totals, [&](int32_t leaf, double* own) {
      own[sole_votes_[leaf].target] += sole_votes_[leaf].weight;
    });
  }

 private:
  using Places = std::array<uint32_t, kLanes>;

  void ListFeatures() {
    for (const Trees::Branch& branch : trees_->branches)
      features_.push_back(branch.feature);
    std::ranges::sort(features_);
    features_.erase(std::ranges::unique(features_).begin(), features_.end());
    features_.shrink_to_fit();
  }

  uint32_t ChildrenOf(Trees::Link branch) const {
    return lanes_ + 2 * (trees_->branches.size() - 1 - branch);
  }

  void Place(Trees::Link link) {
    if (link < 0) {
      slots_.push_back({static_cast<Key<T>>(~link), ~Key<T>{0}, 0,
                        static_cast<uint32_t>(slots_.size())});
      return;
    }
    const Trees::Branch& branch = trees_->branches[link];
    // The nearest values of type T within the range.
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    auto low = static_cast<T>(branch.low);
    auto high = static_cast<T>(branch.high);
    if (low < branch.low) low = std::nextafter(low, kInfinity);
    if (high > branch.high) high = std::nextafter(high, -kInfinity);
    const bool holds_any = low <= high;
    const auto column =
        std::ranges::lower_bound(features_, branch.feature) - features_.begin();
    slots_.push_back({holds_any ? KeyOf(low) : 0,
                      holds_any ? KeyOf(high) - KeyOf(low) : 0,
                      static_cast<uint32_t>(column), ChildrenOf(link)});
  }

  void PlaceNodes() {
    slots_.reserve(lanes_ + 2 * trees_->branches.size());
    for (const Trees::Link root : trees_->roots) Place(root);
    while (std::ssize(slots_) < lanes_) Place(~0);  // Never counted.
    for (size_t i = trees_->branches.size(); i-- > 0;) {
      Place(trees_->branches[i].inside);
      Place(trees_->branches[i].outside);
    }
  }

  void MeasureDepths() {
    std::vector<int32_t> heights;
    const auto height = [&](Trees::Link link) {
      return link < 0 ? 0 : heights[link];
    };
    for (const Trees::Branch& branch : trees_->branches) {
      heights.push_back(
          1 + std::max(height(branch.inside), height(branch.outside)));
    }
    depths_.resize(lanes_ / kLanes);
    for (size_t i = 0; i < trees_->roots.size(); ++i) {
      const int32_t depth = height(trees_->roots[i]);
      depths_[i / kLanes] = std::max(depths_[i / kLanes], depth);
      steps_per_row_ += depth + 1;
    }
  }

  // Boosted trees have at most one vote in each leaf.
  void ListSoleVotes() {
    for (int32_t leaf = 0; leaf < trees_->leaf_count(); ++leaf) {
      const std::span<const Trees::Vote> votes = trees_->VotesOf(leaf);
      if (votes.size() > 1) {
        sole_votes_ = {};
        return;
      }
      sole_votes_.push_back(votes.empty() ? Trees::Vote{0, 0} : votes[0]);
    }
  }

  // The leaves to which one row's `keys` lead in the trees from `first`.
  Places Descend(uint32_t first, const Key<T>* keys) const {
    Places places;
    for (int lane = 0; lane < kLanes; ++lane) places[lane] = first + lane;
    // Walks only go forward, so their sum stands still once all have ended.
    uint64_t sum = 0;
    for (int32_t left = depths_[first / kLanes]; left > 0; --left) {
      const uint64_t before = std::exchange(sum, 0);
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane) {
        const Slot<T>& slot = slots_[places[lane]];
        places[lane] = slot.next + (keys[slot.column] - slot.low > slot.span);
        sum += places[lane];
      }
      if (sum == before) break;
    }
    return places;
  }

  // Calls count(leaf, the row's totals). Each row meets the trees in order.
  template <typename Count>
  absl::Status ForEachLeaf(const Key<T>* keys, std::span<double> totals,
                           const Count& count) const {
    const int64_t targets = trees_->targets;
    const int64_t rows = std::ssize(totals) / targets;
    Pacer pacer;
    for (int64_t first = 0; first < lanes_; first += kLanes) {
      const int64_t used =
          std::min<int64_t>(kLanes, std::ssize(trees_->roots) - first);
      for (int64_t row = 0; row < rows; ++row) {
        const Places places = Descend(first, keys + row * columns());
#pragma GCC unroll 8
        for (int lane = 0; lane < kLanes; ++lane) {
          if (lane < used)
            count(slots_[places[lane]].low, &totals[row * targets]);
        }
      }
      RETURN_IF_ERROR(
          pacer.Spend(rows * kLanes * (depths_[first / kLanes] + 1)));
    }
    return absl::OkStatus();
  }

  // NaN marks a target with no vote yet.
  absl::Status TakeExtremes(const Key<T>* keys,
                            std::span<double> totals) const {
    std::ranges::fill(totals, std::numeric_limits<double>::quiet_NaN());
    const double sign = trees_->combine == ReduceKind::kMin ? 1 : -1;
    RETURN_IF_ERROR(ForEachLeaf(keys, totals, [&](int32_t leaf, double* own) {
      for (const auto& [target, weight] : trees_->VotesOf(leaf))
        own[target] =
            sign * own[target] <= sign * weight ? own[target] : weight;
    }));
    std::ranges::replace_if(totals, [](double y) { return std::isnan(y); }, 0);
    return absl::OkStatus();
  }

  const std::shared_ptr<const Trees> trees_;
  const int64_t lanes_;            // The trees, rounded up to whole groups.
  std::vector<int32_t> features_;  // Those that are tested, by column.
  std::vector<Slot<T>> slots_;
  std::vector<int32_t> depths_;          // By group.
  std::vector<Trees::Vote> sole_votes_;  // By leaf, or empty.
  int64_t steps_per_row_ = 1;            // At most.
};

template <typename T>
Launch Bind(std::shared_ptr<const PackedForest<T>> forest,
            const BindArgs& args) {
  const int64_t features = args.inputs[0].shape.back();
  const int64_t targets = args.outputs[0].shape.back();
  const int64_t rows = ElementCount(args.outputs[0].shape) / targets;
  const int64_t block = std::clamp<int64_t>(
      kMaxBlockKeys / (forest->columns() + 1), kLanes, kMaxBlockRows);
  const int64_t worth_a_thread =
      CeilDiv(rows, CeilDiv(kGrain, forest->steps_per_row()));
  return {[=, forest = std::move(forest)](const RunArgs& run) {
    const int64_t threads = std::min<int64_t>(run.team.width(), worth_a_thread);
    const int64_t tasks = CeilDiv(rows, block * threads) * threads;
    return RunTasks(run, tasks, [&](int64_t i) {
      const int64_t begin = rows * i / tasks;
      const int64_t count = rows * (i + 1) / tasks - begin;
      ASSIGN_OR_RETURN(
          std::byte* const keys,
          ThreadScratch(count * forest->columns() * sizeof(Key<T>)));
      return forest->Run(run.inputs[0].host<T>() + begin * features, count,
                         features, reinterpret_cast<Key<T>*>(keys),
                         run.outputs[0].host<double>() + begin * targets);
    });
  }};
}

template <typename T>
Kernel KernelFor(const op::Forest& op) {
  const auto forest = std::make_shared<const PackedForest<T>>(op.trees);
  return {.bind = [forest](const BindArgs& args) { return Bind(forest, args); },
          .weight_bytes = forest->bytes()};
}

}  // namespace

Prepared PrepareForest(const Graph& graph, const Node& node) {
  const op::Forest& op = *node.as<op::Forest>();
  return IsAllF32(graph, node) ? KernelFor<float>(op) : KernelFor<double>(op);
}

}  // namespace inferry::cpu
