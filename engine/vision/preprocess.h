// Writing a picture, and what comes with it, into a network's inputs.
// Thread-safe for tensors that do not overlap.

#ifndef ENGINE_VISION_PREPROCESS_H_
#define ENGINE_VISION_PREPROCESS_H_

#include "absl/status/status.h"
#include "engine/model/specs.h"
#include "engine/tensor/picture_record.h"
#include "engine/tensor/tensor.h"
#include "engine/vision/geometry.h"
#include "engine/vision/picture.h"
#include "engine/vision/resize.h"

namespace inferry {

// Resizes, turns, pads and normalises a picture into `pixels`, which holds one.
// Passes on the error of `rows` or of a Checkpoint().
absl::Status WritePicture(PixelRowSource rows, const RowFormat& format,
                          const ImageSpec& spec, const Geometry& geometry,
                          Tensor& pixels);

// What that does, for a device to do the same into an f32 input.
Resampling ResamplingFor(const RowFormat& format, const ImageSpec& spec,
                         const Geometry& geometry);
PictureInput DescribePictureInput(const ImageSpec& spec);

// Fills `tensor`, which holds one picture's mask or size.
void WritePixelMask(const Geometry& geometry, Tensor& tensor);
void WritePictureSize(const Geometry& geometry, Tensor& tensor);

// Fills `tensor` with `values` over and over.
void WriteRepeated(const std::vector<double>& values, Tensor& tensor);

}  // namespace inferry

#endif  // ENGINE_VISION_PREPROCESS_H_
