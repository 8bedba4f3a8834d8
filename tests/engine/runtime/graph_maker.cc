#include "tests/engine/runtime/graph_maker.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>
#include <numeric>
#include <random>

namespace inferry::test {
namespace {

constexpr int kSteps = 14;
// Keep the reference back end quick.
constexpr int64_t kLargeTensor = 3000;
constexpr int64_t kMaxProducts = 1'000'000;

Tensor Uniform(std::mt19937& random, const Shape& shape, float low,
               float high) {
  std::vector<float> values(ElementCount(shape));
  std::uniform_real_distribution<float> uniform(low, high);
  for (float& value : values) value = uniform(random);
  return Floats(shape, values);
}

// Maps of rank 4 count as channels-first, as importers have them.
class GraphMaker {
 public:
  GraphMaker(Builder& b, Value input, std::mt19937& random)
      : b_(b), random_(random), values_{input} {}

  // Starts with a 3x3 convolution that keeps the channels.
  Values MakeWide() {
    const int64_t channels = ShapeOf(values_[0])[1];
    values_.push_back(ConvolvedWith(values_[0], {channels, 3, 3, channels}, 1));
    return Make();
  }

  Values Make() {
    for (int i = 0; i < kSteps; ++i) values_.push_back(Step(Recent()));
    return {values_.back(), Recent()};
  }

 private:
  using Layer = Value (GraphMaker::*)(Value);

  int Below(int64_t count) { return static_cast<int>(random_() % count); }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }
  Value Recent() {
    const int back = Below(4) == 0 ? Below(std::ssize(values_)) : 0;
    return values_[values_.size() - 1 - back];
  }
  // Seldom the first, so that many graphs are batchable.
  int Axis(Value x) { return Below(16) == 0 ? 0 : 1 + Below(b_.rank(x) - 1); }
  Shape ShapeOf(Value x) { return ConstantShape(b_.dims(x)).value_or(Shape{}); }
  bool IsLarge(Value x) { return ElementCount(ShapeOf(x)) > kLargeTensor; }

  Value Constant(const Shape& shape, float low = -1, float high = 1) {
    return b_.Constant(Uniform(random_, shape, low, high));
  }
  // Scaled so that a layer keeps the magnitude of its input.
  Value Filters(const Shape& shape) {
    const float reach = std::sqrt(3.0F * shape[0] / ElementCount(shape));
    return Constant(shape, -reach, reach);
  }

  // An earlier value of the same shape, or else a constant that broadcasts.
  Value Partner(Value x) {
    for (const Value other : values_) {
      if (other != x && b_.type(other) == b_.type(x) && Below(2) == 0)
        return other;
    }
    Shape shape = ShapeOf(x);
    for (int64_t& size : shape) size = Below(3) == 0 ? size : 1;
    return Constant(shape);
  }

  Value Activated(Value x) {
    using enum UnaryKind;
    const auto times = [&](double factor, Value y) {
      return b_.Mul(y, b_.ScalarLike(y, factor));
    };
    const auto plus = [&](double term, Value y) {
      return b_.Add(y, b_.ScalarLike(y, term));
    };
    switch (Below(9)) {
      case 0:
        return b_.Mul(x, b_.Apply(kSigmoid, x));
      case 1:
        return times(0.5,
                     b_.Mul(x, plus(1, b_.Apply(kErf, times(M_SQRT1_2, x)))));
      case 2:
        return times(1.0 / 6, b_.Mul(x, b_.Apply(kClamp, plus(3, x), 0, 6)));
      case 3:
        return b_.Apply(OneOf({kLog, kSqrt}), plus(2, b_.Apply(kAbs, x)));
      case 4:
        return b_.Apply(OneOf({kLeakyRelu, kElu, kHardSigmoid, kHardSwish}), x,
                        0.2, 0.5);
      case 5:
        return b_.Apply(
            OneOf({kNeg, kSin, kCos, kAtan, kTanh, kSoftplus, kGeluTanh}), x);
      case 6:
        return b_.Apply(kExp, b_.Apply(kClamp, x, -2, 1));
      default:
        return Relu(b_, x);
    }
  }

