// The output of a window over each channel by itself, as rows: its lines of
// pixels along the last axis.

#ifndef ENGINE_BACKENDS_CPU_CONV_WINDOW_ROWS_H_
#define ENGINE_BACKENDS_CPU_CONV_WINDOW_ROWS_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "engine/backends/backend.h"
#include "engine/backends/cpu/simd/simd.h"

namespace inferry::cpu {

// Immutable and thread-safe.
class WindowRows {
 public:
  // The rows of the input that one of the output needs.
  struct Row {
    int64_t start;  // Of its map, in elements of the input.
    absl::InlinedVector<simd::SourceRow, 16> sources;
    int64_t padded_sources;  // Their number with the rows of padding.
  };

  WindowRows(const Window& window, const BindArgs& args);

  const WindowAxis& axis() const { return axes_.back(); }
  int64_t channels() const { return channels_; }
  int64_t size() const { return axis().output * channels_; }  // Of one row.
  int64_t count() const { return count_; }
  int64_t taps() const { return ProductOf(&WindowAxis::size, axes_); }
  // The size of a row under a small window that would take as long.
  int64_t cost() const { return size() * CeilDiv(taps(), kSmallWindow); }

  // For an input whose pixels lie `pitch` apart.
  Row At(int64_t index, int64_t pitch) const;

 private:
  static constexpr int64_t kSmallWindow = 64;

  WindowAxes axes_;
  int64_t channels_;
  int64_t count_;
};

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_CONV_WINDOW_ROWS_H_
