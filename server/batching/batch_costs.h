// What one model's batches cost, and so how large the next should be.

#ifndef SERVER_BATCHING_BATCH_COSTS_H_
#define SERVER_BATCHING_BATCH_COSTS_H_

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "server/base/clock.h"
#include "server/batching/latest_costs.h"

namespace inferry {

// Climbs to the cheapest power of two for each shape of row, and keeps trying
// the sizes beside it. It holds a bounded number of shapes. Thread-compatible.
class BatchCosts {
 public:
  // `row_cost` is one core's time for a row as timed at load, or zero.
  explicit BatchCosts(Clock::duration row_cost) : row_cost_(row_cost) {}

  // How many rows, from 1 to `limit`, the next batch of `key` may take.
  int64_t NextSize(const std::string& key, int64_t limit);

  // A batch ran on a single core.
  void Record(const std::string& key, int64_t rows, Clock::duration cost);

 private:
  // By LevelOfRows.
  static constexpr int kLevels = 6;

  struct Shape {
    std::array<LatestCosts, kLevels> levels;  // Of one row.
    int64_t turns = 0;
  };

  int64_t FirstSize(int64_t limit) const;
  // Nothing if no level up to `top` has a cost yet.
  static std::optional<int> NextLevel(Shape& shape, int top);

  const Clock::duration row_cost_;
  std::map<std::string, Shape> shapes_;
};

}  // namespace inferry

#endif  // SERVER_BATCHING_BATCH_COSTS_H_
