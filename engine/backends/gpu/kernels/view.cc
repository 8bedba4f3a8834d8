#include "engine/backends/gpu/kernels/view.h"

#include <algorithm>
#include <utility>

namespace inferry::gpu {

bool View::IsDense() const {
  const Shape dense = StridesOf(shape);
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

View View::Moved(int64_t elements) const {
  View moved = *this;
  moved.place.offset += elements * SizeOf(dtype);
  return moved;
}

View View::Part(int axis, int64_t start, int64_t count) const {
  View part = Moved(start * strides[axis]);
  part.shape[axis] = count;
  return part;
}

View View::Broadcast(const Shape& to) const {
  View result = {place, dtype, to, Shape(to.size())};
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1)
      result.strides[axis + result.rank() - rank()] = strides[axis];
  }
  return result;
}

View View::Transposed() const {
  View result = *this;
  std::swap(result.shape[rank() - 1], result.shape[rank() - 2]);
  std::swap(result.strides[rank() - 1], result.strides[rank() - 2]);
  return result;
}

void Collapse(std::span<View> views) {
  const Shape whole = views[0].shape;
  Shape shape;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (whole[axis] == 1) continue;
    const bool joins =
        !shape.empty() && std::ranges::all_of(views, [&](const View& view) {
          return view.strides[shape.size() - 1] ==
                 view.strides[axis] * whole[axis];
        });
    if (!joins) shape.push_back(1);
    shape.back() *= whole[axis];
    for (View& view : views)
      view.strides[shape.size() - 1] = view.strides[axis];
  }
  for (View& view : views) {
    view.shape = shape.empty() ? Shape{1} : shape;
    view.strides.resize(shape.size());
    if (shape.empty()) view.strides = {1};
  }
}

}  // namespace inferry::gpu