  Value Combined(Value x) {
    using enum BinaryKind;
    const Value other = Partner(x);
    switch (Below(8)) {
      case 0:
        return b_.Div(x, b_.Add(b_.Mul(other, other), b_.ScalarLike(x, 1)));
      case 1:
        return b_.Select(b_.Apply(kLess, x, other), other, x);
      case 2:
        return b_.Cast(
            b_.Add(b_.Cast(x, DType::kF64), b_.Cast(other, DType::kF64)),
            DType::kF32);
      case 3:
        return b_.Apply(OneOf({kAdd, kSub, kMul}), other, x);
      default:
        return b_.Apply(OneOf({kAdd, kAdd, kSub, kMul, kMin, kMax}), x, other);
    }
  }

  Value Transposed(Value x) {
    Axes order(b_.rank(x));
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin() + (Below(8) == 0 ? 0 : 1), order.end(), random_);
    return b_.Transpose(x, order);
  }

  Value Reshaped(Value x) {
    Shape shape = ShapeOf(x);
    const int axis = Axis(x);
    if (shape.size() > 4 || (shape.size() == 4 && Below(2) == 0)) {
      const int first = std::min(axis, b_.rank(x) - 2);
      shape[first] *= shape[first + 1];
      shape.erase(shape.begin() + first + 1);
    } else {
      const int64_t factor = std::gcd(shape[axis], 1 + Below(4));
      shape[axis] /= factor;
      shape.insert(shape.begin() + axis + Below(2), factor);
    }
    return b_.Reshape(x, ToDims(shape));
  }

  Value Joined(Value x) {
    if (IsLarge(x)) return Sliced(x);
    const int axis = Axis(x);
    const Value other = Expand(b_, Partner(x), b_.dims(x));
    return Concat(b_, {x, Activated(other)}, axis);
  }

  Value Padded(Value x) {
    if (IsLarge(x)) return Sliced(x);
    using enum PadMode;
    op::Pad pad = {OneOf({kConstant, kConstant, kEdge, kReflect, kWrap}),
                   Dims(b_.rank(x), 0), Dims(b_.rank(x), 0)};
    for (Dims* side : {&pad.before, &pad.after}) {
      const int axis = Axis(x);
      (*side)[axis] = std::min<int64_t>(1 + Below(2), ShapeOf(x)[axis] - 1);
    }
    return b_.Emit(pad, {x, b_.ScalarLike(x, Below(2))});
  }

  Value Sliced(Value x) {
    const int axis = Axis(x);
    const int64_t size = ShapeOf(x)[axis];
    const int64_t half = CeilDiv(size, 2);
    if (Below(4) == 0) return SliceAxis(b_, x, axis, size - 1, half, -1);
    if (Below(3) == 0) return SliceAxis(b_, x, axis, 0, half, 2);
    return SliceAxis(b_, x, axis, Below(size - half + 1), half);
  }

  Value Gathered(Value x) {
    const int axis = Axis(x);
    const int64_t size = ShapeOf(x)[axis];
    std::vector<int64_t> indices(size);
    std::iota(indices.begin(), indices.end(), 0);
    for (int i = Below(size); i > 0; --i) indices[i] = Below(2 * size) - size;
    return Gather(b_, x, b_.Constant(Integers({size}, indices)), axis);
  }

