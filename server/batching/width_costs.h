// What one model's runs cost on more and fewer threads, and so how many threads
// a run that has the server to itself should take.

#ifndef SERVER_BATCHING_WIDTH_COSTS_H_
#define SERVER_BATCHING_WIDTH_COSTS_H_

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "server/base/clock.h"
#include "server/batching/latest_costs.h"

namespace inferry {

// Starts on every thread, and halves the width for as long as that is faster.
// It holds a bounded number of shapes. Thread-compatible.
class WidthCosts {
 public:
  explicit WidthCosts(int threads) : threads_(threads) {}

  // For a batch of `rows` of `key`.
  int NextWidth(const std::string& key, int64_t rows);

  // A run at a width that NextWidth gave had no other beside it.
  void Record(const std::string& key, int64_t rows, int width,
              Clock::duration elapsed);

 private:
  // Level n stands for the threads halved n times, rounding down.
  static constexpr int kLevels = 11;

  struct Shape {
    std::array<LatestCosts, kLevels> levels;
    int64_t turns = 0;
  };

  int LevelOf(int width) const;

  const int threads_;
  std::map<std::pair<std::string, int64_t>, Shape> shapes_;
};

}  // namespace inferry

#endif  // SERVER_BATCHING_WIDTH_COSTS_H_
