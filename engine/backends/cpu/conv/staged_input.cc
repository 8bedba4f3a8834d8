#include "engine/backends/cpu/conv/staged_input.h"

#include <algorithm>

namespace inferry::cpu {
namespace {

// Whether a window may cover no input at all, or leap over the whole of it.
bool IsSparse(const WindowAxis& axis) {
  return std::max(axis.before, axis.after) >= axis.extent() ||
         std::max(axis.dilation, axis.stride) > axis.input;
}

// The positions from the first output's first tap to the last output's last.
int64_t Span(const WindowAxis& axis) {
  return (axis.output - 1) * axis.stride + axis.extent();
}

// Whether listing each output's taps in turn is shorter than the span.
bool ListsTaps(const WindowAxis& axis) {
  return axis.output * axis.size < Span(axis);
}

void StageFrom(size_t index, const WindowAxes& axes,
               const WindowAxes& staged_axes, int64_t channels, const float* x,
               float* staged) {
  if (index == axes.size()) {
    std::copy_n(x, channels, staged);
    return;
  }
  const WindowAxis& axis = axes[index];
  const int64_t from =
      ProductOf(&WindowAxis::input, axes, index + 1) * channels;
  const int64_t to =
      ProductOf(&WindowAxis::input, staged_axes, index + 1) * channels;
  for (int64_t i = 0; i < staged_axes[index].input; ++i, staged += to) {
    const int64_t source = ListsTaps(axis) ? axis.start(i / axis.size) +
                                                 i % axis.size * axis.dilation
                                           : i - axis.before;
    if (source >= 0 && source < axis.input) {
      StageFrom(index + 1, axes, staged_axes, channels, x + source * from,
                staged);
    } else {
      std::fill_n(staged, to, 0);
    }
  }
}

}  // namespace

std::optional<WindowAxes> StagedAxes(const WindowAxes& axes, int64_t depth) {
  // oneDNN 3.7 gives wrong sums for these.
  const bool lone_strided_column =
      depth == 1 && axes.back().output == 1 && axes.back().stride > 1;
  if (!lone_strided_column && std::none_of(axes.begin(), axes.end(), IsSparse))
    return std::nullopt;
  WindowAxes staged = axes;
  for (WindowAxis& axis : staged) {
    if (ListsTaps(axis)) {
      axis.stride = axis.size;
      axis.dilation = 1;
    }
    if (axis.output == 1) axis.stride = 1;
    if (axis.size == 1) axis.dilation = 1;
    axis.input = Span(axis);
    axis.before = axis.after = 0;
  }
  return staged;
}

void StageInput(const WindowAxes& axes, const WindowAxes& staged_axes,
                int64_t channels, const float* x, float* staged) {
  StageFrom(0, axes, staged_axes, channels, x, staged);
}

}  // namespace inferry::cpu
