// Products, convolutions, pools and resizing. Maps are channels-last already.

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/quantization.h"
#include "engine/graph/windows.h"
#include "engine/import/tflite/budget.h"
#include "engine/import/tflite/operators.h"
#include "engine/import/tflite/options.h"
#include "engine/tensor/convert.h"

namespace inferry::tflite_import {
namespace {

constexpr int64_t kMaxWindow = 1 << 20;

// A window as the file describes it.
struct Sliding {
  bool keeps_size;  // "SAME" padding, rather than "VALID".
  Shape strides;
  Shape dilations;
};

template <typename Options>
Sliding PlanarSliding(const Options& options) {
  return {options.padding() == schema::Padding::SAME,
          {options.stride_h(), options.stride_w()},
          {1, 1}};
}

template <typename Options>
Sliding DilatedSliding(const Options& options) {
  Sliding sliding = PlanarSliding(options);
  sliding.dilations = {options.dilation_h_factor(),
                       options.dilation_w_factor()};
  return sliding;
}

Sliding SolidSliding(const schema::Conv3DOptions& options) {
  return {options.padding() == schema::Padding::SAME,
          {options.stride_d(), options.stride_h(), options.stride_w()},
          {options.dilation_d_factor(), options.dilation_h_factor(),
           options.dilation_w_factor()}};
}

// For a map of `dims`, batch and channels included. An odd pixel of padding
// goes after the map.
Window WindowOver(Builder& b, const Dims& dims, const Shape& size,
                  const Sliding& sliding) {
  const size_t rank = sliding.strides.size();
  Window window = {size, sliding.strides, sliding.dilations, Dims(rank, 0),
                   Dims(rank, 0)};
  if (dims.size() != rank + 2 || size.size() != rank)
    b.Fail(Invalid("expected maps and filters of rank ", rank + 2));
  for (const Shape& numbers : {size, window.strides, window.dilations}) {
    if (std::ranges::any_of(numbers,
                            [](int64_t x) { return x < 1 || x > kMaxWindow; }))
      b.Fail(Invalid("expected window sizes, strides and dilations from 1 to ",
                     kMaxWindow, ", not ", ToString(numbers)));
  }
  for (size_t i = 0; i < rank && sliding.keeps_size && b.status().ok(); ++i) {
    const Dim stride = window.strides[i];
    const Dim last_start = (CeilDiv(dims[i + 1], stride) - 1) * stride;
    const Dim total = Max(last_start + window.extent(i) - dims[i + 1], 0);
    window.pad_before[i] = FloorDiv(total, 2);
    window.pad_after[i] = total - window.pad_before[i];
  }
  return window;
}

// The sizes of filters[O, ..., C] between their first and their last.
Shape TapsOf(Builder& b, Value filters) {
  const std::optional<Shape> shape = ConstantShape(b.dims(filters));
  if (!shape || shape->size() < 3) {
    b.Fail(Invalid("expected filters of a fixed shape, not ",
                   ToString(b.type(filters))));
    return {};
  }
  return {shape->begin() + 1, shape->end() - 1};
}

// Some files keep the weights of f32 layers in f16.
Value WeightsFor(Builder& b, NodeView& n, int i, Value x) {
  return b.Cast(n.Input(i), b.dtype(x));
}

Value Convolution(Builder& b, NodeView& n, Value filters,
                  const Sliding& sliding, FusedActivation activation) {
  const Value x = n.Input(0);
  const Window window = WindowOver(b, b.dims(x), TapsOf(b, filters), sliding);
  // Open channels can only be those that the filters take.
  const Dim channels = b.dim(x, -1);
  const Dim groups =
      channels.is_constant() ? FloorDiv(channels, b.dim(filters, -1)) : 1;
  if (!groups.is_constant()) return b.Fail(Invalid("the filters are empty"));
  return Activate(b,
                  Convolve(b, x, filters, BiasOf(b, n, 2, 0, 1), window,
                           std::max<int64_t>(groups.value(), 1)),
                  activation);
}

Value Conv2d(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::Conv2DOptions>(n);
  return Convolution(b, n, WeightsFor(b, n, 1, n.Input(0)),
                     DilatedSliding(options),
                     options.fused_activation_function());
}

// The shapes give the depth multiplier, which some files state wrongly.
Value DepthwiseConv2d(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::DepthwiseConv2DOptions>(n);
  return Convolution(
      b, n, b.Transpose(WeightsFor(b, n, 1, n.Input(0)), {3, 1, 2, 0}),
      DilatedSliding(options), options.fused_activation_function());
}

Value Conv3d(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::Conv3DOptions>(n);
  return Convolution(b, n, b.Transpose(n.Input(1), {4, 0, 1, 2, 3}),
                     SolidSliding(options),
                     options.fused_activation_function());
}

// By filters[O, ..., C], to a map of `dims`.
Value Deconvolve(Builder& b, Value x, Value filters, Value bias,
                 const Window& window, const Dims& dims) {
  if (!b.status().ok()) return {};
  const Shape all = AxisRange(-1, window.rank() + 1);
  Axes order(all.begin(), all.end());
  order[0] = window.rank() + 1;
  const Value y =
      ConvolveTransposed(b, ToChannelsFirst(b, x), b.Transpose(filters, order),
                         bias, window, 1, {dims.begin() + 1, dims.end() - 1});
  return ToChannelsLast(b, y);
}

Value TransposedConv(Builder& b, NodeView& n, Value filters,
                     const Sliding& sliding, FusedActivation activation) {
  const Dims dims = n.Sizes(0, sliding.strides.size() + 2);
  const Window window = WindowOver(b, dims, TapsOf(b, filters), sliding);
  return Activate(
      b,
      Deconvolve(b, n.Input(2), filters, BiasOf(b, n, 3, 2, 1), window, dims),
      activation);
}

Value TransposedConv2d(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::TransposeConvOptions>(n);
  return TransposedConv(b, n, n.Input(1), PlanarSliding(options),
                        options.fused_activation_function());
}

Value TransposedConv3d(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::Conv3DOptions>(n);
  return TransposedConv(b, n, b.Transpose(n.Input(1), {3, 0, 1, 2, 4}),
                        SolidSliding(options),
                        options.fused_activation_function());
}

// MediaPipe's operators keep a C structure of 32-bit numbers as their options.
struct MediaPipeOptions {
  Sliding sliding() const { return {padding == 1, {down, across}, {1, 1}}; }

