// One axis of Resize's tf_crop_and_resize, as weighted gathers.

#ifndef ENGINE_IMPORT_ONNX_CROP_AXIS_H_
#define ENGINE_IMPORT_ONNX_CROP_AXIS_H_

#include "engine/graph/builder.h"

namespace inferry::onnx_import {

// Samples `size` points between the f32 `ends`[2], which are fractions of the
// axis. Clears `inside` where a point is off the axis. Interpolated integers
// come back as floats. Errors stick to the builder.
Value CropAxis(Builder& b, const op::Resize& resize, Value x, int axis,
               Value ends, const Dim& size, Value& inside);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_CROP_AXIS_H_
