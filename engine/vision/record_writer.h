// Writing a decoded picture as a record, for a device to finish. Thread-safe
// for tensors that do not overlap.

#ifndef ENGINE_VISION_RECORD_WRITER_H_
#define ENGINE_VISION_RECORD_WRITER_H_

#include "absl/status/status.h"
#include "engine/model/specs.h"
#include "engine/tensor/tensor.h"
#include "engine/vision/geometry.h"
#include "engine/vision/picture.h"

namespace inferry {

// False for an input so tiny that its own bytes could not hold a record.
bool HasRoomForRecord(const ImageSpec& spec, Size input);

// As WritePicture, into one picture's part of a tensor of kPictureRecords. A
// picture that would take more bytes than that is resized here.
absl::Status WritePictureRecord(PixelRowSource rows, const RowFormat& format,
                                const ImageSpec& spec, const Geometry& geometry,
                                Tensor& record);

}  // namespace inferry

#endif  // ENGINE_VISION_RECORD_WRITER_H_
