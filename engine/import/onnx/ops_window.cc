// Convolutions and pools.

#include <algorithm>
#include <array>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/formulas.h"
#include "engine/graph/idioms.h"
#include "engine/graph/windows.h"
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

// The spatial sizes of the filters for input 0.
Shape KernelOfFilters(Builder& b, NodeView& n, Value filters) {
  const int rank = b.rank(n.Input(0));
  if (!CheckRank(b, n.Input(0), 3) || !CheckRank(b, filters, rank, rank))
    return {};
  const Dims dims = b.dims(filters);
  const std::optional<Shape> actual =
      ConstantShape({dims.begin() + 2, dims.end()});
  if (!actual && !n.Has("kernel_shape"))
    b.Fail(Unsupported("filters of dynamic size are not supported"));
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
  return ConvolveAsStated(b, n, n.Input(0), n.Input(1), n.OptionalInput(2));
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
  Window window = StatedWindow(b, n, KernelOfFilters(b, n, n.Input(1)));
  const Dims sizes = TransposedSizes(b, n, window);
  const int64_t groups = n.Int("group", 1);
  if (groups < 1) b.Fail(Invalid("attribute \"group\" must be positive"));
  return ConvolveTransposed(b, n.Input(0), n.Input(1), n.OptionalInput(2),
                            window, groups, sizes);
}

Value DeformConv(Builder& b, NodeView& n) {
  const Window window = StatedWindow(b, n, KernelOfFilters(b, n, n.Input(1)));
  return ConvolveDeformed(b, n.Input(0), n.Input(1), n.OptionalInput(3),
                          n.Input(2), n.OptionalInput(4), window,
                          n.Int("group", 1), n.Int("offset_group", 1));
}

Value Col2Im(Builder& b, NodeView& n) {
  const Dims sizes = b.ToSizes(n.Input(1));
  const Dims block = b.ToSizes(n.Input(2));
  return ColumnsToMap(b, n.Input(0), StatedWindow(b, n, Shape(block.size(), 1)),
                      sizes, block);
}

Value CausalConvWithState(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  if (!CheckRank(b, x, 3, 3)) return {};
  const Shape size = KernelOfFilters(b, n, n.Input(1));
  const Dim channels = b.dim(n.Input(1), 0);
  const int64_t dilation = n.Int("dilation", 1);
  if (dilation < 1 || dilation > kMaxElements)
    b.Fail(Invalid("attribute \"dilation\" must be from 1 to ", kMaxElements));
  if (!channels.is_constant())
    b.Fail(Unsupported("filters of dynamic size are not supported"));
  if (!n.ok()) return {};
  const Window window = {size, {1}, {dilation}, {0}, {0}};
  const int64_t kept = window.extent(0) - 1;
  const Value past = n.OptionalInput(3);
  const Value all =
      past.valid()
          ? Concat(b, {b.Reshape(past, {b.dim(x, 0), channels, kept}), x}, 2)
          : PadAxis(b, x, 2, kept, 0);
  n.SetOutput(1, SliceAxis(b, all, 2, b.dim(x, 2), kept));
  // A convolution needs one whole window, even for an input with no steps.
  const Dim steps = b.dim(x, 2);
  const Value enough = PadAxis(b, all, 2, 0, Max(1 - steps, 0));
  const Value y =
      SliceAxis(b,
                ToChannelsFirst(
                    b, Convolve(b, ToChannelsLast(b, enough),
                                ToChannelsLast(b, n.Input(1)),
                                n.OptionalInput(2), window, channels.value())),
                2, 0, steps);
  return n.Choice<bool>("activation",
                        {{"none", false}, {"silu", true}, {"swish", true}})
             ? b.Apply(UnaryKind::kSilu, y)
             : y;
}

