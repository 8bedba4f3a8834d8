#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "engine/backends/cpu/conv/row_stage.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

class PointwiseStage final : public RowStage {
 public:
  PointwiseStage(DenseLayer layer, const BindArgs& args)
      : RowStage({}, args), layer_(std::move(layer)) {}

  int64_t Depth() const override { return input_channels(); }
  size_t ScratchBytes(int64_t rows) const override {
    return layer_.ScratchSize(rows * across().output,
                              layer_.weights.panel_count()) *
           sizeof(float);
  }
  int64_t ChannelGrain() const override {
    return layer_.weights.ColumnsOf(0).size();
  }

  absl::Status Run(const MapRows& x, Range rows, Range channels,
                   simd::ConstMatrix residual, simd::Matrix out,
                   std::byte* scratch) const override {
    const Range panels = channels.size() == output_channels()
                             ? Range{0, layer_.weights.panel_count()}
                             : Range{channels.begin / ChannelGrain(),
                                     CeilDiv(channels.end, ChannelGrain())};
    for (int64_t row = rows.begin; row < rows.end;) {
      const int64_t count = std::min(rows.end - row, x.slots - x.slot(row));
      const int64_t pixel = (row - rows.begin) * x.width;
      RETURN_IF_ERROR(layer_.MultiplyLong(
          count * x.width, panels, {{x.data + x.offset(row), x.pitch}},
          residual.from(pixel, 0), out.from(pixel, 0),
          reinterpret_cast<float*>(scratch)));
      row += count;
    }
    return absl::OkStatus();
  }

 private:
  DenseLayer layer_;
};

// Slides a window over each channel by itself.
template <typename Slide>
class SlidingStage final : public RowStage {
 public:
  SlidingStage(const Window& window, const BindArgs& args, Slide slide)
      : RowStage(window, args), slide_(std::move(slide)) {}

  bool IsChannelwise() const override { return true; }
  int64_t ChannelGrain() const override { return simd::kLineFloats; }

  absl::Status Run(const MapRows& x, Range rows, Range channels,
                   simd::ConstMatrix /*residual*/, simd::Matrix out,
                   std::byte* /*scratch*/) const override {
    const WindowAxis& axis = down();
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      absl::InlinedVector<simd::SourceRow, 8> sources;
      const int64_t end = axis.TapsBefore(row, axis.input);
      for (int64_t k = axis.TapsBefore(row, 0); k < end; ++k) {
        sources.push_back(
            {x.offset(axis.start(row) + k * axis.dilation), k * across().size});
      }
      slide_({across(), channels.size(), sources,
              axis.TapsBefore(row, axis.input + axis.after),
              x.data + channels.begin, x.pitch,
              out.row((row - rows.begin) * across().output) + channels.begin,
              out.stride},
             channels.begin);
    }
    return absl::OkStatus();
  }

 private:
  Slide slide_;
};

template <typename Slide>
RowStagePtr MakeSliding(const Window& window, const BindArgs& args,
                        const Slide& slide) {
  return std::make_shared<SlidingStage<Slide>>(window, args, slide);
}

}  // namespace

RowStage::RowStage(const Window& window, const BindArgs& args)
    : down_(WindowAxis::Pointwise(args.outputs[0].shape[1])),
      across_(WindowAxis::Pointwise(args.outputs[0].shape[2])),
      input_channels_(args.inputs[0].shape.back()),
      output_channels_(args.outputs[0].shape.back()) {
  if (window.rank() == 0) return;
  const WindowAxes axes =
      AxesOf(window, args.inputs[0].shape, args.outputs[0].shape);
  down_ = axes[0];
  across_ = axes[1];
}

absl::StatusOr<RowLayer> PointwiseRows(const Graph& graph, const Node& node) {
  ASSIGN_OR_RETURN(const DenseLayer layer, DenseLayer::Of(graph, node));
  return RowLayer{[layer](const BindArgs& args) -> RowStagePtr {
                    return std::make_shared<PointwiseStage>(layer, args);
                  },
                  layer.bytes()};
}

absl::StatusOr<RowLayer> DepthwiseRows(const Graph& graph, const Node& node) {
  ASSIGN_OR_RETURN(const Tensor filters,
                   PackDepthwise(*graph.constant(node.inputs[1])));
  const Tensor& bias = *graph.constant(node.inputs[2]);
  const auto slide = [filters, bias, tail = simd::Tail(*node.as<op::Conv>())](
                         const simd::WindowRow& row, int64_t first_channel) {
    simd::Depthwise(row, first_channel,
                    {reinterpret_cast<const float*>(filters.bytes()),
                     filters.shape().back()},
                    reinterpret_cast<const float*>(bias.bytes()), tail, {});
  };
  return RowLayer{[slide](const BindArgs& args) {
                    return MakeSliding(std::get<op::Conv>(args.op).window, args,
                                       slide);
                  },
                  filters.byte_size() + bias.byte_size()};
}

RowLayer PoolRows() {
  return {[](const BindArgs& args) {
    const auto& op = std::get<op::Pool>(args.op);
    return MakeSliding(
        op.window, args,
        [kind = op.kind](const simd::WindowRow& row,
                         int64_t /*first_channel*/) { simd::Pool(kind, row); });
  }};
}

}  // namespace inferry::cpu
