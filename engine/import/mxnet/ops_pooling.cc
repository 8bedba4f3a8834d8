// Pools over windows, whole maps and adaptive bins.

#include <array>
#include <limits>

#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

enum class PoolType : uint8_t { kMax, kAverage, kSum, kLp };

PoolType TypeOf(NodeView& n) {
  return n.Choice<PoolType>("pool_type", {{"max", PoolType::kMax},
                                          {"avg", PoolType::kAverage},
                                          {"sum", PoolType::kSum},
                                          {"lp", PoolType::kLp}});
}

// Channels-last `x` with the window's padding made of `fill`.
Value Padded(Builder& b, Value x, const Dims& before, const Dims& after,
             double fill) {
  const auto spatial = [](Dims amounts) {
    amounts.insert(amounts.begin(), 0);
    amounts.emplace_back(0);
    return amounts;
  };
  return PadWith(b, x, spatial(before), spatial(after), fill);
}

// A pool's window over channels-last `x`, whose last position may overhang the
// padding.
class Sliding {
 public:
  Sliding(Builder& b, NodeView& n, Value x) : b_(b), window_(WindowOf(n)) {
    const std::string convention = n.String("pooling_convention", "valid");
    if (convention != "valid" && convention != "full" && convention != "same")
      n.Refuse("pooling_convention", "valid or full or same");
    CheckRank(b, x, window_.rank() + 2, window_.rank() + 2);
    for (int i = 0; i < window_.rank(); ++i) {
      const Dim pad = window_.pad_before[i];
      const Dim size = b.dim(x, i + 1) + 2 * pad;
      const Dim kernel = window_.size[i];
      const Dim stride = window_.strides[i];
      const Dim last_start = convention == "same"
                                 ? (CeilDiv(size, stride) - 1) * stride
                                 : CeilDiv(size - kernel, stride) * stride;
      overhang_.push_back(
          convention == "valid" ? 0 : Max(last_start + kernel - size, 0));
      if (overhang_[i] == 0) continue;
      round_up_ = true;
      // The core drops a last window that starts past the map.
      core_ = core_ && convention == "full" &&
              ((pad + stride - kernel).highest() <= 0 ||
               (last_start + pad - size).highest() < 0);
    }
  }

  Value Largest(Value x) {
    if (core_) return Pool(op::Pool::kMax, x);
    const double lowest = b_.dtype(x) == DType::kF64
                              ? std::numeric_limits<double>::lowest()
                              : std::numeric_limits<float>::lowest();
    return PoolFilled(op::Pool::kMax, x, lowest);
  }

  // The overhang never counts, and a window with nothing to count gives 0.
  Value Mean(Value x, bool count_padding) {
    if (core_) {
      return Pool(
          count_padding ? op::Pool::kAverageWithPadding : op::Pool::kAverage,
          x);
    }
    Dims one_map = b_.dims(x);
    one_map.front() = one_map.back() = 1;
    const Value counted =
        Padded(b_, Filled(b_, b_.dtype(x), one_map, 1), window_.pad_before,
               window_.pad_after, count_padding ? 1 : 0);
    const Value share = PoolPadded(op::Pool::kAverage, counted, 0);
    return b_.Div(PoolFilled(op::Pool::kAverage, x, 0),
                  b_.Select(IsTrue(b_, share), share, b_.ScalarLike(x, 1)));
  }

  Value Sum(Value x) {
    return Scaled(b_, PoolFilled(op::Pool::kAverage, x, 0),
                  Product(ToDims(window_.size)).lowest());
  }

  // Takes the padding and the overhang as pixels of `fill`.
  Value PoolFilled(op::Pool::Kind kind, Value x, double fill) {
    return PoolPadded(
        kind, Padded(b_, x, window_.pad_before, window_.pad_after, fill), fill);
  }

 private:
  Value Pool(op::Pool::Kind kind, Value x) {
    return b_.Emit(op::Pool{kind, window_, round_up_}, {x});
  }

  // `x` has its padding already.
  Value PoolPadded(op::Pool::Kind kind, Value x, double fill) {
    Window bare = window_;
    bare.pad_before = bare.pad_after = Dims(window_.rank(), 0);
    return b_.Emit(op::Pool{kind, bare},
                   {Padded(b_, x, bare.pad_before, overhang_, fill)});
  }

  Builder& b_;
  Window window_;
  Dims overhang_;
  bool round_up_ = false;
  bool core_ = true;  // Whether op::Pool places its windows alike.
};