  Value AlongAnAxis(Value x) {
    using enum ReduceKind;
    const int axis = Axis(x);
    const int64_t size = ShapeOf(x)[axis];
    switch (Below(6)) {
      case 0:
        return Softmax(b_, x, axis);
      case 1:
        // Scaled, so that the largest of a line is above -1. Far below that, a
        // GELU would give only what f32 leaves of 1 + erf(x): rounding errors.
        return b_.Div(b_.Emit(op::Softmax{axis, true}, {x}),
                      b_.ScalarLike(x, 1 + std::log(size)));
      case 2:
        return b_.Div(b_.Emit(op::CumulativeSum{axis}, {x}),
                      b_.ScalarLike(x, std::sqrt(size)));
      case 3:
        return b_.Emit(op::TopK{axis, CeilDiv(size, 2), Below(2) == 0}, {x});
      case 4:
        if (b_.rank(x) == 4)
          return b_.Mul(x, Activated(Reduce(b_, kMean, x, {2, 3})));
        [[fallthrough]];
      default:
        return b_.Add(x, Reduce(b_, OneOf({kMean, kMin, kMax}), x, {axis}));
    }
  }

  // The large epsilon keeps a nearly even line from magnifying its errors.
  Value Normalized(Value x) {
    constexpr double kEpsilon = 0.1;
    if (Below(2) == 0) {
      const Shape channels = {ShapeOf(x)[1]};
      return BatchNorm(b_, x, 1,
                       {Constant(channels), Constant(channels),
                        Constant(channels), Constant(channels, 0.5, 2)});
    }
    const Value scale = Constant({ShapeOf(x).back()});
    const Value shift = Constant({ShapeOf(x).back()});
    if (Below(2) == 0) return LayerNorm(b_, x, scale, shift, kEpsilon);
    const Value centred = b_.Sub(x, Reduce(b_, ReduceKind::kMean, x, {-1}));
    const Value variance =
        Reduce(b_, ReduceKind::kMean, b_.Mul(centred, centred), {-1});
    const Value spread = b_.Apply(UnaryKind::kSqrt,
                                  b_.Add(variance, b_.ScalarLike(x, kEpsilon)));
    return b_.Add(b_.Mul(b_.Div(centred, spread), scale), shift);
  }

  Value Projected(Value x) {
    const Shape shape = ShapeOf(x);
    const int64_t rows = ElementCount(shape) / shape.back();
    const int64_t outputs = OneOf<int64_t>({1, 4, 7, 16, 33});
    if (rows * outputs > 2 * kLargeTensor) return Sliced(x);
    const Value weights = Filters({outputs, shape.back()});
    return Dense(b_, x, weights, Constant({outputs}));
  }

  Value Attended(Value x) {
    const Shape shape = ShapeOf(x);
    const int rank = b_.rank(x);
    if (rank < 3 || IsLarge(x) || shape[rank - 2] > 64) return Projected(x);
    Axes swapped(rank);
    std::iota(swapped.begin(), swapped.end(), 0);
    std::swap(swapped[rank - 1], swapped[rank - 2]);
    const Value keys = b_.Apply(UnaryKind::kTanh, x);
    Value scores = b_.Mul(MatMul(b_, x, b_.Transpose(keys, swapped)),
                          b_.ScalarLike(x, 1.0 / shape.back()));
    if (Below(2) == 0) scores = b_.Add(scores, Constant({shape[rank - 2]}));
    return MatMul(b_, Softmax(b_, scores, -1), x);
  }

  // Every position of it has a tap on the map.
  Window WindowOn(const Shape& map, int64_t size) {
    Window window = SquareWindow(size, Below(4) == 0 ? 2 : 1, size / 2);
    const int64_t dilation = size % 2 == 1 ? OneOf({1, 1, 1, 1, 2, 5}) : 1;
    for (int axis = 0; axis < 2; ++axis) {
      if (dilation > 1 && Below(8) > 0) {
        window.dilations[axis] = dilation;
        window.pad_before[axis] = window.pad_after[axis] = size / 2 * dilation;
      } else if (map[2 + axis] >= size && Below(6) == 0) {
        window.pad_before[axis] = 0;
      }
    }
    return window;
  }

