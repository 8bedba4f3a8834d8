#include "engine/backends/gpu/cuda/convolution_graph.h"

#include <vector>

namespace inferry::gpu::cuda {
namespace {

enum Operand : uint8_t { kInput, kFilters, kBias, kResidual, kOutput };

// cuDNN lists the channels second, wherever they lie.
TensorLayout ChannelsLast(int64_t count, int64_t channels,
                          const std::vector<WindowAxis>& axes,
                          int64_t WindowAxis::* extent) {
  TensorLayout layout = {{count, channels},
                         std::vector<int64_t>(2 + axes.size(), 1)};
  for (const WindowAxis& axis : axes) layout.sizes.push_back(axis.*extent);
  int64_t stride = channels;
  for (size_t i = layout.sizes.size() - 1; i >= 2; --i) {
    layout.strides[i] = stride;
    stride *= layout.sizes[i];
  }
  layout.strides[0] = stride;
  return layout;
}

// Two or three axes, as cuDNN wants.
std::vector<WindowAxis> AxesOf(const ConvolutionSpec& spec) {
  std::vector<WindowAxis> axes = spec.axes;
  if (axes.size() == 1) axes.insert(axes.begin(), WindowAxis());
  // More engines take even padding, and zeros that no window reaches are free.
  for (WindowAxis& axis : axes) {
    const int64_t room =
        axis.input + 2 * axis.before - (axis.size - 1) * axis.dilation - 1;
    if (room >= 0 && room / axis.stride + 1 == axis.output)
      axis.after = axis.before;
  }
  return axes;
}

}  // namespace

absl::StatusOr<OperationGraph> GraphOf(const ConvolutionSpec& spec) {
  const Epilogue& epilogue = spec.epilogue;
  const bool relu = epilogue.activation == Epilogue::kRelu;
  const bool is_ready_made =
      epilogue.bias && (relu || epilogue.activation == Epilogue::kNone);
  if (epilogue != Epilogue() && !is_ready_made) {
    return Unsupported("cuDNN has no ready-made engine for the epilogue");
  }
  if (spec.axes.size() > 3)
    return Unsupported("cuDNN slides along 3 axes at most");

  const std::vector<WindowAxis> axes = AxesOf(spec);
  const TensorLayout output =
      ChannelsLast(spec.batch, spec.filters, axes, &WindowAxis::output);
  OperationGraph graph(spec.arithmetic);
  int operations_left = 1 + epilogue.residual + epilogue.bias + relu;
  const auto next_result = [&] {
    return --operations_left == 0 ? graph.Operand(kOutput, output)
                                  : graph.Intermediate(output);
  };

  const auto input = graph.Operand(
      kInput,
      ChannelsLast(spec.batch, spec.channels, axes, &WindowAxis::input));
  // cuDNN works out the groups from the filters' depth.
  const auto filters = graph.Operand(
      kFilters, ChannelsLast(spec.filters, spec.channels / spec.groups, axes,
                             &WindowAxis::size));
  auto sum = graph.Convolve(axes, input, filters, next_result());
  // The ready-made engines match only if the residual comes before the bias.
  if (epilogue.residual) {
    const auto residual = graph.Operand(kResidual, output);
    sum = graph.Pointwise(CUDNN_POINTWISE_ADD, sum, residual, next_result());
  }
  if (epilogue.bias) {
    const auto bias =
        graph.Operand(kBias, ChannelsLast(1, spec.filters,
                                          std::vector<WindowAxis>(axes.size()),
                                          &WindowAxis::size));
    sum = graph.Pointwise(CUDNN_POINTWISE_ADD, sum, bias, next_result());
  }
  if (relu) graph.Pointwise(CUDNN_POINTWISE_RELU_FWD, sum, next_result());
  return graph;
}

}  // namespace inferry::gpu::cuda