// ONNX Runtime counts a pool's positions by dividing towards zero. So a map
// that falls short of the window by less than a stride still has one. Returns
// the padding after each axis that makes it so.
Dims ShortfallOf(Builder& b, Value x, const Window& window) {
  Dims shortfall;
  for (int i = 0; i < window.rank(); ++i) {
    const Dim least =
        window.extent(i) - window.pad_before[i] - window.pad_after[i];
    const bool may_fall_short = least.is_constant() && least.value() > 1;
    shortfall.push_back(may_fall_short ? Min(Max(least - b.dim(x, i + 2), 0),
                                             window.strides[i] - 1)
                                       : 0);
  }
  return shortfall;
}

// Gives channels-first `x` the padding that `window` has, as zeros.
Value MovePaddingToMap(Builder& b, Value x, Window& window) {
  Dims before = std::exchange(window.pad_before, Dims(window.rank(), 0));
  Dims after = std::exchange(window.pad_after, Dims(window.rank(), 0));
  before.insert(before.begin(), 2, 0);
  after.insert(after.begin(), 2, 0);
  return PadWith(b, x, before, after, 0);
}

Value Pool(Builder& b, NodeView& n, Value x, op::Pool::Kind kind) {
  if (!n.Has("kernel_shape"))
    return b.Fail(Invalid("attribute \"kernel_shape\" is missing"));
  if (!CheckRank(b, x, 3)) return {};
  const Shape size = WindowNumbers(b, n, "kernel_shape", b.rank(x) - 2, 1);
  const bool is_same = IsSame(AutoPadOf(n));
  op::Pool pool = {kind, WindowOver(b, n, x, size),
                   n.Flag("ceil_mode") && !is_same};
  Window& window = pool.window;
  const Dims none(window.rank(), 0);
  const Dims shortfall =
      is_same || pool.round_up ? none : ShortfallOf(b, x, window);
  // From opset 19 on, an average does not count the shortfall as padding.
  if (shortfall != none && kind == op::Pool::kAverageWithPadding &&
      n.opset() >= 19) {
    x = MovePaddingToMap(b, x, window);
    pool.kind = op::Pool::kAverage;
  }
  for (int i = 0; i < window.rank(); ++i)
    window.pad_after[i] = window.pad_after[i] + shortfall[i];
  return ToChannelsFirst(b, b.Emit(pool, {ToChannelsLast(b, x)}));
}

// The index into the flattened `x` of the first largest tap of each window.
Value IndicesOfMaxima(Builder& b, NodeView& n, Value x, Value maxima) {
  if (!n.ok()) return {};
  const Window window = WindowOver(
      b, n, x, WindowNumbers(b, n, "kernel_shape", b.rank(x) - 2, 1));
  const int rank = window.rank();
  const Dims dims = b.dims(x);
  const Dims pooled = b.dims(maxima);
  const Dims counts(pooled.begin() + 2, pooled.end());
  const bool by_columns = n.Flag("storage_order");
  Value inside = b.Scalar(DType::kBool, 1);
  Value places = b.Scalar(DType::kI64, 0);
  Value indices = places;
  for (int i = 0; i < rank; ++i) {
    const Value at = TapCoordinates(b, window, ToDims(window.size), counts, i);
    const Value nearest =
        b.Apply(BinaryKind::kMin, Relu(b, at), b.FromSizes({dims[i + 2] - 1}));
    inside = b.Mul(inside, Equal(b, at, nearest));
    const auto step = [&](size_t from, size_t to) {
      return b.Mul(nearest, b.FromSizes({Product(dims, from, to)}));
    };
    places = b.Add(places, step(i + 3, dims.size()));
    indices =
        b.Add(indices, by_columns ? step(2, i + 2) : step(i + 3, dims.size()));
  }
  // From here on the axes are [N, C, taps, positions].
  const Dims flat = {1, 1, ElementCount(window.size), Product(counts)};
  const Value taps =
      Gather(b, FlattenFrom(b, x, 2), b.Reshape(places, {flat[2], flat[3]}), 2);
  const Value wins =
      b.Mul(b.Reshape(inside, flat),
            b.Add(Equal(b, taps, Unsqueeze(b, FlattenFrom(b, maxima, 2), {2})),
                  IsNan(b, taps)));
  const Value chosen = b.Emit(
      op::GatherElements{2}, {Expand(b, b.Reshape(indices, flat), b.dims(taps)),
                              IndexOfExtreme(b, wins, 2, true)});
  const Value maps = b.Reshape(Positions(b, dims[0] * dims[1], 0, 1),
                               {dims[0], dims[1], 1, 1});
  return b.Reshape(
      b.Add(chosen, b.Mul(maps, b.FromSizes({Product(dims, 2, dims.size())}))),
      pooled);
}

