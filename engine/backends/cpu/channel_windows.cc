// Windows that slide over each channel by itself: pooling and depthwise
// convolution.

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/packed_matrix.h"
#include "engine/backends/cpu/simd/simd.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// A loop over the output's rows: its lines of pixels along the last axis.
class RowLoop {
 public:
  RowLoop(const Window& window, const BindArgs& args)
      : axes_(AxesOf(window, args.inputs[0].shape, args.outputs[0].shape)),
        channels_(args.outputs[0].shape.back()) {
    if (axes_.empty()) axes_.emplace_back();
    row_size_ = axes_.back().output * channels_;
    row_count_ = ElementCount(args.outputs[0].shape) / row_size_;
  }

  // Is given a row, and the number of its first pixel.
  using Body = absl::FunctionRef<void(const simd::WindowRow&, int64_t)>;

  absl::Status Run(const RunArgs& run, Body body) const {
    return RunRanges(run, row_count_, 2 * row_size_,
                     [&](int64_t begin, int64_t end) {
                       for (int64_t i = begin; i < end; ++i)
                         RunRow(run, i, body);
                       return absl::OkStatus();
                     });
  }

 private:
  using Sources = absl::InlinedVector<simd::SourceRow, 16>;

  void RunRow(const RunArgs& run, int64_t index, Body body) const {
    const int64_t pixel = index * axes_.back().output;
    const simd::ConstMatrix x = LinesOf(run.inputs[0], channels_);
    const simd::Matrix y = OutputLines(run, channels_);
    Sources sources = {{0, 0}};
    int64_t padded_sources = 1;
    int64_t stride = axes_.back().input * x.stride;
    int64_t tap_stride = axes_.back().size;
    for (auto axis = axes_.rbegin() + 1; axis != axes_.rend(); ++axis) {
      const int64_t position = index % axis->output;
      const int64_t end = axis->TapsBefore(position, axis->input);
      Sources wider;
      for (int64_t k = axis->TapsBefore(position, 0); k < end; ++k) {
        const int64_t at = axis->start(position) + k * axis->dilation;
        for (const auto& [offset, tap] : sources)
          wider.push_back({offset + at * stride, tap + k * tap_stride});
      }
      sources = std::move(wider);
      padded_sources *= axis->TapsBefore(position, axis->input + axis->after);
      index /= axis->output;
      stride *= axis->input;
      tap_stride *= axis->size;
    }
    body({axes_.back(), channels_, sources, padded_sources,
          x.data + index * stride, x.stride, y.row(pixel), y.stride},
         pixel);
  }

  WindowAxes axes_;
  int64_t channels_;
  int64_t row_size_;
  int64_t row_count_;
};

absl::StatusOr<Launch> BindPool(const BindArgs& args) {
  const auto& op = std::get<op::Pool>(args.op);
  return Launch{
      [loop = RowLoop(op.window, args), kind = op.kind](const RunArgs& run) {
        return loop.Run(run, [&](const simd::WindowRow& row,
                                 int64_t /*pixel*/) { simd::Pool(kind, row); });
      },
      sizeof(RowLoop)};
}

// `filters` is [taps, channels].
Launch DepthwiseLaunch(const Tensor& filters, const BindArgs& args) {
  const auto& op = std::get<op::Conv>(args.op);
  return {
      [filters, loop = RowLoop(op.window, args), tail = simd::Tail(op),
       has_residual = op.residual](const RunArgs& run) {
        const auto* weights = reinterpret_cast<const float*>(filters.bytes());
        return loop.Run(run, [&](const simd::WindowRow& row, int64_t pixel) {
          const simd::ConstMatrix residual =
              has_residual ? LinesOf(run.inputs[3], row.channels).from(pixel, 0)
                           : simd::ConstMatrix{};
          simd::Depthwise(row, weights, run.inputs[2].host<float>(), tail,
                          residual);
        });
      },
      sizeof(RowLoop) + sizeof(simd::Tail)};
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
