// What the server keeps of the costs that it measures. Thread-compatible.

#ifndef SERVER_SCHEDULING_LATEST_COSTS_H_
#define SERVER_SCHEDULING_LATEST_COSTS_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

namespace inferry {

// Bucket n stands for batches of more than 2^(n-1) rows, up to 2^n.
inline int BucketOfRows(int64_t rows) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(rows - 1)));
}

// Those of one way to run one shape.
class LatestCosts {
 public:
  void Add(double seconds) { latest_[count_++ % latest_.size()] = seconds; }

  // The least of them, since a disturbance only ever adds time. Nothing until
  // there are two, since the first run of a size also plans it.
  std::optional<double> Cost() const {
    if (count_ < 2) return std::nullopt;
    return *std::min_element(
        latest_.begin(), latest_.begin() + std::min(count_, latest_.size()));
  }

 private:
  std::array<double, 5> latest_ = {};
  size_t count_ = 0;
};

// The entry for `key` in a map of bounded size. Room for it is taken from the
// shape with the fewest turns, which has the least to lose.
template <typename Key, typename Shape>
Shape& AmongBusiest(std::map<Key, Shape>& shapes, const Key& key) {
  constexpr size_t kMaxShapes = 1024;
  if (shapes.size() >= kMaxShapes && !shapes.contains(key)) {
    shapes.erase(std::ranges::min_element(
        shapes, {}, [](const auto& entry) { return entry.second.turns; }));
  }
  return shapes[key];
}

}  // namespace inferry

#endif  // SERVER_SCHEDULING_LATEST_COSTS_H_
