#include "engine/graph/window_axis.h"

#include "engine/graph/op.h"

namespace inferry {

WindowAxes AxesOf(const Window& window, const Shape& input,
                  const Shape& output) {
  WindowAxes axes;
  axes.reserve(window.rank());
  for (int i = 0; i < window.rank(); ++i) {
    axes.push_back({input[i + 1], output[i + 1], window.size[i],
                    window.strides[i], window.dilations[i],
                    window.pad_before[i].value(), window.pad_after[i].value()});
  }
  return axes;
}

}  // namespace inferry
