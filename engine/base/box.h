// Upright rectangles and their intersection over union. Thread-safe.

#ifndef ENGINE_BASE_BOX_H_
#define ENGINE_BASE_BOX_H_

#include <algorithm>
#include <optional>

namespace inferry {

struct Box {
  float x_min = 0;
  float y_min = 0;
  float x_max = 0;
  float y_max = 0;
};

inline float AreaOf(const Box& box) {
  return (box.x_max - box.x_min) * (box.y_max - box.y_min);
}

// The areas of two boxes' intersection and union.
struct Overlap {
  float both = 0;
  float either = 0;

  float iou() const { return both / either; }
};

// None if they share no area.
inline std::optional<Overlap> OverlapOf(const Box& a, const Box& b) {
  const float width = std::min(a.x_max, b.x_max) - std::max(a.x_min, b.x_min);
  const float height = std::min(a.y_max, b.y_max) - std::max(a.y_min, b.y_min);
  // Most pairs are apart, and one test for both axes is easy to predict.
  if (!(std::min(width, height) > 0)) return std::nullopt;
  const float both = width * height;
  if (!(both > 0)) return std::nullopt;
  return Overlap{both, AreaOf(a) + AreaOf(b) - both};
}

}  // namespace inferry

#endif  // ENGINE_BASE_BOX_H_
