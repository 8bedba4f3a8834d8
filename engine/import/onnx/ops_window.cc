// Convolutions and pools.

#include <algorithm>
#include <array>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/import/onnx/idioms.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

enum class AutoPad : uint8_t { kGiven, kNone, kSameUpper, kSameLower };

AutoPad AutoPadOf(NodeView& n) {
  return n.Choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::kGiven},
                                        {"VALID", AutoPad::kNone},
                                        {"SAME_UPPER", AutoPad::kSameUpper},
                                        {"SAME_LOWER", AutoPad::kSameLower}});
}

bool IsSame(AutoPad mode) { return mode >= AutoPad::kSameUpper; }

// `count` numbers from `lowest` up, even after an error.
Shape WindowNumbers(Builder& b, NodeView& n, const char* name, size_t count,
                    int64_t lowest) {
  Shape numbers = n.Ints(name);
  const auto fits = [lowest](int64_t number) {
    return number >= lowest && number <= kMaxElements;
  };
  if (numbers.size() == count &&
      std::all_of(numbers.begin(), numbers.end(), fits)) {
    return numbers;
  }
  if (!numbers.empty()) {
    b.Fail(Invalid("attribute \"", name, "\" must hold ", count,
                   " numbers of at least ", lowest, ", not ",
                   ToString(numbers)));
  }
  numbers.assign(count, lowest);
  return numbers;
}

// The window as the attributes spell it, before any automatic padding.
Window StatedWindow(Builder& b, NodeView& n, const Shape& size) {
  const size_t rank = size.size();
  const Shape pads = WindowNumbers(b, n, "pads", 2 * rank, 0);
  Window window = {size, WindowNumbers(b, n, "strides", rank, 1),
                   WindowNumbers(b, n, "dilations", rank, 1), Dims(rank, 0),
                   Dims(rank, 0)};
  if (AutoPadOf(n) != AutoPad::kGiven) return window;
  for (size_t i = 0; i < rank; ++i) {
    window.pad_before[i] = pads[i];
    window.pad_after[i] = pads[rank + i];
  }
  return window;
}

void SharePadding(const Dim& total, AutoPad mode, int axis, Window& window) {
  const Dim half = FloorDiv(total, 2);
  window.pad_before[axis] = mode == AutoPad::kSameUpper ? half : total - half;
  window.pad_after[axis] = total - window.pad_before[axis];
}

// For channels-first `x`.
Window WindowOver(Builder& b, NodeView& n, Value x, const Shape& size) {
  Window window = StatedWindow(b, n, size);
  const AutoPad mode = AutoPadOf(n);
  for (int i = 0; IsSame(mode) && i < window.rank(); ++i) {
    const Dim input = b.dim(x, i + 2);
    const Dim stride = window.strides[i];
    const Dim total =
        (CeilDiv(input, stride) - 1) * stride + window.extent(i) - input;
    // Without the Max, the output's size reduces to that of the division.
    SharePadding(window.extent(i) >= window.strides[i] ? total : Max(total, 0),
                 mode, i, window);
  }
  return window;
}

// The spatial sizes of the filters, which are input 1.
Shape KernelOfFilters(Builder& b, NodeView& n) {
  const int rank = b.rank(n.Input(0));
  if (!CheckRank(b, n.Input(0), 3) || !CheckRank(b, n.Input(1), rank, rank))
    return {};
  const Dims dims = b.dims(n.Input(1));
  const std::optional<Shape> actual =
      ConstantShape({dims.begin() + 2, dims.end()});
  if (!actual && !n.Has("kernel_shape"))
    b.Fail(Unsupported("filters of open size are not supported"));
  const Shape size = n.Has("kernel_shape")
                         ? WindowNumbers(b, n, "kernel_shape", rank - 2, 1)
                         : actual.value_or(Shape());
  if (actual && (*actual != size || ElementCount(size) == 0)) {
    b.Fail(Invalid("kernel_shape ", ToString(size), " does not fit filters ",
                   ToString(dims)));
  }
  return size;
}

Value Conv(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Window window = WindowOver(b, n, x, KernelOfFilters(b, n));
  return ToChannelsFirst(
      b, Convolve(b, ToChannelsLast(b, x), ToChannelsLast(b, n.Input(1)),
                  n.OptionalInput(2), window, n.Int("group", 1)));
}

// `axis` as two axes, of which the second has size `inner`.
Value SplitAxis(Builder& b, Value x, int axis, const Dim& inner) {
  if (!CheckRank(b, x, axis + 1)) return {};
  Dims dims = b.dims(x);
  dims[axis] = FloorDiv(dims[axis], inner);
  dims.insert(dims.begin() + axis + 1, inner);
  return b.Reshape(x, dims);
}

