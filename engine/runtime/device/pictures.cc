#include "engine/runtime/device/pictures.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "engine/backends/gpu/kernels/kernels.h"
#include "engine/base/status.h"
#include "engine/runtime/device/enqueue.h"

namespace inferry {

absl::StatusOr<Launch> BindDrawing(gpu::Gpu& gpu, const PictureInput& input,
                                   const Shape& shape) {
  gpu::Script script(gpu, /*allows_tf32=*/false);
  gpu::DrawPictures(
      script, input,
      gpu::View::Dense({gpu::Place::kInput}, kPictureRecords, shape),
      gpu::View::Dense({gpu::Place::kOutput}, DType::kF32, shape));
  return std::move(script).Finish();
}

std::vector<ByteRange> UsedBytesOf(const PictureInput& input,
                                   const Tensor& records) {
  const size_t picture = sizeof(float) * input.channels() *
                         records.shape()[input.height_axis] *
                         records.shape()[input.width_axis];
  std::vector<ByteRange> ranges;
  for (size_t start = 0; start < records.byte_size(); start += picture) {
    PictureRecord record;
    std::memcpy(&record, records.bytes() + start, sizeof(record));
    ranges.push_back({start, std::max<size_t>(record.bytes, sizeof(record))});
  }
  return ranges;
}

absl::StatusOr<Tensor> DrawAndFetch(gpu::Gpu& gpu, const PictureInput& input,
                                    const Tensor& records, ThreadPool& pool) {
  ASSIGN_OR_RETURN(const Launch launch,
                   BindDrawing(gpu, input, records.shape()));
  ASSIGN_OR_RETURN(Tensor drawn,
                   Tensor::Uninitialized(DType::kF32, records.shape()));
  const size_t half = gpu::Aligned(drawn.byte_size());
  ASSIGN_OR_RETURN(const gpu::LaneLease lane, gpu.TakeLane(2 * half, 0));
  const gpu::Address from = {lane->memory.get(), 0};
  const gpu::Address to = {lane->memory.get(), half};
  gpu::Stream& stream = *lane->stream;
  RETURN_IF_ERROR(stream.Upload(records.bytes(), from, records.byte_size()));
  RETURN_IF_ERROR(Enqueue(launch, std::array{BufferOn(from), BufferOn(to)}, 1,
                          {stream}, pool));
  RETURN_IF_ERROR(
      stream.Download(to, drawn.mutable_bytes(), drawn.byte_size()));
  RETURN_IF_ERROR(stream.Finish());
  return drawn;
}

}  // namespace inferry
