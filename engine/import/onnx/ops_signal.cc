// Fourier transforms, windows and mel filters.

#include <array>
#include <numbers>
#include <optional>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/onnx/axes.h"
#include "engine/import/onnx/operators.h"
#include "engine/tensor/convert.h"

namespace inferry::onnx_import {
namespace {

Dim SizeInput(Builder& b, NodeView& n, int index) {
  const Dims sizes = b.ToSizes(n.ScalarInput(index));
  return sizes.empty() ? 1 : sizes[0];
}

Value Number(Builder& b, const Dim& size) {
  return b.Cast(b.FromSizes({size}), DType::kF64);
}

// Cropped, or padded with zeros.
Value WithLength(Builder& b, Value x, int axis, const Dim& length) {
  return PadAxis(b, x, axis, 0, length - b.dim(x, axis));
}

Value Conjugate(Builder& b, Value x) {
  return b.Mul(x, b.Constant(MakeTensor<double>(b.dtype(x), {2}, {1, -1})));
}

// Along `axis` of real [..., 1] or complex [..., 2] numbers.
Value Transformed(Builder& b, Value x, int axis, const Dim& length,
                  bool inverse, bool one_sided) {
  const int last = b.rank(x) - 1;
  if (axis >= last || b.dim(x, last).lowest() > 2) {
    b.Fail(
        Invalid("expected real and imaginary parts on the last axis, and a "
                "signal on another"));
  }
  Axes swap = ListedAxes(b, std::nullopt, last + 1, last + 1);
  if (!b.status().ok()) return {};
  const int along = last - 1;
  std::swap(swap[axis], swap[along]);
  const DType dtype = b.dtype(x);
  x = WithLength(b, b.Transpose(Widened(b, x), swap), last, 2);
  const Dim half = FloorDiv(length, 2) + 1;
  if (inverse && one_sided) {
    x = WithLength(b, x, along, half);
    const Value mirror =
        Reverse(b, SliceAxis(b, x, along, 1, length - half), along);
    x = Concat(b, {x, Conjugate(b, mirror)}, along);
  } else {
    x = WithLength(b, x, along, length);
  }
  if (inverse) {
    x = Conjugate(b, b.Emit(op::Fourier{}, {Conjugate(b, x)}));
    x = b.Div(x, b.Cast(Number(b, length), b.dtype(x)));
    if (one_sided) x = SliceAxis(b, x, last, 0, 1);
  } else {
    x = b.Emit(op::Fourier{}, {x});
    if (one_sided) x = SliceAxis(b, x, along, 0, half);
  }
  return b.Cast(b.Transpose(x, swap), dtype);
}

Value DftAlong(Builder& b, NodeView& n, Value x, int axis) {
  const bool inverse = n.Flag("inverse");
  const bool one_sided = n.Flag("onesided");
  Dim length = inverse && one_sided ? 2 * (b.dim(x, axis) - 1) : b.dim(x, axis);
  if (n.OptionalInput(1).valid()) length = SizeInput(b, n, 1);
  return Transformed(b, x, axis, length, inverse, one_sided);
}

Value Dft(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  if (!CheckRank(b, x, 2)) return {};
  const int rank = b.rank(x);
  if (n.opset() < 20) return DftAlong(b, n, x, n.Axis("axis", 1, rank));
  if (!IsRunTimeList(b, n.OptionalInput(2))) {
    const Axes axes =
        ListedAxes(b, n.ConstantInput(2, "axis").value_or(Shape{-2}), rank, 1);
    return n.ok() ? DftAlong(b, n, x, axes[0]) : Value{};
  }
  // The parts of a number are no axis to choose.
  const Value given = b.Cast(n.Input(2), DType::kI64);
  const Value axis = b.Select(Less(b, given, b.ScalarLike(given, 0)),
                              Shifted(b, given, rank), given);
  const RunTimeAxes axes(b, axis, rank - 1);
  Dims dims = b.dims(x);
  dims.pop_back();
  Dims around = axes.Around(dims);
  around.push_back(b.dim(x, -1));
  const Value y = DftAlong(b, n, b.Reshape(x, around), 1);
  dims = b.ToSizes(axes.Spread(b.FromSizes({b.dim(y, 1)}), b.FromSizes(dims)));
  dims.push_back(b.dim(y, -1));
  return b.Reshape(y, dims);
}

Value Stft(Builder& b, NodeView& n) {
  // PyTorch leaves out the last axis of a real signal.
  const Value signal =
      b.rank(n.Input(0)) == 2 ? Unsqueeze(b, n.Input(0), {2}) : n.Input(0);
  if (!CheckRank(b, signal, 3, 3)) return {};
  const Dim step = SizeInput(b, n, 1);
  const Value window = n.OptionalInput(2);
  Dim length = window.valid() ? b.dim(window, 0) : b.dim(signal, 1);
  if (n.OptionalInput(3).valid()) length = SizeInput(b, n, 3);
  const Dim count = FloorDiv(b.dim(signal, 1) - length, step) + 1;
  const Value places =
      b.Add(b.Mul(Positions(b, count, 0, 2), b.FromSizes({step})),
            Positions(b, length, 1, 2));
  Value frames = Gather(b, signal, places, 1);
  if (window.valid()) frames = b.Mul(frames, b.Reshape(window, {length, 1}));
  return Transformed(b, frames, 2, length, false, n.Flag("onesided", true));
}

// first - second * cos(t) + third * cos(2 t), over one turn.
Value CosineWindow(Builder& b, NodeView& n, double first, double second,
                   double third) {
  const Dim size = SizeInput(b, n, 0);
  const Value angles =
      b.Div(Scaled(b, b.Cast(Positions(b, size, 0, 1), DType::kF64),
                   2 * std::numbers::pi),
            Number(b, n.Flag("periodic", true) ? size : size - 1));
  const Value waves =
      b.Sub(Scaled(b, b.Apply(UnaryKind::kCos, Scaled(b, angles, 2)), third),
            Scaled(b, b.Apply(UnaryKind::kCos, angles), second));
  return b.Cast(Shifted(b, waves, first),
                n.TypeCode("output_datatype", DType::kF32));
}

Value BlackmanWindow(Builder& b, NodeView& n) {
  return CosineWindow(b, n, 0.42, 0.5, 0.08);
}

Value HammingWindow(Builder& b, NodeView& n) {
  if (n.opset() < 29) return CosineWindow(b, n, 25.0 / 46, 21.0 / 46, 0);
  return CosineWindow(b, n, n.Float("alpha", 0.54F), n.Float("beta", 0.46F), 0);
}

Value HannWindow(Builder& b, NodeView& n) {
  return CosineWindow(b, n, 0.5, 0.5, 0);
}

// Triangles between frequency bins that are evenly spaced in mels, which go
// with log(1 + hertz / 700).
Value MelWeightMatrix(Builder& b, NodeView& n) {
  constexpr double kKneeHertz = 700;
  const Dim bands = SizeInput(b, n, 0);
  const Dim length = SizeInput(b, n, 1);
  const auto input = [&](int index) {
    return b.Cast(n.ScalarInput(index), DType::kF64);
  };
  const auto mels = [&](int index) {
    return b.Apply(UnaryKind::kLog,
                   Shifted(b, Scaled(b, input(index), 1 / kKneeHertz), 1));
  };
  const Value spacing = b.Div(b.Sub(mels(4), mels(3)), Number(b, bands + 2));
  const Value edges =
      b.Add(mels(3),
            b.Mul(b.Cast(Positions(b, bands + 2, 0, 1), DType::kF64), spacing));
  const Value hertz =
      Scaled(b, Shifted(b, b.Apply(UnaryKind::kExp, edges), -1), kKneeHertz);
  const Value corners = b.Apply(
      UnaryKind::kFloor, b.Div(b.Mul(hertz, Number(b, length + 1)), input(2)));
  const Value bins =
      b.Cast(Positions(b, FloorDiv(length, 2) + 1, 0, 2), DType::kF64);
  const Value peaks = SliceAxis(b, corners, 0, 1, bands);
  const Value feet =
      b.Select(Less(b, bins, peaks), SliceAxis(b, corners, 0, 0, bands),
               SliceAxis(b, corners, 0, 2, bands));
  const Value slope = b.Div(b.Apply(UnaryKind::kAbs, b.Sub(bins, peaks)),
                            b.Apply(UnaryKind::kAbs, b.Sub(feet, peaks)));
  const Value one = b.ScalarLike(bins, 1);
  return b.Cast(
      b.Select(Equal(b, bins, peaks), one, Relu(b, b.Sub(one, slope))),
      n.TypeCode("output_datatype", DType::kF32));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BlackmanWindow", BlackmanWindow},
    {"DFT", Dft},
    {"HammingWindow", HammingWindow},
    {"HannWindow", HannWindow},
    {"MelWeightMatrix", MelWeightMatrix},
    {"STFT", Stft},
});

}  // namespace

Operators SignalOperators() { return kOperators; }

}  // namespace inferry::onnx_import