// The p-th root of the `sum` of p-th powers, which keep their signs.
template <typename Sum>
Value Norm(Builder& b, NodeView& n, Value x, const Sum& sum) {
  const int64_t p = n.Int("p_value");
  if (p == 1) return sum(x);
  if (p == 2) return b.Apply(UnaryKind::kSqrt, sum(b.Mul(x, x)));
  if (p == 3) return CubeRoot(b, sum(b.Mul(b.Mul(x, x), x)));
  return n.Refuse("p_value", "1, 2 or 3");
}

Value GlobalPool(Builder& b, NodeView& n, Value x, const Shape& axes) {
  n.Ignore({"kernel", "stride", "pad", "pooling_convention"});
  const auto sum = [&](Value v) {
    return Reduce(b, ReduceKind::kSum, v, axes);
  };
  const PoolType type = TypeOf(n);
  if (type == PoolType::kSum) return sum(x);
  if (type == PoolType::kLp) return Norm(b, n, x, sum);
  return Reduce(b,
                type == PoolType::kMax ? ReduceKind::kMax : ReduceKind::kMean,
                x, axes);
}

// On a channels-last map.
Value WindowPool(Builder& b, NodeView& n, Value x) {
  Sliding sliding(b, n, x);
  const PoolType type = TypeOf(n);
  if (!n.ok()) return {};
  if (type == PoolType::kSum) return sliding.Sum(x);
  if (type == PoolType::kLp)
    return Norm(b, n, x, [&](Value v) { return sliding.Sum(v); });
  const bool largest = type == PoolType::kMax;
  // The first version pads with zeros, even to find the largest.
  if (n.op() == "Pooling_v1")
    return sliding.PoolFilled(largest ? op::Pool::kMax : op::Pool::kAverage, x,
                              0);
  return largest ? sliding.Largest(x)
                 : sliding.Mean(x, n.Flag("count_include_pad", true));
}

Value Pooling(Builder& b, NodeView& n) {
  n.Ignore({"count_include_pad", "p_value"});  // Where not read.
  if (n.Has("dilate")) return n.Refuse("dilate", "none");
  const Value x = n.Input(0);
  const bool channels_last = HasChannelsLast(n);
  if (!CheckRank(b, x, 3, 5)) return {};
  if (n.Flag("global_pool")) {
    const int first = channels_last ? 1 : 2;
    return GlobalPool(b, n, x, AxisRange(first, first + b.rank(x) - 2));
  }
  if (channels_last) return WindowPool(b, n, x);
  return ToChannelsFirst(b, WindowPool(b, n, ToChannelsLast(b, x)));
}

// [bins, size], whose rows each average one bin. Neighbours may share a pixel.
Value BinWeights(Builder& b, DType dtype, const Dim& size, int64_t bins) {
  const Value bin = Positions(b, bins, 0, 2);
  const Value pixel = Positions(b, size, 1, 2);
  const auto before_end = [&](Value i, const Dim& scale, Value j,
                              const Dim& other_scale) {
    return Less(b, b.Mul(i, SizeScalar(b, scale)),
                b.Mul(Shifted(b, j, 1), SizeScalar(b, other_scale)));
  };
  const Value inside = b.Cast(b.Mul(before_end(pixel, bins, bin, size),
                                    before_end(bin, size, pixel, bins)),
                              dtype);
  return b.Div(inside, Reduce(b, ReduceKind::kSum, inside, {1}));
}

Value AdaptiveAverage(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  Shape bins = n.Ints("output_size");
  if (bins.size() < 2) bins.resize(2, bins.empty() ? 1 : bins[0]);
  if (bins.size() != 2 || bins[0] < 1 || bins[1] < 1)
    return n.Refuse("output_size", "one or two sizes");
  if (!CheckRank(b, x, 4, 4)) return {};
  if (bins == Shape{1, 1}) return Reduce(b, ReduceKind::kMean, x, {2, 3});
  const Dims sizes = {b.dim(x, 2), b.dim(x, 3)};
  if (const std::optional<Shape> fixed = ConstantShape(sizes);
      fixed && (*fixed)[0] % bins[0] == 0 && (*fixed)[1] % bins[1] == 0) {
    const Shape bin = {(*fixed)[0] / bins[0], (*fixed)[1] / bins[1]};
    const op::Pool pool = {op::Pool::kAverage,
                           {bin, bin, {1, 1}, {0, 0}, {0, 0}}};
    return ToChannelsFirst(b, b.Emit(pool, {ToChannelsLast(b, x)}));
  }
  const Value across = BinWeights(b, b.dtype(x), sizes[1], bins[1]);
  return MatMul(b, BinWeights(b, b.dtype(x), sizes[0], bins[0]),
                MatMul(b, x, b.Transpose(across, {1, 0})));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Pooling Pooling_v1", Pooling},
    {"_contrib_AdaptiveAvgPooling2D", AdaptiveAverage},
});

}  // namespace

Operators PoolingOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
