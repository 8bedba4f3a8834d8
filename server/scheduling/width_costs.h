// What one model's runs cost on more and fewer threads, and so how many threads
// a run that has the server to itself should take.

#ifndef SERVER_SCHEDULING_WIDTH_COSTS_H_
#define SERVER_SCHEDULING_WIDTH_COSTS_H_

#include <array>
#include <cstdint>
#include <map>
#include <utility>

#include "server/base/clock.h"
#include "server/scheduling/batch_key.h"
#include "server/scheduling/latest_costs.h"

namespace inferry {

// Starts on every thread, and halves the width for as long as that is faster.
// It holds a bounded number of shapes. Thread-compatible.
class WidthCosts {
 public:
  explicit WidthCosts(int threads) : threads_(threads) {}

  // For a batch of `rows` of `key`.
  int NextWidth(const BatchKey& key, int64_t rows);

  // A run at a width that NextWidth gave had no other beside it.
  void Record(const BatchKey& key, int64_t rows, int width,
              Clock::duration elapsed);

 private:
  // A width is the threads halved some times, rounding down.
  static constexpr int kWidths = 11;

  struct Shape {
    std::array<LatestCosts, kWidths> by_halvings;
    int64_t turns = 0;
  };

  int HalvingsOf(int width) const;

  const int threads_;
  std::map<std::pair<BatchKey, int64_t>, Shape> shapes_;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_WIDTH_COSTS_H_
