#include "engine/backends/cpu/conv/conv_tiling.h"

#include <algorithm>

namespace inferry::cpu {
namespace {

// In elements. The filters and a slice of input and output should fit the
// second-level cache together.
constexpr int64_t kMaxWholeFilters = 32 << 10;
constexpr int64_t kMaxSliceData = 96 << 10;

// A map is cut further, to occupy this many threads, while tasks stay long
// against the cost of a call and slices against the cost of reading filters.
constexpr int64_t kWantedTasks = 16;
constexpr int64_t kMinTaskProducts = 1 << 20;
constexpr int64_t kMinSlicePixels = 48;

// The elements of one output channel's filter.
int64_t FilterSize(const onednn::ConvShape& shape) {
  return ProductOf(&WindowAxis::size, shape.axes) * shape.channels /
         shape.groups;
}

ConvSlice SliceOf(const WindowAxis& whole, int64_t begin, int64_t end) {
  const int64_t from = whole.start(begin);
  const int64_t to = whole.start(end - 1) + whole.extent();
  const int64_t first = std::clamp<int64_t>(from, 0, whole.input);
  WindowAxis axis = whole;
  axis.output = end - begin;
  axis.input = std::clamp<int64_t>(to, 0, whole.input) - first;
  axis.before = std::clamp<int64_t>(-from, 0, to - from);
  axis.after = to - from - axis.before - axis.input;
  return {first, begin, axis};
}

}  // namespace

int64_t ChooseBlock(const onednn::ConvShape& shape, int64_t width) {
  const bool whole =
      shape.groups > 1 || FilterSize(shape) * shape.outputs <= kMaxWholeFilters;
  return whole ? shape.outputs : std::min(shape.outputs, width);
}

std::vector<ConvSlice> ChooseSlices(const onednn::ConvShape& shape,
                                    int64_t block) {
  const WindowAxis& axis = shape.axes[0];
  const int64_t row_pixels = ProductOf(&WindowAxis::output, shape.axes, 1);
  const int64_t row_data = ProductOf(&WindowAxis::input, shape.axes, 1) *
                               shape.channels *
                               std::min(axis.stride, axis.size) +
                           row_pixels * block;
  const int64_t blocks = CeilDiv(shape.outputs, block);
  const int64_t min_pixels_for_threads =
      CeilDiv(kMinTaskProducts, FilterSize(shape) * block);
  // A power of two divides evenly among most numbers of threads.
  int64_t count = 1;
  for (; count < axis.output; count = std::min(2 * count, axis.output)) {
    const int64_t rows = CeilDiv(axis.output, count);
    const int64_t half = rows * row_pixels / 2;
    const bool overflows = rows * row_data > kMaxSliceData;
    const bool starves =
        count * blocks < kWantedTasks && half >= min_pixels_for_threads;
    if (half < kMinSlicePixels || !(overflows || starves)) break;
  }
  std::vector<ConvSlice> slices;
  slices.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    slices.push_back(
        SliceOf(axis, axis.output * i / count, axis.output * (i + 1) / count));
  }
  return slices;
}

}  // namespace inferry::cpu
