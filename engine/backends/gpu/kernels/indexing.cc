// Operations in which each output works out where its inputs are.

#include <algorithm>
#include <utility>

#include "absl/strings/substitute.h"
#include "engine/backends/gpu/kernels/kernels.h"
#include "engine/backends/index.h"
#include "engine/backends/reference/resize_taps.h"
#include "engine/tensor/convert.h"

namespace inferry::gpu {
namespace {

using absl::Substitute;

// `at` within an axis of `size`, as a Pad continues it.
Code Continued(KernelWriter& k, PadMode mode, const Code& at, int64_t size) {
  if (mode == PadMode::kEdge) {
    return k.Let("int", "max(min(", at, ", ", k.Int(size - 1), "), 0)");
  }
  const Code period =
      k.Int(std::max<int64_t>(mode == PadMode::kWrap ? size : 2 * size - 2, 1));
  Code phase = k.Let("int", Substitute("$0 % $1", at, period));
  k.Line(Substitute("if ($0 < 0) $0 += $1;", phase, period));
  if (mode == PadMode::kWrap) return phase;
  return k.Let(
      "int", Substitute("$0 < $1 ? $0 : $2 - $0", phase, k.Int(size), period));
}

// Loads an index, and ends the thread with a fault if it is out of range.
Code CheckedIndex(Script& s, KernelWriter& k, const View& indices,
                  const Code& at, int64_t size) {
  // No index fits, and 0 could not be told from no fault.
  if (size == 0) s.Fail(ResolveIndex(0, 0).status());
  const Code index = k.Let("long", k.Buffer(indices).Load(at));
  const Code limit = k.Int(size);
  k.Line(Substitute("if ($0 < -$1 || $0 >= $1) { $2[0] = $0; return; }", index,
                    limit, k.Buffer(s.Fault(size)).name));
  return k.Let("int", Substitute("(int)($0 < 0 ? $0 + $1 : $0)", index, limit));
}

void CopyElement(KernelWriter& k, const View& from, const Code& source,
                 const View& out, const Code& target) {
  const Code name = k.Buffer(from).name;
  k.Line(k.Buffer(out).name, "[", target, "] = ", name, "[", source, "];");
}

// One axis of a Resize: for each output, `count` inputs and their weights.
struct TapTables {
  int64_t count = 0;
  View indices;
  View weights;
};

TapTables TablesOf(Script& s, const reference::ResizeTaps& taps) {
  size_t count = 0;
  for (size_t i = 0; i < taps.size(); ++i)
    count = std::max(count, taps[i].size());
  std::vector<int64_t> indices(taps.size() * count);
  std::vector<double> weights(indices.size());
  for (size_t i = 0; i < taps.size(); ++i) {
    for (size_t j = 0; j < taps[i].size(); ++j) {
      indices[i * count + j] = taps[i][j].index;
      weights[i * count + j] = taps[i][j].weight;
    }
  }
  const Shape shape = {std::ssize(indices)};
  return {static_cast<int64_t>(count),
          s.Table(MakeTensor(DType::kI32, shape, indices)),
          s.Table(MakeTensor(DType::kF32, shape, weights))};
}

}  // namespace

void Pad(Script& s, const op::Pad& op, std::span<const View> in,
         const View& out) {
  KernelWriter k = s.NewKernel();
  const Code thread = k.EachOf(out.size());
  Codes at = k.Coordinates(thread, out.shape);
  // Cropping comes first, so that what is cut off is not reflected.
  View kept = in[0];
  const Code outside = k.Let("int", "0");
  for (int axis = 0; axis < out.rank(); ++axis) {
    const int64_t before = op.before[axis].value();
    const int64_t after = op.after[axis].value();
    const int64_t cut = std::max<int64_t>(-before, 0);
    const int64_t size = std::max<int64_t>(
        kept.shape[axis] - cut + std::min<int64_t>(after, 0), 0);
    kept = kept.Part(axis, size > 0 ? cut : 0, size);
    if (before <= 0 && after <= 0) continue;
    at[axis] = k.Let("int", at[axis], " - ", k.Int(before + cut));
    if (op.mode == PadMode::kConstant) {
      k.Line(outside, " |= (uint)", at[axis], " >= (uint)", k.Int(size), ";");
    } else {
      at[axis] = Continued(k, op.mode, at[axis], size);
    }
  }
  const Code to = k.Buffer(out).name;
  k.Line(Substitute("if ($0) { $1[$2] = $3[0]; return; }", outside, to, thread,
                    k.Buffer(in[1]).name));
  const Code offset = k.Offset(at, kept.strides);
  k.Line(to, "[", thread, "] = ", k.Buffer(kept).name, "[", offset, "];");
  s.Run(std::move(k));
}

void Gather(Script& s, int axis, std::span<const View> in, const View& out) {
  const Shape& data = in[0].shape;
  const int64_t length = Product(data, axis + 1, data.size());
  KernelWriter k = s.NewKernel();
  const Code thread = k.EachOf(out.size());
  Codes at =
      k.Coordinates(thread, {Product(data, 0, axis), in[1].size(), length});
  at[1] = CheckedIndex(s, k, in[1], at[1], data[axis]);
  const Code source = k.Offset(at, Shape{data[axis] * length, length, 1});
  CopyElement(k, in[0], source, out, thread);
  s.Run(std::move(k));
}

void GatherElements(Script& s, int axis, std::span<const View> in,
                    const View& out) {
  KernelWriter k = s.NewKernel();
  const Code thread = k.EachOf(out.size());
  Codes at = k.Coordinates(thread, out.shape);
  at[axis] = CheckedIndex(s, k, in[1], thread, in[0].shape[axis]);
  CopyElement(k, in[0], k.Offset(at, in[0].strides), out, thread);
  s.Run(std::move(k));
}

void CumulativeSum(Script& s, int axis, const View& x, const View& out) {
  const int64_t length = x.shape[axis];
  const int64_t stride = x.strides[axis];
  KernelWriter k = s.NewKernel();
  const Pointer from = k.Buffer(x);
  const Pointer to = k.Buffer(out);
  const Codes line = k.Coordinates(k.EachOf(x.size() / length),
                                   {Product(x.shape, 0, axis), stride});
  const Code start = k.Offset(line, Shape{length * stride, 1});
  const bool rounds = IsFloat(x.dtype);
  const Code total = k.Let(ValueType(x.dtype), "0");
  const Code lost = rounds ? k.Let("float", "0.0f") : "";
  const Code i = k.Loop(k.Int(length));
  const Code at = k.Let("int", start, " + ", i, " * ", k.Int(stride));
  if (rounds) {
    // Kahan's sum: a plain one drifts along a long line.
    const Code term = k.Let("float", from.Load(at), " - ", lost);
    const Code next = k.Let("float", total, " + ", term);
    k.Line(Substitute("$0 = fabs($1) < INFINITE ? $1 - $2 - $3 : 0.0f;", lost,
                      next, total, term));
    k.Line(total, " = ", next, ";");
  } else {
    k.Line(Substitute("$0 = (long)((ulong)$0 + (ulong)$1);", total,
                      from.Load(at)));
  }
  k.Store(to, at, total);
  k.Close();
  s.Run(std::move(k));
}

void Iota(Script& s, const View& out) {
  KernelWriter k = s.NewKernel();
  const Code thread = k.EachOf(out.size());
  k.Store(k.Buffer(out), thread, thread);
  s.Run(std::move(k));
}

void Resize(Script& s, const op::Resize& op, std::span<const float> scales,
            const View& x, const View& out) {
  KernelWriter k = s.NewKernel();
  const Code thread = k.EachOf(out.size());
  Codes at = k.Coordinates(thread, out.shape);
  const Code sum = k.Let("float", "0.0f");
  Code weight = "1.0f";
  size_t loops = 0;
  for (int axis = 0; axis < out.rank(); ++axis) {
    const std::optional<float> scale =
        scales.empty() ? std::nullopt : std::optional(scales[axis]);
    if (x.shape[axis] == out.shape[axis] && scale.value_or(1) == 1) continue;
    const auto taps =
        reference::TapsForAxis(op, x.shape[axis], out.shape[axis], scale);
    if (!taps.ok()) return s.Fail(taps.status());
    const TapTables tables = TablesOf(s, *taps);
    const Code count = k.Int(tables.count);
    const Code tap = k.Let("int", k.Loop(count), " + ", at[axis], " * ", count);
    ++loops;
    const Code own = k.Let("float", k.Buffer(tables.weights).Load(tap));
    // A line with fewer taps is filled with these, and 0 times infinity is NaN.
    k.Line("if (", own, " == 0.0f) continue;");
    weight = k.Let("float", weight, " * ", own);
    at[axis] = k.Let("int", k.Buffer(tables.indices).name, "[", tap, "]");
  }
  const Code offset = k.Offset(at, x.strides);
  k.Line(Substitute("$0 = fma($1, $2, $0);", sum, weight,
                    k.Buffer(x).Load(offset)));
  k.Close(loops);
  k.Store(k.Buffer(out), thread, sum);
  s.Run(std::move(k));
}

}  // namespace inferry::gpu