// With stride s, output q * s + r sums x[q - j] * w[j * s + r] over j. So each
// phase r is an ordinary convolution. Turns filters [C, M, k...] into those of
// all phases, [groups * phases * M, j..., C / groups].
Value PhaseFilters(Builder& b, Value filters, const Window& window,
                   int64_t groups, const Shape& taps) {
  const Dim depth = FloorDiv(b.dim(filters, 0), groups);
  const Dim outputs = b.dim(filters, 1) * groups;
  for (int i = window.rank(); i-- > 0;) {
    const int axis = i + 2;
    const Value spaced = PadAxis(b, SplitAxis(b, filters, axis, 1), axis + 1, 0,
                                 window.dilations[i] - 1);
    if (!b.status().ok()) return {};
    Dims dims = b.dims(filters);
    dims[axis] = dims[axis] * window.dilations[i];
    const Value whole = PadAxis(b, b.Reshape(spaced, dims), axis, 0,
                                taps[i] * window.strides[i] - dims[axis]);
    filters = Reverse(b, SplitAxis(b, whole, axis, window.strides[i]), axis);
  }
  // The axes are now [groups, C / groups, M, j, r, j, r, ...].
  filters = SplitAxis(b, filters, 0, depth);
  Axes order = {0};
  for (int i = 0; i < window.rank(); ++i) order.push_back(4 + 2 * i);
  order.push_back(2);
  for (int i = 0; i < window.rank(); ++i) order.push_back(3 + 2 * i);
  order.push_back(1);
  Dims dims = ToDims(taps);
  dims.insert(dims.begin(), outputs * Product(ToDims(window.strides)));
  dims.push_back(depth);
  return b.Reshape(b.Transpose(filters, order), dims);
}

// [N, q..., groups * phases * M] to [N, q * stride..., groups * M].
Value InterleavePhases(Builder& b, Value x, const Shape& strides,
                       const Dim& groups, const Dim& per_group) {
  if (!b.status().ok()) return {};
  const auto rank = static_cast<int>(strides.size());
  Dims merged = b.dims(x);
  Dims split = merged;
  split.back() = groups;
  Axes order = {0};
  for (int i = 0; i < rank; ++i) {
    split.emplace_back(strides[i]);
    order.insert(order.end(), {1 + i, rank + 2 + i});
    merged[i + 1] = merged[i + 1] * strides[i];
  }
  split.push_back(per_group);
  order.insert(order.end(), {rank + 1, 2 * rank + 2});
  merged.back() = groups * per_group;
  return b.Reshape(b.Transpose(b.Reshape(x, split), order), merged);
}

// The output's spatial sizes. Sets the padding that they imply.
Dims TransposedSizes(Builder& b, NodeView& n, Window& window) {
  const int rank = window.rank();
  const Shape extra = WindowNumbers(b, n, "output_padding", rank, 0);
  const AutoPad mode = AutoPadOf(n);
  Dims asked = ToDims(n.Ints("output_shape"));
  if (std::ssize(asked) == rank + 2)
    asked.erase(asked.begin(), asked.begin() + 2);
  if (!asked.empty() && std::ssize(asked) != rank) {
    b.Fail(Invalid("attribute \"output_shape\" must hold ", rank, " sizes"));
    return {};
  }
  Dims sizes;
  for (int i = 0; i < rank; ++i) {
    if (extra[i] >= std::max(window.strides[i], window.dilations[i]))
      b.Fail(Invalid("output_padding must be below the stride or dilation"));
    const Dim input = b.dim(n.Input(0), i + 2);
    const Dim full =
        (input - 1) * window.strides[i] + window.extent(i) + extra[i];
    if (asked.empty() && !IsSame(mode)) {
      sizes.push_back(full - window.pad_before[i] - window.pad_after[i]);
    } else {
      sizes.push_back(asked.empty() ? input * window.strides[i] : asked[i]);
      SharePadding(Max(full - sizes[i], 0), mode, i, window);
    }
  }
  return sizes;
}

