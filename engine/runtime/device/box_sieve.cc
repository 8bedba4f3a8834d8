#include "engine/runtime/device/box_sieve.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "engine/backends/gpu/kernels/kernels.h"
#include "engine/base/status.h"
#include "engine/runtime/device/enqueue.h"

namespace inferry {
namespace {

// A bus carries about this much in the time of the sieve's extra round trip.
constexpr int64_t kLeastSiftedValues = (int64_t{512} << 10) / sizeof(float);

}  // namespace

std::optional<BoxSieve> BoxSieve::For(gpu::Gpu& gpu, const BoxFilter& filter,
                                      const TensorType& output) {
  const Shape& shape = output.shape;
  if (output.dtype != DType::kF32 || shape.size() != 3 ||
      ElementCount(shape) < kLeastSiftedValues || filter.min_score <= 0) {
    return std::nullopt;
  }
  gpu::View boxes = gpu::View::Dense({gpu::Place::kInput}, DType::kF32, shape);
  if (filter.has_box_columns) boxes = boxes.Transposed();
  if (filter.first_score + std::max(filter.scores, 1) + filter.other_values >
      boxes.shape[2])
    return std::nullopt;
  return BoxSieve(gpu, filter, std::move(boxes));
}

BoxSieve::BoxSieve(gpu::Gpu& gpu, const BoxFilter& filter, gpu::View boxes)
    : gpu_(gpu),
      filter_(filter),
      boxes_(std::move(boxes)),
      count_(boxes_.shape[0] * boxes_.shape[1]),
      most_kept_(count_ / 4),
      places_(gpu::Aligned(count_)),
      kept_(places_ + gpu::Aligned(most_kept_ * sizeof(int32_t))),
      work_bytes_(kept_ + most_kept_ * boxes_.shape[2] * sizeof(float)) {}

absl::StatusOr<bool> BoxSieve::Fetch(gpu::Stream& stream, gpu::Address output,
                                     gpu::Address work, std::byte* staging,
                                     ThreadPool& pool, Tensor& result) const {
  const auto at = [&](size_t offset) {
    return gpu::Address{work.memory, work.offset + offset};
  };
  // Runs a script from the output and the places to `offset`, and stages that.
  const auto run = [&](gpu::Script script, size_t offset, size_t bytes) {
    ASSIGN_OR_RETURN(const Launch launch, std::move(script).Finish());
    const std::array buffers = {BufferOn(output), BufferOn(at(places_)),
                                BufferOn(at(offset))};
    RETURN_IF_ERROR(Enqueue(launch, buffers, 2, {stream}, pool));
    RETURN_IF_ERROR(stream.Download(at(offset), staging + offset, bytes));
    return stream.Finish();
  };

  gpu::Script mark(gpu_, /*allows_tf32=*/false);
  gpu::MarkBoxes(mark, filter_, boxes_,
                 gpu::View::Dense({gpu::Place::kOutput}, DType::kU8, {count_}));
  RETURN_IF_ERROR(run(std::move(mark), 0, count_));
  auto* const places = reinterpret_cast<int32_t*>(staging + places_);
  int64_t kept = 0;
  for (int32_t place = 0; place < count_; ++place) {
    if (staging[place] == std::byte{0}) continue;
    if (kept == most_kept_) return false;
    places[kept++] = place;
  }

  RETURN_IF_ERROR(
      stream.Upload(staging + places_, at(places_), kept * sizeof(int32_t)));
  const Shape shape = {kept, boxes_.shape[2]};
  gpu::Script copy(gpu_, /*allows_tf32=*/false);
  gpu::CopyBoxes(copy, boxes_,
                 gpu::View::Dense({gpu::Place::kInput, 1}, DType::kI32, {kept}),
                 gpu::View::Dense({gpu::Place::kOutput}, DType::kF32, shape));
  RETURN_IF_ERROR(
      run(std::move(copy), kept_, ElementCount(shape) * sizeof(float)));
  Scatter(std::span(places, kept),
          reinterpret_cast<const float*>(staging + kept_), pool, result);
  return true;
}

absl::StatusOr<int64_t> BoxSieve::Check(const float* whole,
                                        const Tensor& result) const {
  const Shape& strides = boxes_.strides;
  const int64_t values = boxes_.shape[2];
  const int64_t scores_end = filter_.scores > 0
                                 ? filter_.first_score + filter_.scores
                                 : values - filter_.other_values;
  const std::span<const float> sifted = result.values<float>();
  int64_t passed = 0;
  for (int64_t box = 0; box < count_; ++box) {
    const int64_t start =
        box / boxes_.shape[1] * strides[0] + box % boxes_.shape[1] * strides[1];
    bool passes = false;
    bool is_copied = true;
    for (int64_t i = 0; i < values; ++i) {
      const float value = whole[start + i * strides[2]];
      const float copy = sifted[start + i * strides[2]];
      const bool is_low = value >= 0 && value < filter_.min_score;
      passes |= i >= filter_.first_score && i < scores_end && !is_low;
      is_copied &= copy == value || (std::isnan(copy) && std::isnan(value));
    }
    if (passes && !is_copied) return absl::DataLossError("it lost a box");
    passed += passes ? 1 : 0;
  }
  return passed;
}

void BoxSieve::Scatter(std::span<const int32_t> places, const float* kept,
                       ThreadPool& pool, Tensor& result) const {
  const Shape& strides = boxes_.strides;
  const int64_t boxes = boxes_.shape[1];
  const int64_t values = boxes_.shape[2];
  float* const all = result.mutable_values<float>().data();
  pool.ParallelFor(boxes_.shape[0], pool.size(), [&](int64_t picture) {
    float* const own = all + picture * strides[0];
    std::fill_n(own, strides[0], 0.F);
    const int64_t first = picture * boxes;
    for (auto place = std::ranges::lower_bound(places, first);
         place != places.end() && *place < first + boxes; ++place) {
      const float* const box = kept + (place - places.begin()) * values;
      for (int64_t i = 0; i < values; ++i)
        own[(*place - first) * strides[1] + i * strides[2]] = box[i];
    }
  });
}

}  // namespace inferry
