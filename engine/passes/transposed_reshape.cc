#include "engine/passes/transposed_reshape.h"

#include <algorithm>
#include <vector>

#include "engine/passes/match.h"

namespace inferry {
namespace {

// Axes of the source that the reshape turns into these axes of the target.
struct Group {
  Axes from;
  Axes to;
};

// The fewest leading axes of `from` and of `to` that hold as many elements.
std::optional<Group> FirstGroup(const Dims& source, const Axes& from,
                                const Dims& target, const Axes& to) {
  Dim elements = 1;
  for (auto i = from.begin(); i != from.end(); ++i) {
    elements = elements * source[*i];
    Dim covered = 1;
    for (auto j = to.begin(); j != to.end(); ++j) {
      covered = covered * target[*j];
      if (covered == elements) {
        return Group{{from.begin(), i + 1}, {to.begin(), j + 1}};
      }
    }
  }
  return std::nullopt;
}

// Leaves out the axes of size 1, which may go anywhere.
std::optional<std::vector<Group>> MatchAxes(const Dims& source, Axes from,
                                            const Dims& target) {
  std::erase_if(from, [&](int axis) { return source[axis] == 1; });
  Axes to;
  for (int axis = 0; axis < std::ssize(target); ++axis) {
    if (target[axis] != 1) to.push_back(axis);
  }
  std::vector<Group> groups;
  while (!from.empty() || !to.empty()) {
    const std::optional<Group> group = FirstGroup(source, from, target, to);
    if (!group) return std::nullopt;
    from.erase(from.begin(), from.begin() + std::ssize(group->from));
    to.erase(to.begin(), to.begin() + std::ssize(group->to));
    groups.push_back(*group);
  }
  return groups;
}

// Adds the axes of size 1, each as near its own position as it can be.
Axes WithUnitAxes(Axes axes, const Dims& dims) {
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] != 1) continue;
    axes.insert(axes.begin() + std::min<int64_t>(axis, std::ssize(axes)), axis);
  }
  return axes;
}

// Reshapes with the groups laid out in this order.
SwappedReshape InOrder(const std::vector<Group>& groups, const Dims& source,
                       const Dims& target) {
  Axes from;
  Axes to;
  for (const Group& group : groups) {
    from.insert(from.end(), group.from.begin(), group.from.end());
    to.insert(to.end(), group.to.begin(), group.to.end());
  }
  to = WithUnitAxes(to, target);
  return {WithUnitAxes(from, source), Permuted(target, to), Inverse(to)};
}

}  // namespace

std::optional<SwappedReshape> SwapReshape(const Dims& source, const Axes& order,
                                          const Dims& target,
                                          const Axes& next_order) {
  std::optional<std::vector<Group>> groups = MatchAxes(source, order, target);
  if (!groups) return std::nullopt;
  std::sort(groups->begin(), groups->end(), [](const Group& a, const Group& b) {
    return a.from[0] < b.from[0];
  });
  SwappedReshape swapped = InOrder(*groups, source, target);
  if (MovesNoData(source, swapped.before)) return swapped;
  if (next_order.empty()) return std::nullopt;

  const Axes position = Inverse(next_order);
  std::sort(groups->begin(), groups->end(),
            [&](const Group& a, const Group& b) {
              return position[a.to[0]] < position[b.to[0]];
            });
  swapped = InOrder(*groups, source, target);
  if (!MovesNoData(swapped.dims, Permuted(swapped.after, next_order))) {
    return std::nullopt;
  }
  return swapped;
}

}  // namespace inferry
