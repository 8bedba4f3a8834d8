#include "engine/import/onnx/crop_axis.h"

#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"

namespace inferry::onnx_import {
namespace {

Value Rounded(Builder& b, op::Resize::Rounding rounding, Value x) {
  if (rounding == op::Resize::kHalfDown) x = Shifted(b, x, -0.5);
  if (rounding == op::Resize::kHalfUp) x = Shifted(b, x, 0.5);
  const bool up =
      rounding == op::Resize::kHalfDown || rounding == op::Resize::kUp;
  return b.Apply(up ? UnaryKind::kCeil : UnaryKind::kFloor, x);
}

// The weight of a pixel at distance `d`, which is above 1 if it is `far`.
Value Weight(Builder& b, const op::Resize& resize, Value d, bool far) {
  if (resize.interpolation == Interpolation::kLinear)
    return b.Sub(b.ScalarLike(d, 1), d);
  const double a = resize.cubic_a;
  if (far) {
    const Value inner = Shifted(b, b.Mul(Shifted(b, d, -5), d), 8);
    return Scaled(b, Shifted(b, b.Mul(inner, d), -4), a);
  }
  return Shifted(
      b, b.Mul(Shifted(b, Scaled(b, d, a + 2), -(a + 3)), b.Mul(d, d)), 1);
}

}  // namespace

Value CropAxis(Builder& b, const op::Resize& resize, Value x, int axis,
               Value ends, const Dim& size, Value& inside) {
  const auto number = [&](const Dim& value) {
    return b.Cast(b.FromSizes({value}), DType::kF32);
  };
  const Value last = number(b.dim(x, axis) - 1);
  const Value start = SliceAxis(b, ends, 0, 0, 1);
  const Value span = b.Mul(b.Sub(SliceAxis(b, ends, 0, 1, 1), start), last);
  const Value steps = b.Cast(Positions(b, size, 0, 1), DType::kF32);
  // A single point lies in the middle.
  const Value points =
      b.Add(b.Mul(start, last),
            b.Select(Equal(b, number(size), number(1)), Scaled(b, span, 0.5),
                     b.Div(b.Mul(steps, span), number(size - 1))));
  const auto clamped = [&](Value at) {
    return b.Apply(BinaryKind::kMin, Relu(b, at), last);
  };
  const auto pixels = [&](Value at) {
    return Gather(b, x, b.Cast(clamped(at), DType::kI64), axis);
  };
  inside =
      b.Mul(inside, AlongAxis(b, Equal(b, points, clamped(points)), x, axis));
  if (resize.interpolation == Interpolation::kNearest)
    return pixels(Rounded(b, resize.rounding, points));

  x = IsFloat(b.dtype(x)) ? Widened(b, x) : b.Cast(x, DType::kF64);
  const int extra = resize.interpolation == Interpolation::kCubic ? 1 : 0;
  Value sum;
  for (int step = -extra; step <= 1 + extra; ++step) {
    const Value at = Shifted(b, b.Apply(UnaryKind::kFloor, points), step);
    const Value weight =
        Weight(b, resize, b.Apply(UnaryKind::kAbs, b.Sub(at, points)),
               step < 0 || step > 1);
    const Value term =
        b.Mul(pixels(at), AlongAxis(b, b.Cast(weight, b.dtype(x)), x, axis));
    sum = sum.valid() ? b.Add(sum, term) : term;
  }
  return sum;
}

}  // namespace inferry::onnx_import
