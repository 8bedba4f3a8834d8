// Turns records of decoded pictures into an f32 input, on a GPU. Thread-safe.

#ifndef ENGINE_RUNTIME_DEVICE_PICTURES_H_
#define ENGINE_RUNTIME_DEVICE_PICTURES_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/backends/backend.h"
#include "engine/backends/gpu/device/gpu.h"
#include "engine/tensor/picture_record.h"

namespace inferry {

// From records of `shape` to the input.
absl::StatusOr<Launch> BindDrawing(gpu::Gpu& gpu, const PictureInput& input,
                                   const Shape& shape);

// For each picture, where in `records` the bytes lie that it uses.
struct ByteRange {
  size_t start = 0;
  size_t size = 0;
};
std::vector<ByteRange> UsedBytesOf(const PictureInput& input,
                                   const Tensor& records);

// Brings the input back to the host, for checks.
absl::StatusOr<Tensor> DrawAndFetch(gpu::Gpu& gpu, const PictureInput& input,
                                    const Tensor& records, ThreadPool& pool);

}  // namespace inferry

#endif  // ENGINE_RUNTIME_DEVICE_PICTURES_H_
