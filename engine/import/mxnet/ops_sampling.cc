// Operators that resize feature maps or read them between their pixels.

#include <array>
#include <cmath>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/windows.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

// A deconvolution of each channel, by filters that are input 1.
Value UpSampleByFilters(Builder& b, NodeView& n, int64_t scale) {
  const Value x = n.Input(0);
  const Dim channels = b.dim(n.Input(1), 0);
  const int64_t kernel = 2 * scale - scale % 2;
  if (!channels.is_constant() || channels == 0)
    return b.Fail(Unsupported("the filters must be of a fixed number"));
  CheckSize(b, "the filters' height", b.dim(n.Input(1), 2), kernel);
  CheckSize(b, "the filters' width", b.dim(n.Input(1), 3), kernel);
  return ConvolveTransposed(
      b, x, n.Input(1), {}, SquareWindow(kernel, scale, scale / 2),
      channels.value(), {b.dim(x, 2) * scale, b.dim(x, 3) * scale});
}

Value Resized(Builder& b, op::Resize resize, Value x, const Dim& height,
              const Dim& width) {
  if (!CheckRank(b, x, 4, 4)) return {};
  resize.dims = {b.dim(x, 0), b.dim(x, 1), height, width};
  return resize.dims == b.dims(x) ? x : b.Emit(resize, {x});
}

Value UpSampling(Builder& b, NodeView& n) {
  n.Ignore({"num_filter"});
  const int64_t scale = PositiveInt(n, "scale");
  const bool sum =
      n.Choice<bool>("multi_input_mode", {{"concat", false}, {"sum", true}});
  if (n.Choice<bool>("sample_type", {{"nearest", false}, {"bilinear", true}}))
    return UpSampleByFilters(b, n, scale);
  // Every input grows to the size that the first does.
  Values maps = n.AllInputs();
  const Dim height = b.dim(maps[0], 2) * scale;
  const Dim width = b.dim(maps[0], 3) * scale;
  for (Value& map : maps) map = Resized(b, {}, map, height, width);
  if (!sum) return Concat(b, maps, 1);
  for (size_t i = 1; i < maps.size(); ++i) maps[0] = b.Add(maps[0], maps[i]);
  return maps[0];
}

// The product is taken in f32, and truncated.
Dim ScaledSize(Builder& b, NodeView& n, const char* name, const Dim& size) {
  const double scale = n.Float(name);
  if (std::isnan(scale) || scale <= 0 || scale > kMaxElements) {
    n.Refuse(name, "a positive number");
    return size;
  }
  if (scale == std::floor(scale)) return size * static_cast<int64_t>(scale);
  const Dims scaled =
      b.ToSizes(Scaled(b, SizeScalar(b, size, DType::kF32), scale));
  return scaled.empty() ? size : scaled[0];
}

Dim ResizedSize(Builder& b, NodeView& n, int axis) {
  const char* scale = axis == 2 ? "scale_height" : "scale_width";
  const std::string mode = n.String("mode", "size");
  Dim size = b.dim(n.Input(0), axis);
  Dim even_below = FloorDiv(size, 2) * 2;
  Dim even_above = FloorDiv(size + 1, 2) * 2;
  if (mode == "size") {
    return n.Has("scale_height")
               ? ScaledSize(b, n, scale, size)
               : PositiveInt(n, axis == 2 ? "height" : "width", 1);
  }
  if (mode == "like") return b.dim(n.Input(1), axis);
  if (mode == "odd_scale")
    return ScaledSize(b, n, scale, even_below) + size - even_below;
  if (mode == "to_even_down") return even_below;
  if (mode == "to_even_up") return even_above;
  if (mode == "to_odd_down") return even_above - 1;
  if (mode == "to_odd_up") return even_below + 1;
  n.Refuse("mode", "size, like, odd_scale, or to_even_down and its kind");
  return size;
}

Value BilinearResize(Builder& b, NodeView& n) {
  n.Ignore({"height", "width", "scale_height", "scale_width"});  // By the mode.
  const op::Resize resize = {
      .interpolation = Interpolation::kLinear,
      .coordinates = n.Flag("align_corners", true)
                         ? op::Resize::kAlignCorners
                         : op::Resize::kHalfPixelOrFirst};
  return Resized(b, resize, n.Input(0), ResizedSize(b, n, 2),
                 ResizedSize(b, n, 3));
}

// [2, height, width]: the x and y of each pixel.
Value PixelGrid(Builder& b, DType dtype, const Dim& height, const Dim& width) {
  const Dims plane = {1, height, width};
  return b.Cast(Concat(b,
                       {Expand(b, Positions(b, width, 2, 3), plane),
                        Expand(b, Positions(b, height, 1, 3), plane)},
                       0),
                dtype);
}

// Pixel coordinates [..., 2, height, width], as -1 to 1 from corner to corner.
Value Normalized(Builder& b, Value grid) {
  const Value last = b.FromSizes({b.dim(grid, -1) - 1, b.dim(grid, -2) - 1});
  const Value half = Scaled(b, b.Cast(last, b.dtype(grid)), 0.5);
  return Shifted(b, b.Div(grid, b.Reshape(half, {2, 1, 1})), -1);
}

// transforms[N, 6] to [N, 2, height, width].
Value AffineGrid(Builder& b, NodeView& n, Value transforms) {
  if (!n.Has("target_shape")) return n.Refuse("target_shape", "two sizes");
  const Shape sizes = WindowNumbers(n, "target_shape", 2, 2);
  const Dim count = b.dim(transforms, 0);
  const Value grid =
      Normalized(b, PixelGrid(b, b.dtype(transforms), sizes[0], sizes[1]));
  const Value points = PadWith(b, FlattenFrom(b, grid, 1), {0, 0}, {1, 0}, 1);
  return b.Reshape(MatMul(b, b.Reshape(transforms, {count, 2, 3}), points),
                   {count, 2, sizes[0], sizes[1]});
}

Value GridGenerator(Builder& b, NodeView& n) {
  n.Ignore({"target_shape"});  // For a flow.
  const Value x = n.Input(0);
  if (n.Choice<bool>("transform_type", {{"affine", true}, {"warp", false}}))
    return AffineGrid(b, n, x);
  return Normalized(
      b, b.Add(x, PixelGrid(b, b.dtype(x), b.dim(x, 2), b.dim(x, 3))));
}

Value Sampled(Builder& b, Value x, Value grid) {
  const op::GridSample sample = {Interpolation::kLinear, PadMode::kConstant,
                                 true};
  return ToChannelsFirst(
      b, b.Emit(sample, {ToChannelsLast(b, x), ToChannelsLast(b, grid)}));
}

Value BilinearSampler(Builder& b, NodeView& n) {
  return Sampled(b, n.Input(0), n.Input(1));
}

Value SpatialTransformer(Builder& b, NodeView& n) {
  n.Choice<bool>("transform_type", {{"affine", true}});
  n.Choice<bool>("sampler_type", {{"bilinear", true}});
  return Sampled(b, n.Input(0), AffineGrid(b, n, n.Input(1)));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BilinearSampler", BilinearSampler},
    {"GridGenerator", GridGenerator},
    {"SpatialTransformer", SpatialTransformer},
    {"UpSampling", UpSampling},
    {"_contrib_BilinearResize2D", BilinearResize},
});

}  // namespace

Operators SamplingOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
