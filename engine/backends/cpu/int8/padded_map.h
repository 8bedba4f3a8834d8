// The input of a convolution as one flat row of pixels, padding included. A
// task copies the stretch that its windows cover, and then needs no bounds.

#ifndef ENGINE_BACKENDS_CPU_INT8_PADDED_MAP_H_
#define ENGINE_BACKENDS_CPU_INT8_PADDED_MAP_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/backends/backend.h"
#include "engine/backends/cpu/range.h"
#include "engine/graph/window_axis.h"

namespace inferry::cpu {

// All numbers count pixels. Immutable and thread-safe.
class PaddedMap {
 public:
  // A line of the last axis is padded further to a multiple of `line_multiple`.
  static absl::StatusOr<PaddedMap> Of(const Window& window, const Shape& input,
                                      const Shape& output,
                                      int64_t line_multiple = 1);

  int64_t outputs() const { return outputs_; }
  bool has_padding() const { return has_padding_; }
  const WindowAxis& last_axis() const { return axes_.back(); }
  // From a window's first tap to each of its taps.
  const std::vector<int64_t>& taps() const { return taps_; }

  // Where the first tap of an output falls.
  int64_t OriginOf(int64_t output) const;
  // What the windows of `outputs` cover.
  Range Covered(Range outputs) const {
    return {OriginOf(outputs.begin),
            OriginOf(outputs.end - 1) + taps_.back() + 1};
  }

  // Sets rows[i] to x + (the origin of output first + i * bundle, less `start`)
  // / `divisor` * `pitch`. A bundle lies within a line.
  template <typename T>
  void Locate(int64_t first, int64_t bundle, int64_t start, int64_t divisor,
              const T* x, int64_t pitch, std::span<const T*> rows) const {
    const WindowAxis& line = last_axis();
    const int64_t step = bundle * line.stride / divisor * pitch;
    for (int64_t i = 0; i < std::ssize(rows);) {
      const int64_t output = first + i * bundle;
      const int64_t end = std::min(
          std::ssize(rows), i + (line.output - output % line.output) / bundle);
      int64_t at = (OriginOf(output) - start) / divisor * pitch;
      for (; i < end; ++i, at += step) rows[i] = x + at;
    }
  }

  static constexpr int64_t kPadding = -1;
  // Covers `covered` with calls of body(where in it, the input's pixel or
  // kPadding, count).
  void ForEachStretch(
      Range covered,
      absl::FunctionRef<void(int64_t, int64_t, int64_t)> body) const;

 private:
  WindowAxes axes_;  // The batch first.
  Shape sizes_;      // Padded.
  Shape strides_;
  std::vector<int64_t> taps_ = {0};
  int64_t outputs_ = 0;
  bool has_padding_ = false;
};

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_INT8_PADDED_MAP_H_
