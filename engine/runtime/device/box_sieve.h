// Copies back from a GPU only those boxes of a detector's output that a filter
// keeps.

#ifndef ENGINE_RUNTIME_DEVICE_BOX_SIEVE_H_
#define ENGINE_RUNTIME_DEVICE_BOX_SIEVE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "engine/backends/backend.h"
#include "engine/backends/gpu/device/gpu.h"
#include "engine/backends/gpu/kernels/view.h"
#include "engine/tensor/box_filter.h"

namespace inferry {

// Thread-safe for different streams.
class BoxSieve {
 public:
  // Nothing for an output that does not fit the filter, or that is copied
  // sooner than sifted.
  static std::optional<BoxSieve> For(gpu::Gpu& gpu, const BoxFilter& filter,
                                     const TensorType& output);

  // What it needs on the device, and of staging. Less than the output takes.
  size_t work_bytes() const { return work_bytes_; }

  // Fills `result` from `output`, once the stream has made that. False, with
  // nothing written, if so many boxes are kept that all should be copied.
  absl::StatusOr<bool> Fetch(gpu::Stream& stream, gpu::Address output,
                             gpu::Address work, std::byte* staging,
                             ThreadPool& pool, Tensor& result) const;

  // How many boxes of the `whole` output pass the filter. An error if `result`
  // lacks one of them.
  absl::StatusOr<int64_t> Check(const float* whole, const Tensor& result) const;

 private:
  BoxSieve(gpu::Gpu& gpu, const BoxFilter& filter, gpu::View boxes);

  void Scatter(std::span<const int32_t> places, const float* kept,
               ThreadPool& pool, Tensor& result) const;

  gpu::Gpu& gpu_;
  const BoxFilter filter_;
  const gpu::View boxes_;  // As [pictures, boxes, values].
  const int64_t count_;    // Of all the pictures' boxes.
  const int64_t most_kept_;
  // Offsets in the work memory, where the marks come first.
  const size_t places_;
  const size_t kept_;
  const size_t work_bytes_;
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_DEVICE_BOX_SIEVE_H_
