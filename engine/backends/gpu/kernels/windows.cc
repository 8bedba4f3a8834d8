// Kernels in which a thread walks the window of one output pixel. Neighbouring
// threads take neighbouring channels, which lie side by side.

#include <utility>

#include "absl/strings/substitute.h"
#include "engine/backends/gpu/kernels/kernels.h"
#include "engine/backends/gpu/kernels/vectors.h"

namespace inferry::gpu {
namespace {

using absl::Substitute;

Shape SizesOf(std::span<const WindowAxis> axes, int64_t WindowAxis::* field) {
  Shape sizes;
  for (const WindowAxis& axis : axes) sizes.push_back(axis.*field);
  return sizes;
}

// Where tap `tap` of output `at` falls; negative or too large in the padding.
Code PositionOf(KernelWriter& k, const WindowAxis& axis, const Code& at,
                const Code& tap) {
  const Code stride = k.Int(axis.stride);
  const Code dilation = k.Int(axis.dilation);
  return k.Let("int", Substitute("$0 * $1 + $2 * $3 - $4", at, stride, tap,
                                 dilation, k.Int(axis.before)));
}

struct Tap {
  Code pixel;   // In the input, pictures included.
  Code number;  // In the window.
};

// Opens a loop for each axis, over the taps that lie inside the input. `at` is
// the picture, then the output's position.
Tap OpenTaps(KernelWriter& k, std::span<const WindowAxis> axes,
             const Codes& at) {
  Tap tap = {at[0], "0"};
  for (size_t i = 0; i < axes.size(); ++i) {
    const Code size = k.Int(axes[i].size);
    const Code input = k.Int(axes[i].input);
    const Code step = k.Loop(size);
    const Code position = PositionOf(k, axes[i], at[i + 1], step);
    k.Line("if ((uint)", position, " >= (uint)", input, ") continue;");
    tap.pixel = k.Let("int", tap.pixel, " * ", input, " + ", position);
    tap.number = k.Let("int", tap.number, " * ", size, " + ", step);
  }
  return tap;
}

// The result at `at` of `out`, from its `sum`.
Code WithTail(KernelWriter& k, const Code& sum, const Tail& tail,
              const View& out, const Codes& at) {
  // The sum stands in for the formula's first view.
  Formula formula = Formula::Of(out);
  tail.AppendTo(formula);
  Codes elements = {sum};
  for (const View& view : std::span(formula.views()).subspan(1)) {
    const Code offset = k.Offset(at, view.strides);
    elements.push_back(k.Buffer(view).Load(offset));
  }
  return formula.Write(k, elements);
}

// A thread for four channels of a pixel, which it reads and writes at once.
void ConvolveDepthwise(Script& s, std::span<const WindowAxis> axes,
                       const View& x, const View& filters, const Tail& tail,
                       const View& out) {
  const Script::Scope scope(s);
  const View weights =
      s.Scratch(filters.dtype, {filters.shape[1], filters.shape[0]});
  View turned = filters;
  turned.shape = weights.shape;
  turned.strides = {filters.strides[1], filters.strides[0]};
  Copy(s, turned, weights);

  KernelWriter k = s.NewKernel();
  const OwnVector own = EachVectorOf(k, out.shape, kVectorWidth);
  const Codes sums = k.Floats(kVectorWidth, "0.0f");
  const Tap tap = OpenTaps(k, axes, own.at);
  const auto read = [&](const View& view, const Code& row) {
    const Code offset =
        k.Offset(Codes{row, own.at.back()}, Shape{out.shape.back(), 1});
    return LoadVector(k, k.Buffer(view), offset);
  };
  const Codes pixel = read(x, tap.pixel);
  const Codes weight = read(weights, tap.number);
  for (int i = 0; i < kVectorWidth; ++i)
    k.Line(Substitute("$0 = fma($1, $2, $0);", sums[i], pixel[i], weight[i]));
  k.Close(axes.size());

  Codes at = own.at;
  Codes results;
  for (int i = 0; i < kVectorWidth; ++i) {
    at.back() = k.Let("int", own.at.back(), " + ", i);
    results.push_back(WithTail(k, sums[i], tail, out, at));
  }
  StoreVector(k, k.Buffer(out), own.offset, results);
  s.Run(std::move(k));
}

// How many taps an average counts, where the padding is among them.
Code TapsWithinPadding(KernelWriter& k, std::span<const WindowAxis> axes,
                       const Codes& at) {
  Code count = k.Let("int", "1");
  for (size_t i = 0; i < axes.size(); ++i) {
    const Code room = k.Let("int", k.Int(axes[i].input + axes[i].after - 1),
                            " - ", PositionOf(k, axes[i], at[i + 1], "0"));
    const Code steps = k.Divide(room, axes[i].dilation);
    k.Line(count, " *= min(", steps, " + 1, ", k.Int(axes[i].size), ");");
  }
  return count;
}

}  // namespace

void Pool(Script& s, const op::Pool& op, const View& x, const View& out) {
  const std::vector<WindowAxis> axes = AxesOf(op.window, x.shape, out.shape);
  const bool largest = op.kind == op::Pool::kMax;
  KernelWriter k = s.NewKernel();
  const int width = HasVectors(x) && HasVectors(out) ? kVectorWidth : 1;
  const OwnVector own = EachVectorOf(k, out.shape, width);
  const Codes totals = k.Floats(width, largest ? "-INFINITE" : "0.0f");
  const Code count = op.kind == op::Pool::kAverageWithPadding
                         ? TapsWithinPadding(k, axes, own.at)
                         : k.Let("int", largest ? "1" : "0");
  const Tap tap = OpenTaps(k, axes, own.at);
  const Code offset =
      k.Offset(Codes{tap.pixel, own.at.back()}, Shape{out.shape.back(), 1});
  const Codes pixel = LoadVector(k, k.Buffer(x), offset, width);
  for (int i = 0; i < width; ++i) {
    k.Line(Substitute(largest ? "$0 = larger($0, $1);" : "$0 += $1;", totals[i],
                      pixel[i]));
  }
  if (op.kind == op::Pool::kAverage) k.Line("++", count, ";");
  k.Close(axes.size());
  for (const Code& total : totals) k.Line(total, " /= (float)", count, ";");
  StoreVector(k, k.Buffer(out), own.offset, totals);
  s.Run(std::move(k));
}

void CopyWindows(Script& s, std::span<const WindowAxis> axes, const View& x,
                 int64_t first, const View& out) {
  Shape window = SizesOf(axes, &WindowAxis::size);
  window.insert(window.begin(), out.shape[0]);
  window.push_back(x.shape.back());
  Shape pixels = SizesOf(axes, &WindowAxis::output);
  pixels.insert(pixels.begin(), x.shape[0]);

  KernelWriter k = s.NewKernel();
  const Code thread = k.EachOf(out.size());
  const Codes tap = k.Coordinates(thread, window);
  Codes at = k.Coordinates(k.Let("int", tap[0], " + ", k.Int(first)), pixels);
  const Pointer to = k.Buffer(out);
  for (size_t i = 0; i < axes.size(); ++i) {
    at[i + 1] = PositionOf(k, axes[i], at[i + 1], tap[i + 1]);
    k.Line(Substitute("if ((uint)$0 >= (uint)$1) { $2[$3] = 0; return; }",
                      at[i + 1], k.Int(axes[i].input), to.name, thread));
  }
  at.push_back(tap.back());
  const Code offset = k.Offset(at, x.strides);
  k.Store(to, thread, k.Buffer(x).Load(offset));
  s.Run(std::move(k));
}

void ConvolveDirectly(Script& s, std::span<const WindowAxis> axes,
                      const View& x, const View& filters, const Tail& tail,
                      const View& out) {
  const int64_t depth = filters.shape[2];
  const int64_t groups = depth == 0 ? 1 : x.shape.back() / depth;
  if (depth == 1 && groups == out.shape.back() && HasVectors(x) &&
      HasVectors(out))
    return ConvolveDepthwise(s, axes, x, filters, tail, out);
  KernelWriter k = s.NewKernel();
  const Code thread = k.EachOf(out.size());
  const Codes at = k.Coordinates(thread, out.shape);
  const Code group = k.Divide(at.back(), out.shape.back() / groups);
  const Code sum = k.Let("float", "0.0f");
  const Tap tap = OpenTaps(k, axes, at);
  const Code channel = depth == 1 ? "0" : k.Loop(k.Int(depth));
  const Code input = k.Offset(Codes{tap.pixel, group, channel},
                              Shape{x.shape.back(), depth, 1});
  const Code weight =
      k.Offset(Codes{at.back(), tap.number, channel}, filters.strides);
  const Code factor = k.Buffer(x).Load(input);
  k.Line(Substitute("$0 = fma($1, $2, $0);", sum, factor,
                    k.Buffer(filters).Load(weight)));
  k.Close(axes.size() + (depth == 1 ? 0 : 1));

  const Code value = WithTail(k, sum, tail, out, at);
  k.Store(k.Buffer(out), thread, value);
  s.Run(std::move(k));
}

}  // namespace inferry::gpu