Value MaxPool(Builder& b, NodeView& n) {
  n.Ignore({"storage_order"});  // Of the indices.
  const Value maxima = Pool(b, n, n.Input(0), op::Pool::kMax);
  if (n.output_count() > 1)
    n.SetOutput(1, IndicesOfMaxima(b, n, n.Input(0), maxima));
  return maxima;
}

Value MaxUnpool(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  if (!n.Has("kernel_shape"))
    b.Fail(Invalid("attribute \"kernel_shape\" is missing"));
  if (!CheckRank(b, x, 3)) return {};
  const Window window =
      StatedWindow(b, n, WindowNumbers(b, n, "kernel_shape", b.rank(x) - 2, 1));
  Dims dims = b.dims(x);
  for (int i = 0; i < window.rank(); ++i) {
    dims[i + 2] = (dims[i + 2] - 1) * window.strides[i] + window.extent(i) -
                  window.pad_before[i] - window.pad_after[i];
  }
  if (n.OptionalInput(2).valid()) dims = b.ToSizes(n.Input(2));
  if (std::ssize(dims) != b.rank(x))
    return b.Fail(Invalid("output_shape must hold ", b.rank(x), " sizes"));
  const Value indices = FlattenFrom(b, n.Input(1), 0);
  return b.Reshape(b.Emit(op::ScatterElements{0},
                          {Expand(b, b.ScalarLike(x, 0), {Product(dims)}),
                           indices, FlattenFrom(b, x, 0)}),
                   dims);
}

Value AveragePool(Builder& b, NodeView& n) {
  return AveragePoolAsStated(b, n, n.Input(0));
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
    {"CausalConvWithState", CausalConvWithState},
    {"Col2Im", Col2Im},
    {"Conv", Conv},
    {"ConvTranspose", ConvTranspose},
    {"DeformConv", DeformConv},
    {"GlobalAveragePool", GlobalPool<ReduceKind::kMean>},
    {"GlobalLpPool", GlobalLpPool},
    {"GlobalMaxPool", GlobalPool<ReduceKind::kMax>},
    {"LpPool", LpPool},
    {"MaxPool", MaxPool},
    {"MaxUnpool", MaxUnpool},
});

}  // namespace

op::Conv ConvAsStated(Builder& b, NodeView& n, Value x, Value filters) {
  return {WindowOver(b, n, x, KernelOfFilters(b, n, filters)),
          n.Int("group", 1)};
}

Value AveragePoolAsStated(Builder& b, NodeView& n, Value x) {
  return Pool(b, n, x,
              n.Flag("count_include_pad") ? op::Pool::kAverageWithPadding
                                          : op::Pool::kAverage);
}

Value ConvolveAsStated(Builder& b, NodeView& n, Value x, Value filters,
                       Value bias) {
  const op::Conv conv = ConvAsStated(b, n, x, filters);
  return ToChannelsFirst(
      b, Convolve(b, ToChannelsLast(b, x), ToChannelsLast(b, filters), bias,
                  conv.window, conv.groups));
}

Operators WindowOperators() { return kOperators; }

}  // namespace inferry::onnx_import