  Value Convolved(Value x) {
    if (b_.rank(x) != 4) return Projected(x);
    const Shape map = ShapeOf(x);
    const int64_t size = OneOf<int64_t>({1, 1, 2, 3, 3, 3, 3, 5});
    const int64_t groups =
        OneOf<int64_t>({1, 1, 1, std::gcd(map[1], 2), map[1]});
    int64_t outputs = OneOf<int64_t>({map[1], map[1], 4, 16, 19, 32, 64});
    outputs = CeilDiv(outputs, groups) * groups;
    const Shape filters = {outputs, size, size, map[1] / groups};
    const int64_t pixels = ElementCount(map) / map[1];
    if (pixels * ElementCount(filters) > kMaxProducts ||
        pixels * outputs > 4 * kLargeTensor)
      return Sliced(x);
    return ConvolvedWith(x, filters, groups);
  }

  Value ConvolvedWith(Value x, const Shape& filters, int64_t groups) {
    const Value weights = Filters(filters);
    const Value bias = Constant({filters[0]});
    const Value y =
        ToChannelsFirst(b_, Convolve(b_, ToChannelsLast(b_, x), weights, bias,
                                     WindowOn(ShapeOf(x), filters[1]), groups));
    return Below(2) == 0 ? Activated(y) : y;
  }

  Value Pooled(Value x) {
    if (b_.rank(x) != 4) return Reshaped(x);
    using enum op::Pool::Kind;
    const op::Pool pool = {OneOf({kMax, kMax, kAverage, kAverageWithPadding}),
                           WindowOn(ShapeOf(x), OneOf<int64_t>({2, 3, 5}))};
    return ToChannelsFirst(b_, b_.Emit(pool, {ToChannelsLast(b_, x)}));
  }

  Value Resized(Value x) {
    if (b_.rank(x) != 4) return Reshaped(x);
    using enum Interpolation;
    using enum op::Resize::Coordinates;
    Shape shape = ShapeOf(x);
    const bool doubles = !IsLarge(x) && Below(2) == 0;
    for (const int axis : {2, 3})
      shape[axis] = doubles ? 2 * shape[axis] : 1 + Below(shape[axis] + 2);
    return b_.Emit(op::Resize{ToDims(shape), OneOf({kNearest, kLinear, kCubic}),
                              OneOf({kAsymmetric, kHalfPixel, kAlignCorners})},
                   {x});
  }

  Value Step(Value x) {
    using Self = GraphMaker;
    return (this->*OneOf<Layer>(
                       {&Self::Activated,  &Self::Activated, &Self::Combined,
                        &Self::Combined,   &Self::Combined,  &Self::Transposed,
                        &Self::Reshaped,   &Self::Joined,    &Self::Padded,
                        &Self::Sliced,     &Self::Gathered,  &Self::AlongAnAxis,
                        &Self::Normalized, &Self::Projected, &Self::Attended,
                        &Self::Convolved,  &Self::Convolved, &Self::Convolved,
                        &Self::Convolved,  &Self::Pooled,    &Self::Resized}))(
        x);
  }

  Builder& b_;
  std::mt19937& random_;
  Values values_;
};

}  // namespace

RandomGraph MakeRandomGraph(int seed) {
  std::mt19937 random(seed);
  // The CPU back end chooses its algorithms by channels and pixels.
  constexpr auto kChannels =
      std::to_array<int64_t>({1, 3, 4, 8, 16, 17, 32, 64});
  const int64_t channels = kChannels[random() % kChannels.size()];
  const auto side = [&] {
    return 1 + static_cast<int64_t>(random() % (channels < 8 ? 20 : 10));
  };
  Shape shape = {1, channels, side(), side()};
  // Winograd's algorithm pays only on these.
  const bool is_wide = random() % 10 == 0;
  if (is_wide) shape = {1, 32 + side() % 4, 14 + side() % 6, 14 + side() % 6};
  GraphPtr graph = MakeGraph({{DType::kF32, ToDims(shape)}},
                             [&](Builder& b, const Values& x) {
                               GraphMaker maker(b, x[0], random);
                               return is_wide ? maker.MakeWide() : maker.Make();
                             });
  shape[0] = 3;
  return {std::move(graph), Uniform(random, shape, -1, 1)};
}

}  // namespace inferry::test
