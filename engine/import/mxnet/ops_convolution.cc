// Convolutions, and other operators that read a map through a window.

#include <algorithm>
#include <array>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/windows.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

constexpr int64_t kMaxDisplacement = 64;

Value Bias(NodeView& n, int index, bool none_by_default) {
  return n.Flag("no_bias", none_by_default) ? Value{} : n.Input(index);
}

Value Convolution(Builder& b, NodeView& n) {
  const bool channels_last = HasChannelsLast(n);
  const auto ordered = [&](Value x) {
    return channels_last ? x : ToChannelsLast(b, x);
  };
  CheckSize(b, "the number of filters", b.dim(n.Input(1), 0),
            n.Int("num_filter"));
  const Value y =
      Convolve(b, ordered(n.Input(0)), ordered(n.Input(1)), Bias(n, 2, false),
               WindowOf(n), PositiveInt(n, "num_group", 1));
  return channels_last ? y : ToChannelsFirst(b, y);
}

Value Deconvolution(Builder& b, NodeView& n) {
  if (HasChannelsLast(n)) return n.Refuse("layout", "channels first");
  const Value x = n.Input(0);
  const Value filters = n.Input(1);
  const int64_t groups = PositiveInt(n, "num_group", 1);
  Window window = WindowOf(n);
  const Shape extra = WindowNumbers(n, "adj", window.rank(), 0);
  // Some versions wrote zeros for two axes, whatever the kernel.
  const bool targeted = std::ranges::any_of(
      n.Ints("target_shape"), [](int64_t size) { return size != 0; });
  CheckSize(b, "the number of filters", b.dim(filters, 1) * groups,
            n.Int("num_filter"));
  Dims sizes;
  for (int i = 0; i < window.rank(); ++i) {
    CheckSize(b, "a size of the filters", b.dim(filters, i + 2),
              window.size[i]);
    const Dim full =
        (b.dim(x, i + 2) - 1) * window.strides[i] + window.extent(i);
    if (targeted) {
      sizes.emplace_back(WindowNumbers(n, "target_shape", window.rank(), 1)[i]);
      if ((full - sizes[i]).highest() < 0)
        return n.Refuse("target_shape", "sizes that the kernel reaches");
      window.pad_before[i] = FloorDiv(full - sizes[i] + 1, 2);
    } else {
      sizes.push_back(full - 2 * window.pad_before[i] + extra[i]);
    }
  }
  return ConvolveTransposed(b, x, filters, Bias(n, 2, true), window, groups,
                            sizes);
}

// (data, offsets, mask, filters, bias)
Value DeformableConvolution(Builder& b, NodeView& n) {
  n.Ignore({"im2col_step"});
  if (HasChannelsLast(n)) return n.Refuse("layout", "channels first");
  CheckSize(b, "the number of filters", b.dim(n.Input(3), 0),
            n.Int("num_filter"));
  return ConvolveDeformed(b, n.Input(0), n.Input(3), Bias(n, 4, false),
                          n.Input(1), n.Input(2), WindowOf(n),
                          PositiveInt(n, "num_group", 1),
                          PositiveInt(n, "num_deformable_group", 1));
}

Value ImageToColumns(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  const Window window = WindowOf(n);
  const int rank = window.rank();
  if (!CheckRank(b, x, rank + 2, rank + 2)) return {};
  // From the last, each axis becomes two: its taps and its positions.
  for (int i = rank; i-- > 0;) {
    x = PadAxis(b, x, i + 2, window.pad_before[i], window.pad_after[i]);
    const Dim count =
        FloorDiv(b.dim(x, i + 2) - window.extent(i), window.strides[i]) + 1;
    const Value taps =
        Scaled(b, Positions(b, window.size[i], 0, 2), window.dilations[i]);
    const Value starts =
        Scaled(b, Positions(b, count, 1, 2), window.strides[i]);
    x = Gather(b, x, b.Add(taps, starts), i + 2);
  }
  Axes order = {0, 1};
  for (const int part : {2, 3}) {
    for (int i = 0; i < rank; ++i) order.push_back(part + 2 * i);
  }
  x = FlattenFrom(b, b.Transpose(x, order), rank + 2);
  return b.Reshape(x, {b.dim(x, 0), b.dim(x, 1) * Product(ToDims(window.size)),
                       b.dim(x, -1)});
}

Value ColumnsToImage(Builder& b, NodeView& n) {
  const Window window = WindowOf(n);
  if (!n.Has("output_size")) return n.Refuse("output_size", "the map's sizes");
  return ColumnsToMap(
      b, n.Input(0), window,
      ToDims(WindowNumbers(n, "output_size", window.rank(), 1)));
}

// Compares patches of one map with those of another, displaced on a grid.
Value Correlation(Builder& b, NodeView& n) {
  const int64_t kernel = PositiveInt(n, "kernel_size", 1);
  const int64_t reach = n.Int("max_displacement", 1);
  const int64_t step = PositiveInt(n, "stride2", 1);
  const Dim pad = n.Int("pad_size", 0);
  const bool multiply = n.Flag("is_multiply", true);
  const int64_t radius = reach / step;
  if (kernel % 2 == 0) return n.Refuse("kernel_size", "an odd number");
  if (reach < 0 || radius > kMaxDisplacement) {
    return n.Refuse("max_displacement",
                    absl::StrCat("0 to ", kMaxDisplacement, " times stride2"));
  }
  const auto padded = [&](int input) {
    return PadWith(b, ToChannelsLast(b, n.Input(input)), {0, pad, pad, 0},
                   {0, pad, pad, 0}, 0);
  };
  const auto displaced = [&](Value x, int64_t down, int64_t across) {
    x = SliceAxis(b, x, 1, reach + down * step, b.dim(x, 1) - 2 * reach);
    return SliceAxis(b, x, 2, reach + across * step, b.dim(x, 2) - 2 * reach);
  };
  const Value first = displaced(padded(0), 0, 0);
  const Value second = padded(1);
  Values channels;
  for (int64_t down = -radius; down <= radius; ++down) {
    for (int64_t across = -radius; across <= radius; ++across) {
      const Value other = displaced(second, down, across);
      const Value likeness =
          multiply ? b.Mul(first, other)
                   : b.Apply(UnaryKind::kAbs, b.Sub(first, other));
      channels.push_back(Reduce(b, ReduceKind::kMean, likeness, {3}));
    }
  }
  const op::Pool patches = {
      op::Pool::kAverage,
      SquareWindow(kernel, PositiveInt(n, "stride1", 1), 0)};
  return ToChannelsFirst(b, b.Emit(patches, {Concat(b, channels, 3)}));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Convolution Convolution_v1", Convolution},
    {"Correlation", Correlation},
    {"Deconvolution", Deconvolution},
    {"_contrib_ModulatedDeformableConvolution", DeformableConvolution},
    {"col2im", ColumnsToImage},
    {"im2col", ImageToColumns},
});

}  // namespace

Operators ConvolutionOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
