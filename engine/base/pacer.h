// Checkpoints for inner loops, spaced by the work that is done between them.

#ifndef ENGINE_BASE_PACER_H_
#define ENGINE_BASE_PACER_H_

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "absl/status/status.h"
#include "engine/base/checkpoint.h"
#include "engine/base/status.h"

namespace inferry {

// A unit of work is a nanosecond or a few: one element or pixel read, or one
// scalar operation. Short work meets no checkpoint. Not thread-safe.
class Pacer {
 public:
  static constexpr int64_t kInterval = int64_t{1} << 17;

  // Counts `work`, and gives the error of a checkpoint if one is due.
  absl::Status Spend(int64_t work) {
    left_ -= work;
    if (left_ > 0) return absl::OkStatus();
    left_ = kInterval;
    return Checkpoint();
  }

  // Covers [0, count) in order with calls of body(begin, end). Each index
  // stands for `work`. The body returns nothing, or a status that may end the
  // loop.
  template <typename Body>
  absl::Status ForRanges(int64_t count, int64_t work, const Body& body) {
    work = std::clamp<int64_t>(work, 1, kInterval);
    for (int64_t begin = 0, end = 0; begin < count; begin = end) {
      // Most loops are short, and are spared the division.
      end = (count - begin) * work <= left_ ? count
                                            : begin + (left_ + work - 1) / work;
      if constexpr (std::is_void_v<decltype(body(begin, end))>) {
        body(begin, end);
      } else {
        RETURN_IF_ERROR(body(begin, end));
      }
      RETURN_IF_ERROR(Spend((end - begin) * work));
    }
    return absl::OkStatus();
  }

  // The same with a call of body(i) for each index.
  template <typename Body>
  absl::Status ForEach(int64_t count, int64_t work, const Body& body) {
    return ForRanges(count, work, [&](int64_t begin, int64_t end) {
      if constexpr (std::is_void_v<decltype(body(begin))>) {
        for (int64_t i = begin; i < end; ++i) body(i);
      } else {
        for (int64_t i = begin; i < end; ++i) RETURN_IF_ERROR(body(i));
        return absl::OkStatus();
      }
    });
  }

 private:
  int64_t left_ = kInterval;
};

}  // namespace inferry

#endif  // ENGINE_BASE_PACER_H_
