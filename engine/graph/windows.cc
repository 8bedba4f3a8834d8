#include "engine/graph/windows.h"

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"

namespace inferry {
namespace {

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

Dims Joined(Dims front, const Dims& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

bool HasRank(Builder& b, const Window& window, size_t rank) {
  if (rank == 0 || window.size.size() != rank ||
      window.strides.size() != rank || window.dilations.size() != rank ||
      window.pad_before.size() != rank || window.pad_after.size() != rank) {
    b.Fail(Invalid("expected a window over ", rank, " axes, and at least 1"));
  }
  return b.status().ok();
}

// How many positions a window of `taps` takes on a map of `sizes`.
Dims PositionCounts(const Window& window, const Dims& taps, const Dims& sizes) {
  Dims counts;
  for (int i = 0; i < window.rank(); ++i) {
    const Dim padded = sizes[i] + window.pad_before[i] + window.pad_after[i];
    const Dim extent = (taps[i] - 1) * window.dilations[i] + 1;
    counts.push_back(FloorDiv(padded - extent, window.strides[i]) + 1);
  }
  return counts;
}

}  // namespace

Value ConvolveTransposed(Builder& b, Value x, Value filters, Value bias,
                         const Window& window, int64_t groups,
                         const Dims& sizes) {
  const int rank = window.rank();
  if (!HasRank(b, window, sizes.size()) ||
      !CheckRank(b, filters, rank + 2, rank + 2)) {
    return {};
  }
  Window phases = {{}, Shape(rank, 1), Shape(rank, 1)};
  for (int i = 0; i < rank; ++i) {
    phases.size.push_back(CeilDiv(window.extent(i), window.strides[i]));
    phases.pad_before.emplace_back(phases.size[i] - 1);
  }
  phases.pad_after = phases.pad_before;
  Value y = Convolve(b, ToChannelsLast(b, x),
                     PhaseFilters(b, filters, window, groups, phases.size), {},
                     phases, groups);
  y = InterleavePhases(b, y, window.strides, groups, b.dim(filters, 1));
  for (int i = 0; i < rank; ++i) {
    y = PadAxis(b, y, i + 1, 0 - window.pad_before[i],
                sizes[i] + window.pad_before[i] - b.dim(y, i + 1));
  }
  return ToChannelsFirst(b, bias.valid() ? b.Add(y, bias) : y);
}

Value ConvolveDeformed(Builder& b, Value x, Value filters, Value bias,
                       Value offsets, Value mask, const Window& window,
                       int64_t groups, int64_t offset_groups) {
  const int rank = window.rank();
  if (offset_groups < 1) b.Fail(Invalid("offset groups must be positive"));
  if (!CheckRank(b, x, 3) || !HasRank(b, window, b.rank(x) - 2)) return {};
  const Dims dims = b.dims(x);
  const Dims sizes(dims.begin() + 2, dims.end());
  const Dims taps = ToDims(window.size);
  const Dims counts = PositionCounts(window, taps, sizes);
  const Dim tap_count = Product(taps);
  const Dim places = Product(counts);
  const Dim maps = dims[0] * offset_groups;
  const Dim depth = FloorDiv(dims[1], offset_groups);

  // Each group of channels is sampled as a map of its own, at every tap.
  offsets =
      b.Reshape(b.Cast(offsets, DType::kF64), {maps, tap_count, rank, places});
  Values points;
  for (int i = rank; i-- > 0;) {
    const Value regular =
        b.Reshape(Expand(b, TapCoordinates(b, window, taps, counts, i),
                         Joined(taps, counts)),
                  {tap_count, 1, places});
    const Value pixel =
        b.Add(SliceAxis(b, offsets, 2, i, 1), b.Cast(regular, DType::kF64));
    const Value half =
        Scaled(b, b.Cast(b.FromSizes({sizes[i]}), DType::kF64), 0.5);
    points.push_back(Shifted(b, b.Div(Shifted(b, pixel, 0.5), half), -1));
  }
  Dims grid(rank + 2, 1);
  grid[0] = maps;
  grid[1] = places * tap_count;
  grid.back() = rank;
  Value samples = b.Emit(
      op::GridSample{Interpolation::kLinear, PadMode::kConstant, false},
      {ToChannelsLast(b, b.Reshape(x, Joined({maps, depth}, sizes))),
       b.Reshape(b.Transpose(Concat(b, points, 2), {0, 3, 1, 2}), grid)});
  samples =
      b.Reshape(samples, {dims[0], offset_groups, places, tap_count, depth});
  if (mask.valid()) {
    mask = b.Reshape(mask, {dims[0], offset_groups, tap_count, places, 1});
    samples = b.Mul(samples, b.Transpose(mask, {0, 1, 3, 2, 4}));
  }

  const Dim outputs = b.dim(filters, 0);
  const Value y = Convolve(
      b,
      b.Reshape(b.Transpose(samples, {0, 2, 3, 1, 4}),
                {dims[0], places, tap_count, dims[1]}),
      b.Reshape(ToChannelsLast(b, filters),
                {outputs, 1, tap_count, b.dim(filters, 1)}),
      bias, {{1, tap_count.value()}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}, groups);
  return ToChannelsFirst(
      b, b.Reshape(y, Joined(Joined({dims[0]}, counts), {outputs})));
}

Value ColumnsToMap(Builder& b, Value columns, const Window& window,
                   const Dims& sizes, Dims taps) {
  if (taps.empty()) taps = ToDims(window.size);
  if (!HasRank(b, window, sizes.size()) || !HasRank(b, window, taps.size()) ||
      !CheckRank(b, columns, 3, 3)) {
    return {};
  }
  const Dims counts = PositionCounts(window, taps, sizes);
  const Dims front = {b.dim(columns, 0),
                      FloorDiv(b.dim(columns, 1), Product(taps))};
  Dims padded;
  Value places = b.Scalar(DType::kI64, 0);
  for (int i = 0; i < window.rank(); ++i) {
    padded.push_back(sizes[i] + window.pad_before[i] + window.pad_after[i]);
    places = b.Add(b.Mul(places, b.FromSizes({padded[i]})),
                   b.Add(TapCoordinates(b, window, taps, counts, i),
                         b.FromSizes({window.pad_before[i]})));
  }
  const Dims flat = Joined(front, {Product(taps) * Product(counts)});
  const Value zeros =
      Expand(b, b.ScalarLike(columns, 0), Joined(front, {Product(padded)}));
  Value map = b.Emit(op::ScatterElements{2, ReduceKind::kSum},
                     {zeros, Expand(b, FlattenFrom(b, places, 0), flat),
                      b.Reshape(columns, flat)});
  map = b.Reshape(map, Joined(front, padded));
  for (int i = 0; i < window.rank(); ++i)
    map = SliceAxis(b, map, i + 2, window.pad_before[i], sizes[i]);
  return map;
}

Value TapCoordinates(Builder& b, const Window& window, const Dims& taps,
                     const Dims& counts, int axis) {
  const int rank = window.rank();
  const Value within = b.Mul(Positions(b, taps[axis], axis, 2 * rank),
                             b.FromSizes({window.dilations[axis]}));
  const Value starts = b.Mul(Positions(b, counts[axis], rank + axis, 2 * rank),
                             b.FromSizes({window.strides[axis]}));
  return b.Add(within, b.Sub(starts, b.FromSizes({window.pad_before[axis]})));
}

}  // namespace inferry
