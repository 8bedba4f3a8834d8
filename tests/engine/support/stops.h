// Stopping runs at a chosen checkpoint, and comparing what they give.

#ifndef TESTS_ENGINE_SUPPORT_STOPS_H_
#define TESTS_ENGINE_SUPPORT_STOPS_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "engine/base/checkpoint.h"
#include "engine/tensor/tensor.h"

namespace inferry::test {

// Controls the calling thread while it lives. It lets so many checkpoints pass,
// and fails the rest.
class StopAfter : public RunControl {
 public:
  explicit StopAfter(int64_t passes = std::numeric_limits<int64_t>::max())
      : passes_(passes) {}

  static absl::Status Error() { return absl::CancelledError("told to stop"); }

  absl::Status Checkpoint() override {
    return calls_++ < passes_ ? absl::OkStatus() : Error();
  }
  int64_t calls() const { return calls_; }

 private:
  const int64_t passes_;
  std::atomic<int64_t> calls_ = 0;
  const RunScope scope_{this};
};

// At most `most` numbers of [0, count), evenly apart from the first to the
// last.
inline std::vector<int64_t> Spread(int64_t count, int64_t most) {
  std::vector<int64_t> numbers(std::min(count, most));
  for (int64_t i = 1; i < std::ssize(numbers); ++i)
    numbers[i] = (count - 1) * i / (std::ssize(numbers) - 1);
  return numbers;
}

inline bool HaveSameBits(std::span<const Tensor> a, std::span<const Tensor> b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) {
    return TypeString(x) == TypeString(y) &&
           std::equal(x.bytes(), x.bytes() + x.byte_size(), y.bytes());
  });
}

}  // namespace inferry::test

#endif  // TESTS_ENGINE_SUPPORT_STOPS_H_
