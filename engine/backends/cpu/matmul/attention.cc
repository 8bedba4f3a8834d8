#include "engine/backends/cpu/matmul/attention.h"

#include <algorithm>
#include <cmath>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/matmul/panels.h"
#include "engine/backends/cpu/range.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

constexpr int64_t kBlockQueries = 4 * simd::kTileRows;
// With fewer, packing the keys once more would cost over a few percent.
constexpr int64_t kMinPartQueries = 512;

// One matrix of a stack.
struct Head {
  simd::ConstMatrix rows() const { return {data, row_stride}; }

  float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

Head HeadOf(const MatrixStack& stack, const Shape& heads, int64_t index,
            std::span<const Buffer> buffers) {
  int64_t offset = stack.offset;
  for (size_t axis = heads.size(); axis-- > 0; index /= heads[axis]) {
    offset += index % heads[axis] * stack.strides[axis];
  }
  return {buffers[stack.buffer].host<float>() + offset,
          stack.strides[heads.size()], stack.strides.back()};
}

int64_t ProductsPerQuery(const Attention& a) {
  return a.key_count * (a.depth + a.value_depth);
}

absl::Status RunHead(const Attention& a, int64_t index, Range queries,
                     const RunArgs& run) {
  Panels keys(a.depth, a.key_count);
  Panels values(a.key_count, a.value_depth);
  ASSIGN_OR_RETURN(
      std::byte* const scratch,
      ThreadScratch(sizeof(float) * (keys.size() + values.size() +
                                     kBlockQueries * a.key_count)));
  auto* memory = reinterpret_cast<float*>(scratch);
  const auto input = [&](const MatrixStack& stack) {
    return HeadOf(stack, a.heads, index, run.inputs);
  };
  const Head k = input(a.keys);
  const Head v = input(a.values);
  keys.Pack(k.rows(), k.column_stride, a.scale, memory);
  values.Pack(v.rows(), v.column_stride, 1, memory + keys.size());
  const simd::Matrix scores = {memory + keys.size() + values.size(),
                               a.key_count};
  const Head q = input(a.queries);
  const Head mask = a.mask ? input(*a.mask) : Head{};
  const Head out = HeadOf(a.output, a.heads, index, run.outputs);

  Pacer pacer;
  for (int64_t first = queries.begin; first < queries.end;
       first += kBlockQueries) {
    const int64_t rows = std::min(kBlockQueries, queries.end - first);
    const simd::ConstMatrix added = mask.rows().from(first, 0);
    const bool is_flat = mask.column_stride == 0;
    keys.Multiply(rows, q.rows().from(first, 0),
                  is_flat ? simd::ConstMatrix{} : added, scores);
    for (int64_t i = 0; is_flat && i < rows * a.key_count; ++i) {
      scores.data[i] += *added.row(i / a.key_count);
    }
    if (a.key_count > 0) {
      simd::Softmax(false, {rows, a.key_count, 1}, scores.data, scores.data);
    }
    for (int64_t row = 0; a.zeroes_nans && a.key_count > 0 && row < rows;
         ++row) {
      // A softmax has no NaN, or nothing else.
      if (std::isnan(*scores.row(row))) {
        std::fill_n(scores.row(row), a.key_count, 0);
      }
    }
    values.Multiply(rows, {scores.data, scores.stride}, {},
                    {out.data + first * out.row_stride, out.row_stride});
    RETURN_IF_ERROR(pacer.Spend(rows * ProductsPerQuery(a) / kProductsPerWork));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Attention::operator()(const RunArgs& run) const {
  const int64_t head_count = ElementCount(heads);
  // Each part of a head packs the keys again.
  const int64_t for_threads = std::min(CeilDiv(run.team.width(), head_count),
                                       CeilDiv(query_count, kBlockQueries));
  const int64_t part_queries = std::max(
      kMinPartQueries,
      kMaxTaskProducts / std::max<int64_t>(ProductsPerQuery(*this), 1));
  const int64_t parts =
      for_threads *
      std::max<int64_t>(query_count / for_threads / part_queries, 1);
  return RunProductTasks(run, head_count * parts, [&](int64_t task) {
    return RunHead(*this, task / parts,
                   PartOf(query_count, parts, task % parts), run);
  });
}

Fused FuseAttention(const FusionSite& site) {
  return MatchAttention(
      site, [](DType dtype) { return dtype == DType::kF32; },
      [](const AttentionLayout& layout, const BindArgs&) {
        return Launch{Attention{layout}, 2 * sizeof(layout)};
      });
}

}  // namespace inferry::cpu