  int32_t padding = 0;
  int32_t across = 0;
  int32_t down = 0;
  int32_t width = 0;
  int32_t height = 0;
  int32_t activation = 0;
};

MediaPipeOptions MediaPipeOptionsOf(const NodeView& n) {
  std::array<int32_t, 6> numbers = {};
  n.custom_bytes().copy(reinterpret_cast<char*>(numbers.data()),
                        sizeof(numbers));
  return {numbers[0], numbers[1], numbers[2],
          numbers[3], numbers[4], numbers[5]};
}

Value TransposedConvWithBias(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  Dims dims = b.dims(x);
  Window window = WindowOver(b, dims, TapsOf(b, n.Input(1)),
                             MediaPipeOptionsOf(n).sliding());
  for (int i = 0; i < 2 && n.ok(); ++i) {
    dims[i + 1] = (dims[i + 1] - 1) * window.strides[i] + window.size[i] -
                  window.pad_before[i] - window.pad_after[i];
  }
  return Deconvolve(b, x, n.Input(1), n.Input(2), window, dims);
}

// The height and width of windows that neither overlap nor leave gaps.
Dims TilesOf(Builder& b, const NodeView& n) {
  const MediaPipeOptions options = MediaPipeOptionsOf(n);
  if (options.height < 1 || options.width < 1 ||
      options.height != options.down || options.width != options.across) {
    b.Fail(Unsupported("the stride must be the size of the window"));
  }
  return {options.height, options.width};
}

// An index counts the pixels of a window, and is a float a tenth above it.
Value MaxPoolWithIndices(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Dims tile = TilesOf(b, n);
  if (!CheckRank(b, x, 4, 4)) return {};
  const Dims in = b.dims(x);
  Dims dims = {in[0], FloorDiv(in[1], tile[0]), FloorDiv(in[2], tile[1]),
               Product(tile), in[3]};
  const Value split =
      b.Reshape(x, {in[0], dims[1], tile[0], dims[2], tile[1], in[3]});
  const Value windows = b.Reshape(b.Transpose(split, {0, 1, 3, 2, 4, 5}), dims);
  const Value best = Reduce(b, ReduceKind::kMax, windows, {3});
  const Value places = b.Select(
      Equal(b, windows, best),
      Shifted(b, b.Cast(Positions(b, dims[3], 3, 5), DType::kF32), 0.1),
      b.Scalar(DType::kF32, kMaxElements));
  n.SetOutput(1, Squeeze(b, Reduce(b, ReduceKind::kMin, places, {3}), {3}));
  constexpr auto kLastClamp = static_cast<int>(FusedActivation::RELU6);
  const int activation = MediaPipeOptionsOf(n).activation;
  return Activate(b, Squeeze(b, best, {3}),
                  static_cast<FusedActivation>(
                      activation > kLastClamp ? 0 : std::max(activation, -1)));
}

Value MaxUnpool(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Dims tile = TilesOf(b, n);
  if (!CheckRank(b, x, 4, 4)) return {};
  const Value places =
      b.Reshape(Positions(b, Product(tile), 0, 1), {tile[0], 1, tile[1], 1});
  const Value chosen = b.Apply(UnaryKind::kFloor, n.Input(1));
  const Value spread = b.Select(
      Equal(b, Unsqueeze(b, chosen, {2, 4}), b.Cast(places, DType::kF32)),
      Unsqueeze(b, x, {2, 4}), b.ScalarLike(x, 0));
  const Dims in = b.dims(x);
  return b.Reshape(spread, {in[0], in[1] * tile[0], in[2] * tile[1], in[3]});
}

enum Pooling { kMax, kAverage, kRootMeanSquare };

Value Pool(Builder& b, Pooling pooling, Value x, const Shape& size,
           const Sliding& sliding) {
  const op::Pool pool = {pooling == kMax ? op::Pool::kMax : op::Pool::kAverage,
                         WindowOver(b, b.dims(x), size, sliding)};
  if (pooling != kRootMeanSquare) return b.Emit(pool, {x});
  return b.Apply(UnaryKind::kSqrt, b.Emit(pool, {b.Mul(x, x)}));
}

template <Pooling kKind>
Value Pool2d(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::Pool2DOptions>(n);
  const auto pool = [&](Value x) {
    return Pool(b, kKind, x, {options.filter_height(), options.filter_width()},
                PlanarSliding(options));
  };
  const TensorDef& def = n.InputDef(0);
  const FusedActivation activation = options.fused_activation_function();
  if (kKind != kAverage || !def.is_quantized() ||
      !def.HasLevelsOf(n.OutputDef())) {
    return Activate(b, pool(n.Input(0)), activation);
  }
  // LiteRT averages the levels, so a tie goes away from level 0.
  const Quantization plain = {.dtype = def.dtype, .ties = Ties::kAway};
  const Value levels =
      Quantize(b, pool(Dequantize(b, n.Stored(0), plain)), plain);
  return activation == FusedActivation::NONE
             ? levels
             : Activate(b, ToNumbers(b, levels, def), activation);
}

// These have TensorFlow's attributes, with a number for each of five axes.
template <Pooling kKind>
Value Pool3d(Builder& b, NodeView& n) {
  CustomOptions options = n.ReadOptions();
  const auto spatial = [&](const char* name) {
    const std::vector<double>& all = options[name].numbers;
    if (all.size() != 5 || all[0] != 1 || all[4] != 1) {
      b.Fail(Invalid(name, " must be 1, depth, height, width, 1"));
      return Shape(3, 1);
    }
    Shape numbers;
    for (int i = 1; i < 4; ++i)
      numbers.push_back(std::abs(all[i]) <= kMaxWindow ? all[i] : 0);
    return numbers;
  };
  const std::string& format = options["data_format"].text;
  const std::string& padding = options["padding"].text;
  if ((!format.empty() && format != "NDHWC") ||
      (padding != "SAME" && padding != "VALID")) {
    return b.Fail(Unsupported("expected NDHWC, and SAME or VALID padding"));
  }
  return Pool(b, kKind, n.Input(0), spatial("ksize"),
              {padding == "SAME", spatial("strides"), Shape(3, 1)});
}

Value FullyConnected(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::FullyConnectedOptions>(n);
  if (options.weights_format() !=
      schema::FullyConnectedOptionsWeightsFormat::DEFAULT)
    return b.Fail(Unsupported("shuffled weights are not supported"));
  Value x = n.Input(0);
  const Value weights = WeightsFor(b, n, 1, x);
  if (!options.keep_num_dims()) {
    const Dim depth = b.dim(weights, -1);
    x = b.Reshape(x, {RemainingSize(b.dims(x), {depth}), depth});
  }
  return Activate(b, Dense(b, x, weights, BiasOf(b, n, 2, 0, 1)),
                  options.fused_activation_function());
}

Value BatchMatMul(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::BatchMatMulOptions>(n);
  const std::array is_transposed = {options.adj_x(), options.adj_y()};
  Values operands = {n.Input(0), n.Input(1)};
  for (int i = 0; i < 2; ++i) {
    if (!CheckRank(b, operands[i], 2) || !is_transposed[i]) continue;
    const Shape all = AxisRange(0, b.rank(operands[i]));
    Axes order(all.begin(), all.end());
    std::swap(order[order.size() - 2], order.back());
    operands[i] = b.Transpose(operands[i], order);
  }
  // Weights whose batch axes are all 1 make a dense layer.
  const Value right = operands[1];
  const Dims matrix = {b.dim(right, -2), b.dim(right, -1)};
  if ((b.constant(right) || IsQuantizedWeights(b, right)) &&
      Product(b.dims(right)) == Product(matrix)) {
    return b.WithRank(MatMul(b, operands[0], b.Reshape(right, matrix)),
                      b.rank(right));
  }
  return MatMul(b, operands[0], right);
}

op::Resize ResizeOf(Builder& b, NodeView& n) {
  const Dims size = n.Sizes(1, 2);
  CheckRank(b, n.Input(0), 4, 4);
  return {{b.dim(n.Input(0), 0), size[0], size[1], b.dim(n.Input(0), 3)}};
}

Value ResizeBilinear(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::ResizeBilinearOptions>(n);
  op::Resize resize = ResizeOf(b, n);
  resize.interpolation = Interpolation::kLinear;
  if (options.half_pixel_centers()) resize.coordinates = op::Resize::kHalfPixel;
  if (options.align_corners()) resize.coordinates = op::Resize::kAlignCorners;
  return b.Emit(resize, {n.Input(0)});
}

Value ResizeNearest(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::ResizeNearestNeighborOptions>(n);
  const bool aligns = options.align_corners();
  const bool centres = options.half_pixel_centers();
  Value x = n.Input(0);
  op::Resize resize = ResizeOf(b, n);
  const auto is_multiple = [&](int axis) {
    const Dim from = b.dim(x, axis);
    return FloorDiv(resize.dims[axis], from) * from == resize.dims[axis];
  };
  if (!aligns && is_multiple(1) && is_multiple(2)) return b.Emit(resize, {x});
  // On a tie, the last bit of LiteRT's single-precision product decides.
  for (const int axis : {1, 2}) {
    const auto real = [&](const Dim& size) {
      return b.Cast(b.FromSizes({size}), DType::kF32);
    };
    const Dim from = b.dim(x, axis);
    const Dim to = resize.dims[axis];
    const Value scale = aligns ? b.Div(real(from - 1), real(Max(to - 1, 1)))
                               : b.Div(real(from), real(to));
    const Value pixels = b.Cast(Positions(b, to, 0, 1), DType::kF32);
    const Value sources = b.Mul(Shifted(b, pixels, centres ? 0.5 : 0), scale);
    const Value places =
        b.Cast(Shifted(b, sources, aligns ? 0.5 : 0), DType::kI64);
    x = Gather(b, x, b.Apply(BinaryKind::kMin, places, b.FromSizes({from - 1})),
               axis);
  }
  return x;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AVERAGE_POOL_2D", Pool2d<kAverage>},
    {"AveragePool3D", Pool3d<kAverage>},
    {"AvgPool3D", Pool3d<kAverage>},
    {"BATCH_MATMUL", BatchMatMul},
    {"CONV_2D", Conv2d},
    {"CONV_3D", Conv3d},
    {"CONV_3D_TRANSPOSE", TransposedConv3d},
    {"Convolution2DTransposeBias", TransposedConvWithBias},
    {"DEPTHWISE_CONV_2D", DepthwiseConv2d},
    {"FULLY_CONNECTED", FullyConnected},
    {"FlexAvgPool3D", Pool3d<kAverage>},
    {"FlexMaxPool3D", Pool3d<kMax>},
    {"L2_POOL_2D", Pool2d<kRootMeanSquare>},
    {"MAX_POOL_2D", Pool2d<kMax>},
    {"MaxPool3D", Pool3d<kMax>},
    {"MaxPoolingWithArgmax2D", MaxPoolWithIndices},
    {"MaxUnpooling2D", MaxUnpool},
    {"RESIZE_BILINEAR", ResizeBilinear},
    {"RESIZE_NEAREST_NEIGHBOR", ResizeNearest, Handling::kCopies},
    {"TRANSPOSE_CONV", TransposedConv2d},
});

}  // namespace

Value BiasOf(Builder& b, NodeView& n, int i, int data, int weights) {
  if (!n.HasInput(i)) return {};
  const std::vector<float>& data_scales = n.InputDef(data).scales;
  std::vector<double> scales(n.InputDef(weights).scales.begin(),
                             n.InputDef(weights).scales.end());
  b.Fail(Budget::SpendElements(scales.size()));
  Value bias;
  if (IsInteger(n.InputDef(i).dtype) && data_scales.size() == 1 &&
      !scales.empty()) {
    for (double& scale : scales) scale *= data_scales[0];
    bias = b.Mul(
        b.Cast(n.Stored(i), DType::kF64),
        b.Constant(MakeTensor(DType::kF64, {std::ssize(scales)}, scales)));
  } else {
    bias = n.Input(i);
  }
  return FlattenFrom(b, b.Cast(bias, b.dtype(n.Input(data))), 0);
}

Operators LayerOperators() { return kOperators; }

}  // namespace inferry::tflite_import
