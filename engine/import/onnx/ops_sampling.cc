// Operators that read feature maps between their pixels.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/onnx/axes.h"
#include "engine/import/onnx/crop_axis.h"
#include "engine/import/onnx/operators.h"
#include "engine/tensor/convert.h"

namespace inferry::onnx_import {
namespace {

// A multiple of one over this scales an open size by whole-number arithmetic.
constexpr int64_t kScaleSteps = 64;

constexpr const char* kCoordinates = "coordinate_transformation_mode";
constexpr const char* kCropAndResize = "tf_crop_and_resize";

Interpolation InterpolationOf(NodeView& n) {
  return n.Choice<Interpolation>("mode", {{"nearest", Interpolation::kNearest},
                                          {"linear", Interpolation::kLinear},
                                          {"bilinear", Interpolation::kLinear},
                                          {"cubic", Interpolation::kCubic}});
}

// The product is taken in f32, as in the frameworks.
Dim ScaledSize(Builder& b, const Dim& size, Value scale) {
  if (const std::optional<double> fixed = SingleConstant(b, scale)) {
    if (std::isnan(*fixed) || *fixed <= 0 || *fixed > kMaxElements) {
      b.Fail(Invalid("a scale must be positive, not ", *fixed));
      return size;
    }
    if (*fixed == 1) return size;
    if (const double steps = *fixed * kScaleSteps;
        !size.is_constant() && steps == std::floor(steps)) {
      const auto whole = static_cast<int64_t>(steps);
      const int64_t common = std::gcd(whole, kScaleSteps);
      return FloorDiv(size * (whole / common), kScaleSteps / common);
    }
  }
  const Dims scaled =
      b.ToSizes(b.Mul(b.Cast(b.FromSizes({size}), DType::kF32), scale));
  return scaled.empty() ? size : scaled[0];
}

// `scales` has one element for each of `axes`.
Value ResizeByScales(Builder& b, op::Resize resize, Value x, const Axes& axes,
                     Value scales, const Dims* sizes = nullptr) {
  if (b.type(scales) != Type{DType::kF32, {std::ssize(axes)}}) {
    return b.Fail(Invalid("expected ", axes.size(), " f32 scales, not ",
                          ToString(b.type(scales))));
  }
  resize.dims = b.dims(x);
  Values all(b.rank(x), b.WithRank(b.Scalar(DType::kF32, 1), 1));
  bool implied = true;  // By the sizes, so that the operand is not needed.
  for (int i = 0; i < std::ssize(axes); ++i) {
    const Value scale = all[axes[i]] = SliceAxis(b, scales, 0, i, 1);
    const Dim from = b.dim(x, axes[i]);
    const Dim to = resize.dims[axes[i]] =
        sizes != nullptr ? (*sizes)[i] : ScaledSize(b, from, scale);
    const double fixed = SingleConstant(b, scale).value_or(NAN);
    implied = implied && (from.is_constant() && to.is_constant()
                              ? from.lowest() * fixed == to.lowest()
                              : fixed == std::floor(fixed));
  }
  if (!implied) return b.Emit(resize, {x, Concat(b, all, 0)});
  return resize.dims == b.dims(x) ? x : b.Emit(resize, {x});
}

// One scale on all axes: the largest that fits in `box`, or the least to cover.
Value ResizeKeepingAspect(Builder& b, const op::Resize& resize, Value x,
                          const Axes& axes, const Dims& box, ReduceKind pick) {
  Dims from;
  for (const int axis : axes) from.push_back(b.dim(x, axis));
  const Value floats = b.Cast(b.FromSizes(from), DType::kF32);
  const Value scale = Reduce(
      b, pick, b.Div(b.Cast(b.FromSizes(box), DType::kF32), floats), {0});
  const Dims sizes = b.ToSizes(Shifted(b, b.Mul(floats, scale), 0.5));
  if (!b.status().ok()) return {};
  return ResizeByScales(b, resize, x, axes,
                        Expand(b, scale, {std::ssize(axes)}), &sizes);
}

Axes AllAxes(Builder& b, Value x) {
  return ListedAxes(b, std::nullopt, b.rank(x), b.rank(x));
}

Value Upsample(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const op::Resize resize = {.interpolation = InterpolationOf(n)};
  if (!n.Has("scales"))
    return ResizeByScales(b, resize, x, AllAxes(b, x), n.Input(1));
  const std::vector<float> scales = n.Floats("scales");
  return ResizeByScales(
      b, resize, x, AllAxes(b, x),
      b.Constant(MakeTensor(DType::kF32, {std::ssize(scales)}, scales)));
}

// Opset 10 takes the nearest pixel below when enlarging and above when
// reducing.
Value FirstResize(Builder& b, NodeView& n) {
  if (InterpolationOf(n) != Interpolation::kNearest) return Upsample(b, n);
  const Value x = n.Input(0);
  const Value one = b.Scalar(DType::kF32, 1);
  const Value reduced =
      ResizeByScales(b, {.rounding = op::Resize::kUp}, x, AllAxes(b, x),
                     b.Apply(BinaryKind::kMin, n.Input(1), one));
  return ResizeByScales(b, {}, reduced, AllAxes(b, x),
                        b.Apply(BinaryKind::kMax, n.Input(1), one));
}

op::Resize ResizeAttributes(NodeView& n) {
  using Resize = op::Resize;
  n.Ignore({"extrapolation_value"});  // Only for tf_crop_and_resize.
  return {
      .interpolation = InterpolationOf(n),
      .coordinates = n.Choice<Resize::Coordinates>(
          kCoordinates, {{"half_pixel", Resize::kHalfPixel},
                         {"half_pixel_symmetric", Resize::kHalfPixelSymmetric},
                         {"pytorch_half_pixel", Resize::kHalfPixelOrFirst},
                         {"tf_half_pixel_for_nn", Resize::kHalfPixelUnshifted},
                         {"align_corners", Resize::kAlignCorners},
                         {"asymmetric", Resize::kAsymmetric},
                         {kCropAndResize, Resize::kAlignCorners}}),
      .rounding = n.Choice<Resize::Rounding>(
          "nearest_mode", {{"round_prefer_floor", Resize::kHalfDown},
                           {"round_prefer_ceil", Resize::kHalfUp},
                           {"floor", Resize::kDown},
                           {"ceil", Resize::kUp}}),
      .cubic_a = n.Float("cubic_coeff_a", -0.75F),
      .exclude_outside = n.Flag("exclude_outside"),
      .antialias = n.Flag("antialias")};
}

// `sizes` may be empty, to go by the scales.
Value CropAndResize(Builder& b, NodeView& n, const op::Resize& resize,
                    const Axes& axes, const Dims& sizes) {
  n.Require("antialias", int64_t{0});
  n.Require("exclude_outside", int64_t{0});
  n.Require("keep_aspect_ratio_policy", "stretch");
  Value x = n.Input(0);
  const Value box =
      b.Reshape(b.Cast(n.Input(1), DType::kF32), {2, std::ssize(axes)});
  Value inside = b.Scalar(DType::kBool, 1);
  for (int i = 0; i < std::ssize(axes); ++i) {
    const Dim size = sizes.empty()
                         ? ScaledSize(b, b.dim(x, axes[i]),
                                      SliceAxis(b, n.Input(2), 0, i, 1))
                         : sizes[i];
    x = CropAxis(b, resize, x, axes[i],
                 Squeeze(b, SliceAxis(b, box, 1, i, 1), {1}), size, inside);
  }
  return b.Cast(
      b.Select(inside, x, b.ScalarLike(x, n.Float("extrapolation_value", 0))),
      b.dtype(n.Input(0)));
}

Value Resize(Builder& b, NodeView& n) {
  if (n.opset() < 11) return FirstResize(b, n);
  const Value x = n.Input(0);
  op::Resize resize = ResizeAttributes(n);
  const Shape listed = n.Ints("axes", AxisRange(0, b.rank(x)));
  const Axes axes = ListedAxes(b, listed, b.rank(x), listed.size());
  const auto aspect = n.Choice<std::optional<ReduceKind>>(
      "keep_aspect_ratio_policy", {{"stretch", std::nullopt},
                                   {"not_larger", ReduceKind::kMin},
                                   {"not_smaller", ReduceKind::kMax}});
  const Dims sizes = n.IntsOrSizesInput("sizes", 3).value_or(Dims());
  if (!sizes.empty() && sizes.size() != axes.size()) {
    return b.Fail(
        Invalid("expected ", axes.size(), " sizes, not ", ToString(sizes)));
  }
  if (n.String(kCoordinates, "") == kCropAndResize)
    return CropAndResize(b, n, resize, axes, sizes);
  if (sizes.empty()) return ResizeByScales(b, resize, x, axes, n.Input(2));
  if (aspect) return ResizeKeepingAspect(b, resize, x, axes, sizes, *aspect);
  resize.dims = b.dims(x);
  for (size_t i = 0; i < axes.size(); ++i) resize.dims[axes[i]] = sizes[i];
  return resize.dims == b.dims(x) ? x : b.Emit(resize, {x});
}

Value GridSample(Builder& b, NodeView& n) {
  const op::GridSample sample = {
      n.Choice<Interpolation>("mode", {{"linear", Interpolation::kLinear},
                                       {"bilinear", Interpolation::kLinear},
                                       {"nearest", Interpolation::kNearest},
                                       {"cubic", Interpolation::kCubic},
                                       {"bicubic", Interpolation::kCubic}}),
      n.Choice<PadMode>("padding_mode", {{"zeros", PadMode::kConstant},
                                         {"border", PadMode::kEdge},
                                         {"reflection", PadMode::kReflect}}),
      n.Flag("align_corners")};
  return ToChannelsFirst(
      b, b.Emit(sample, {ToChannelsLast(b, n.Input(0)), n.Input(1)}));
}

Value AffineGrid(Builder& b, NodeView& n) {
  const Value theta = n.Input(0);
  const Dims sizes = b.ToSizes(n.Input(1));
  const bool align_corners = n.Flag("align_corners");
  if (sizes.size() != 4 && sizes.size() != 5)
    return b.Fail(Invalid("expected 4 or 5 sizes, not ", ToString(sizes)));
  const int spatial = static_cast<int>(sizes.size()) - 2;
  // Column i of theta, as [N, 1..., coordinates].
  const auto column = [&](int i) {
    Dims dims(spatial + 2, 1);
    dims.front() = b.dim(theta, 0);
    dims.back() = spatial;
    return b.Reshape(SliceAxis(b, theta, 2, i, 1), dims);
  };
  const auto number = [&](const Dim& value) {
    return b.Cast(b.FromSizes({value}), b.dtype(theta));
  };
  Value grid = column(spatial);
  for (int i = 0; i < spatial; ++i) {
    const int axis = spatial - i;
    const Dim& size = sizes[axis + 1];
    const Value steps = Scaled(
        b, b.Cast(Positions(b, size, axis, spatial + 2), b.dtype(theta)), 2);
    const Value points = align_corners
                             ? b.Div(steps, number(Max(size - 1, 1)))
                             : b.Div(Shifted(b, steps, 1), number(size));
    grid = b.Add(grid, b.Mul(Shifted(b, points, -1), column(i)));
  }
  return grid;
}

Value RoiAlign(Builder& b, NodeView& n) {
  const bool half_pixel =
      n.Has(kCoordinates)
          ? n.Choice<bool>(kCoordinates,
                           {{"half_pixel", true}, {"output_half_pixel", false}})
          : n.opset() >= 16;
  const op::RoiAlign align = {
      n.Int("output_height", 1),
      n.Int("output_width", 1),
      n.Int("sampling_ratio", 0),
      n.Float("spatial_scale", 1),
      half_pixel,
      n.Choice<bool>("mode", {{"avg", false}, {"max", true}})};
  return ToChannelsFirst(
      b, b.Emit(align, {ToChannelsLast(b, n.Input(0)), n.Input(1),
                        b.Cast(n.Input(2), DType::kI64)}));
}

Value MaxRoiPool(Builder& b, NodeView& n) {
  const Shape size = n.Ints("pooled_shape");
  if (size.size() != 2)
    return b.Fail(Invalid("attribute \"pooled_shape\" must hold 2 sizes"));
  const Value boxes = b.Reshape(n.Input(1), {b.dim(n.Input(1), 0), 5});
  const Value pictures = Squeeze(b, SliceAxis(b, boxes, 1, 0, 1), {1});
  return ToChannelsFirst(
      b, b.Emit(op::RoiPool{size[0], size[1], n.Float("spatial_scale", 1)},
                {ToChannelsLast(b, n.Input(0)), SliceAxis(b, boxes, 1, 1, 4),
                 b.Cast(pictures, DType::kI64)}));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AffineGrid", AffineGrid},
    {"GridSample", GridSample},
    {"MaxRoiPool", MaxRoiPool},
    {"Resize", Resize},
    {"RoiAlign", RoiAlign},
    {"Upsample", Upsample},
});

}  // namespace

Operators SamplingOperators() { return kOperators; }

}  // namespace inferry::onnx_import
