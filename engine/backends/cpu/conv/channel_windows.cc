// Windows that slide over each channel by itself: pooling and depthwise
// convolution.

#include <algorithm>

#include "engine/backends/cpu/conv/window_rows.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/matmul/packed_matrix.h"
#include "engine/backends/cpu/range.h"
#include "engine/backends/cpu/simd/simd.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// Into how many parts a row is cut, so that a long one under a wide window does
// not make one long task.
int64_t PartsOfRow(const WindowRows& rows) {
  // A tap outside a product takes longer, and here there may be one lane.
  constexpr int64_t kMaxTaps = kMaxTaskProducts / kProductsPerWork;
  const WindowAxis& axis = rows.axis();
  // The loop for such a row sums in another order than that for its parts.
  if (axis.before >= axis.extent()) return 1;
  const double taps = static_cast<double>(rows.size()) * rows.taps();
  return static_cast<int64_t>(
      std::clamp<double>(taps / kMaxTaps, 1, axis.output));
}

// Calls `body` with each row or part of one, and the number of its first pixel.
absl::Status RunRows(
    const WindowRows& rows, const RunArgs& run,
    absl::FunctionRef<void(const simd::WindowRow&, int64_t)> body) {
  const simd::ConstMatrix x = LinesOf(run.inputs[0], rows.channels());
  const simd::Matrix y = OutputLines(run, rows.channels());
  const auto run_part = [&](int64_t index, Range pixels) {
    WindowAxis axis = rows.axis();
    const int64_t pixel = index * axis.output + pixels.begin;
    const int64_t start = axis.start(pixels.begin);
    const int64_t skipped = std::max<int64_t>(start, 0);
    axis.before = skipped - start;
    axis.input -= skipped;
    axis.output = pixels.size();
    const WindowRows::Row row = rows.At(index, x.stride);
    body({axis, rows.channels(), row.sources, row.padded_sources,
          x.data + row.start + skipped * x.stride, x.stride, y.row(pixel),
          y.stride},
         pixel);
  };
  if (const int64_t parts = PartsOfRow(rows); parts > 1) {
    return RunTasks(run, rows.count() * parts, [&](int64_t task) {
      run_part(task / parts, PartOf(rows.axis().output, parts, task % parts));
      return absl::OkStatus();
    });
  }
  return RunRanges(run, rows.count(), 2 * rows.cost(),
                   [&](int64_t begin, int64_t end) {
                     for (int64_t i = begin; i < end; ++i)
                       run_part(i, {0, rows.axis().output});
                     return absl::OkStatus();
                   });
}

absl::StatusOr<Launch> BindPool(const BindArgs& args) {
  const auto& op = std::get<op::Pool>(args.op);
  return Launch{
      [rows = WindowRows(op.window, args), kind = op.kind](const RunArgs& run) {
        return RunRows(rows, run,
                       [&](const simd::WindowRow& row, int64_t /*pixel*/) {
                         simd::Pool(kind, row);
                       });
      },
      sizeof(WindowRows)};
}

// `filters` is [taps, channels].
Launch DepthwiseLaunch(const Tensor& filters, const BindArgs& args) {
  const auto& op = std::get<op::Conv>(args.op);
  return {[filters, rows = WindowRows(op.window, args), tail = simd::Tail(op),
           has_residual = op.residual](const RunArgs& run) {
            const auto* weights =
                reinterpret_cast<const float*>(filters.bytes());
            return RunRows(
                rows, run, [&](const simd::WindowRow& row, int64_t pixel) {
                  const simd::ConstMatrix residual =
                      has_residual
                          ? LinesOf(run.inputs[3], row.channels).from(pixel, 0)
                          : simd::ConstMatrix{};
                  simd::Depthwise(row, 0, {weights, row.channels},
                                  run.inputs[2].host<float>(), tail, residual);
                });
          },
          sizeof(WindowRows) + sizeof(simd::Tail)};
}

}  // namespace

Prepared PreparePool(const Graph& graph, const Node& node) {
  if (!IsAllF32(graph, node)) return std::nullopt;
  return Kernel{
      .bind = BindPool, .reads_pitched = true, .writes_pitched = true};
}

bool IsDepthwise(const Graph& graph, const Node& node) {
  const Dims& filters = graph.type(node.inputs[1]).dims;
  return filters.front() == node.as<op::Conv>()->groups && filters.back() == 1;
}

absl::StatusOr<Tensor> PackDepthwise(const Tensor& filters) {
  const int64_t channels = filters.shape().front();
  const int64_t taps = filters.size() / channels;
  ASSIGN_OR_RETURN(Tensor packed,
                   Tensor::Uninitialized(DType::kF32, {taps, channels}));
  const std::span<const float> from = filters.values<float>();
  const std::span<float> to = packed.mutable_values<float>();
  for (int64_t c = 0; c < channels; ++c) {
    for (int64_t k = 0; k < taps; ++k)
      to[k * channels + c] = from[c * taps + k];
  }
  return packed;
}

Prepared PrepareDepthwiseConv(const Graph& graph, const Node& node) {
  ASSIGN_OR_RETURN(const Tensor packed,
                   PackDepthwise(*graph.constant(node.inputs[1])));
  return Kernel{
      .bind = [packed](const BindArgs& args) -> absl::StatusOr<Launch> {
        return DepthwiseLaunch(packed, args);
      },
      .absorbed_inputs = {1},
      .weight_bytes = packed.byte_size(),
      .reads_pitched = true,
      .writes_pitched = true};
}

}  // namespace inferry::cpu
