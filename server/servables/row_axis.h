// A Squeeze with no axes takes the batch axis from the outputs of a lone row.
// Where a client was promised rows, they get it back. Thread-safe.

#ifndef SERVER_SERVABLES_ROW_AXIS_H_
#define SERVER_SERVABLES_ROW_AXIS_H_

#include "engine/tensor/tensor.h"

namespace inferry {

// `shape` is that of one row's output. The result starts with 1.
inline Shape WithRowAxis(Shape shape) {
  if (shape.empty() || shape.front() != 1) shape.insert(shape.begin(), 1);
  return shape;
}

inline Tensor WithRowAxis(const Tensor& output) {
  return output.Reshaped(WithRowAxis(output.shape()));
}

}  // namespace inferry

#endif  // SERVER_SERVABLES_ROW_AXIS_H_
