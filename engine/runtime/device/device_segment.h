// What a segment that runs on a GPU keeps for all its plans.

#ifndef ENGINE_RUNTIME_DEVICE_DEVICE_SEGMENT_H_
#define ENGINE_RUNTIME_DEVICE_DEVICE_SEGMENT_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>

#include "absl/status/status.h"
#include "engine/backends/gpu/device/gpu.h"
#include "engine/runtime/program.h"
#include "engine/tensor/box_filter.h"
#include "engine/tensor/picture_record.h"
#include "engine/tensor/precision.h"

namespace inferry {

// Immutable but for its checks. Thread-safe.
struct DeviceSegment {
  DeviceSegment(gpu::Gpu& gpu, Precision precision,
                std::shared_ptr<const gpu::Resident> weights)
      : gpu(gpu), precision(precision), weights(std::move(weights)) {}

  // Null unless `tensor`, which is the import at `index`, has come as records.
  const PictureInput* PicturesIn(int index, const Tensor& tensor) const {
    return pictures && pictures->input == index &&
                   tensor.dtype() == kPictureRecords
               ? &*pictures
               : nullptr;
  }

  gpu::Gpu& gpu;
  Precision precision;
  std::shared_ptr<const gpu::Resident> weights;
  std::unordered_map<int, gpu::Address> constants;  // By value id.
  // Set if an import may come as records. Its `input` is that import's place.
  std::optional<PictureInput> pictures;

  // The sieve is checked in each run until one has had a box to keep.
  mutable std::atomic<bool> has_checked_sieve = false;
  mutable std::atomic<bool> has_failed_sieve = false;

  // Until a run has agreed with the CPU, which needs the constants on the host.
  std::atomic<bool> awaits_audit = true;
  std::mutex audit_mutex;  // For the two below.
  int audits = 0;
  std::unordered_map<int, Tensor> host_constants;
};

// Uploads the constants of the segments that Compile gave to `gpu`, which must
// outlive the program.
absl::Status MoveToDevice(Program& program, gpu::Gpu& gpu, Precision precision);

// After that, lets a run take records for an input, if only the device reads
// it. Returns whether it does.
bool AcceptPictures(Program& program, const PictureInput& pictures);

// A filter whose `output` is a place among the exports of `segment`.
struct PlacedFilter {
  const Segment* segment = nullptr;  // Null if no device can apply it.
  BoxFilter filter;
};
// A device can if it makes that output, and nothing else reads it.
PlacedFilter PlaceFilter(const Program& program, BoxFilter filter);

}  // namespace inferry

#endif  // ENGINE_RUNTIME_DEVICE_DEVICE_SEGMENT_H_
