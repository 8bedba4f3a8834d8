#include "engine/backends/cpu/matmul/panels.h"

#include <algorithm>

namespace inferry::cpu {

void PackPanel(simd::ConstMatrix from, int64_t column_stride, int64_t depth,
               int64_t columns, simd::Matrix to) {
  if (column_stride == 1) {
    for (int64_t k = 0; k < depth; ++k)
      std::copy_n(from.row(k), columns, to.row(k));
  } else if (from.stride == 1 && std::min(depth, columns) >= 4) {
    simd::Transpose(
        {1,
         0,
         columns,
         depth,
         {reinterpret_cast<const uint32_t*>(from.data), column_stride},
         {reinterpret_cast<uint32_t*>(to.data), to.stride}});
  } else {
    for (int64_t c = 0; c < columns; ++c) {
      for (int64_t k = 0; k < depth; ++k)
        to.row(k)[c] = from.row(k)[c * column_stride];
    }
  }
}

void Panels::Pack(simd::ConstMatrix from, int64_t column_stride, float scale,
                  float* memory) {
  data_ = memory;
  const auto [lanes, width] = registers_;
  for (int64_t first = 0; first < columns_; first += width) {
    const int64_t count = std::min(width, columns_ - first);
    const simd::Matrix to = {data_ + first * depth_,
                             CeilDiv(count, lanes) * lanes};
    const int64_t floats = depth_ * to.stride;
    if (count < to.stride) std::fill_n(to.data, floats, 0);
    PackPanel(from.from(0, first * column_stride), column_stride, depth_, count,
              to);
    if (scale == 1) continue;
    const Strided panel = {reinterpret_cast<std::byte*>(to.data), 0, 1};
    simd::Binary(BinaryKind::kMul, DType::kF32,
                 {1,
                  floats,
                  panel,
                  {panel, Strided{reinterpret_cast<std::byte*>(&scale)}}});
  }
}

void Panels::Multiply(int64_t rows, simd::ConstMatrix left,
                      simd::ConstMatrix added, simd::Matrix out) const {
  const int64_t width = registers_.panel_columns;
  for (int64_t first = 0; first < columns_; first += width) {
    simd::MultiplyPanel({.rows = rows,
                         .columns = std::min(width, columns_ - first),
                         .depth = depth_,
                         .left = left,
                         .right = data_ + first * depth_,
                         .out = out.from(0, first),
                         .residual = added.from(0, first)});
  }
}

}  // namespace inferry::cpu
