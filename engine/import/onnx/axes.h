// Lists of axes, whether fixed or known only in a run. Errors stick to the
// builder.

#ifndef ENGINE_IMPORT_ONNX_AXES_H_
#define ENGINE_IMPORT_ONNX_AXES_H_

#include <cstddef>
#include <optional>

#include "engine/graph/builder.h"

namespace inferry::onnx_import {

// Each as an index into `rank` axes, in the order given; by default the first
// `count`. Empty after an error, such as a number of them other than `count`.
Axes ListedAxes(Builder& b, const std::optional<Shape>& axes, int rank,
                size_t count);

// Whether `value` is a short list of numbers that only a run can tell.
bool IsRunTimeList(const Builder& b, Value value);

// Axes whose number is fixed, but which a run chooses. A run fails on one that
// is out of range or given twice. Not thread-safe.
class RunTimeAxes {
 public:
  RunTimeAxes(Builder& b, Value axes, int rank);

  // `others`, a scalar or one for each axis, with `values` at the listed axes.
  Value Spread(Value values, Value others) const;
  // For each axis, whether it is listed.
  Value Flags() const;
  // The axes that are not listed, in order.
  Value Unlisted() const;
  // `dims` without the listed axes.
  Dims Without(const Dims& dims) const;
  // For one axis: the product of the `dims` before it, its own, and the product
  // of those after it.
  Dims Around(const Dims& dims) const;

 private:
  Builder& b_;
  int rank_;
  Value axes_;
};

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_AXES_H_