Value ConvTranspose(Builder& b, NodeView& n) {
  Window window = StatedWindow(b, n, KernelOfFilters(b, n));
  const Dims sizes = TransposedSizes(b, n, window);
  const int64_t groups = n.Int("group", 1);
  if (groups < 1) b.Fail(Invalid("attribute \"group\" must be positive"));
  if (!n.ok()) return {};
  const int rank = window.rank();
  Window phases = {{}, Shape(rank, 1), Shape(rank, 1)};
  for (int i = 0; i < rank; ++i) {
    phases.size.push_back(CeilDiv(window.extent(i), window.strides[i]));
    phases.pad_before.emplace_back(phases.size[i] - 1);
  }
  phases.pad_after = phases.pad_before;
  const Value filters =
      PhaseFilters(b, n.Input(1), window, groups, phases.size);
  Value y =
      Convolve(b, ToChannelsLast(b, n.Input(0)), filters, {}, phases, groups);
  y = InterleavePhases(b, y, window.strides, groups, b.dim(n.Input(1), 1));
  for (int i = 0; i < rank; ++i) {
    y = PadAxis(b, y, i + 1, 0 - window.pad_before[i],
                sizes[i] + window.pad_before[i] - b.dim(y, i + 1));
  }
  if (n.OptionalInput(2).valid()) y = b.Add(y, n.Input(2));
  return ToChannelsFirst(b, y);
}

Value Pool(Builder& b, NodeView& n, Value x, op::Pool::Kind kind) {
  if (!n.Has("kernel_shape"))
    return b.Fail(Invalid("attribute \"kernel_shape\" is missing"));
  if (!CheckRank(b, x, 3)) return {};
  const Shape size = WindowNumbers(b, n, "kernel_shape", b.rank(x) - 2, 1);
  const op::Pool pool = {kind, WindowOver(b, n, x, size),
                         n.Flag("ceil_mode") && !IsSame(AutoPadOf(n))};
  return ToChannelsFirst(b, b.Emit(pool, {ToChannelsLast(b, x)}));
}

Value MaxPool(Builder& b, NodeView& n) {
  n.Ignore({"storage_order"});  // Of the indices, which are refused if used.
  return Pool(b, n, n.Input(0), op::Pool::kMax);
}

Value AveragePool(Builder& b, NodeView& n) {
  return Pool(b, n, n.Input(0),
              n.Flag("count_include_pad") ? op::Pool::kAverageWithPadding
                                          : op::Pool::kAverage);
}

Value Power(Builder& b, Value x, double exponent) {
  return b.Apply(BinaryKind::kPow, b.Apply(UnaryKind::kAbs, x),
                 b.ScalarLike(x, exponent));
}

// A convolution with ones sums each window, even one that overhangs.
Value LpPool(Builder& b, NodeView& n) {
  const auto p = static_cast<double>(n.Int("p", 2));
  const Value x = n.Input(0);
  const Dims pooled = b.dims(Pool(b, n, x, op::Pool::kAverage));
  if (!n.ok()) return {};
  Window window = WindowOver(b, n, x, n.Ints("kernel_shape"));
  for (int i = 0; i < window.rank(); ++i) {
    const Dim reach =
        (pooled[i + 2] - 1) * window.strides[i] + window.extent(i);
    window.pad_after[i] =
        Max(reach - window.pad_before[i] - b.dim(x, i + 2), 0);
  }
  // Each channel becomes a picture of its own.
  Dims single = b.dims(x);
  single[1] = single[0] * single[1];
  single.erase(single.begin());
  single.emplace_back(1);
  const Value ones =
      Unsqueeze(b, Expand(b, b.ScalarLike(x, 1), ToDims(window.size)), {0, -1});
  const Value sums =
      Convolve(b, b.Reshape(Power(b, x, p), single), ones, {}, window);
  return Power(b, b.Reshape(sums, pooled), 1 / p);
}

template <ReduceKind kKind>
Value GlobalPool(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  return Reduce(b, kKind, x, AxisRange(2, b.rank(x)));
}

Value GlobalLpPool(Builder& b, NodeView& n) {
  const auto p = static_cast<double>(n.Int("p", 2));
  const Value x = Power(b, n.Input(0), p);
  return Power(b, Reduce(b, ReduceKind::kSum, x, AxisRange(2, b.rank(x))),
               1 / p);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AveragePool", AveragePool},
    {"Conv", Conv},
    {"ConvTranspose", ConvTranspose},
    {"GlobalAveragePool", GlobalPool<ReduceKind::kMean>},
    {"GlobalLpPool", GlobalLpPool},
    {"GlobalMaxPool", GlobalPool<ReduceKind::kMax>},
    {"LpPool", LpPool},
    {"MaxPool", MaxPool},
});

}  // namespace

Operators WindowOperators() { return kOperators; }

}  // namespace inferry::onnx_import
