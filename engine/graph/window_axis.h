// A sliding window with every size known. Plain values, which the GPU drivers
// use too.

#ifndef ENGINE_GRAPH_WINDOW_AXIS_H_
#define ENGINE_GRAPH_WINDOW_AXIS_H_

#include <compare>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/tensor/shape.h"

namespace inferry {

struct Window;

struct WindowAxis {
  auto operator<=>(const WindowAxis&) const = default;

  // An axis of `length` that the window passes through unchanged.
  static WindowAxis Pointwise(int64_t length) { return {length, length}; }

  int64_t extent() const { return (size - 1) * dilation + 1; }
  // Where the first tap of output `position` falls; negative in the padding.
  int64_t start(int64_t position) const { return position * stride - before; }
  // How many of that output's taps lie before input position `limit`.
  int64_t TapsBefore(int64_t position, int64_t limit) const {
    const int64_t room = limit - start(position);
    if (room <= 0) return 0;
    return room >= extent() ? size : CeilDiv(room, dilation);
  }

  int64_t input = 1;
  int64_t output = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;
};

using WindowAxes = std::vector<WindowAxis>;

// The shapes are channels-last, and the window's pads are constant.
WindowAxes AxesOf(const Window& window, const Shape& input,
                  const Shape& output);

// The product of one field over the axes from `first` on.
inline int64_t ProductOf(int64_t WindowAxis::* field, const WindowAxes& axes,
                         size_t first = 0) {
  int64_t product = 1;
  for (size_t i = first; i < axes.size(); ++i) product *= axes[i].*field;
  return product;
}

}  // namespace inferry

#endif  // ENGINE_GRAPH_WINDOW_AXIS_H_
