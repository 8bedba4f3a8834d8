// Every back end takes Resize's taps from one table, so none can vouch for
// another. This works the weights out afresh, from the text of ONNX's Resize.

#include <algorithm>
#include <cmath>
#include <iterator>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/tensor/convert.h"
#include "gmock/gmock.h"
#include "tests/engine/cpu/harness.h"
#include "tests/engine/support/graphs.h"

namespace inferry::cpu {
namespace {

using test::Must;

struct Axis {
  int64_t from;
  int64_t to;
  double scale;
};

double Original(op::Resize::Coordinates rule, const Axis& axis, double x) {
  using enum op::Resize::Coordinates;
  const auto [from, to, scale] = axis;
  if (rule == kAsymmetric) return x / scale;
  if (rule == kHalfPixelUnshifted) return (x + 0.5) / scale;
  if (to == 1 && (rule == kAlignCorners || rule == kHalfPixelOrFirst)) return 0;
  if (rule == kAlignCorners) return x * (from - 1) / (to - 1);
  const double adjustment = to / (scale * from);
  const double offset =
      rule == kHalfPixelSymmetric ? from / 2.0 * (1 - adjustment) : 0;
  return offset + (x + 0.5) / scale - 0.5;
}

int64_t Nearest(op::Resize::Rounding rule, double x) {
  using enum op::Resize::Rounding;
  // Here every true value is a fraction with a small denominator.
  constexpr double kSlack = 1e-9;
  const double below = std::floor(x + kSlack);
  const double threshold = rule == kUp         ? kSlack
                           : rule == kHalfUp   ? 0.5 - kSlack
                           : rule == kHalfDown ? 0.5 + kSlack
                                               : 1;
  return static_cast<int64_t>(below) + (x - below > threshold ? 1 : 0);
}

// The triangle, or the cubic of Keys (1981).
double Filter(const op::Resize& op, double s) {
  const double a = op.cubic_a;
  if (op.interpolation == Interpolation::kLinear) return s < 1 ? 1 - s : 0;
  if (s < 1) return (a + 2) * std::pow(s, 3) - (a + 3) * std::pow(s, 2) + 1;
  if (s < 2)
    return a * std::pow(s, 3) - 5 * a * std::pow(s, 2) + 8 * a * s - 4 * a;
  return 0;
}

// The share of each input pixel in output `position`.
std::vector<double> Shares(const op::Resize& op, const Axis& axis,
                           int64_t position) {
  const double x = Original(op.coordinates, axis, position);
  std::vector<double> shares(axis.from);
  const auto at = [&](int64_t i) -> double& {
    return shares[std::clamp<int64_t>(i, 0, axis.from - 1)];
  };
  if (op.interpolation == Interpolation::kNearest) {
    at(Nearest(op.rounding, x)) = 1;
    return shares;
  }
  const double stretch = op.antialias ? std::max(1 / axis.scale, 1.0) : 1;
  const int64_t margin = op.exclude_outside ? 0 : 4 * axis.from;
  double total = 0;
  for (int64_t i = -margin; i < axis.from + margin; ++i) {
    const double weight = Filter(op, std::abs(i - x) / stretch);
    at(i) += weight;
    total += weight;
  }
  for (double& share : shares) share /= total;
  return shares;
}

TEST(Resize, WeighsPixelsAsTheStandardSays) {
  Repeat(600, [](Random& random) {
    const int64_t from = random.Int(4, 20);
    const bool has_scale = random.Coin();
    const double stated =
        random.Pick({0.3, 0.5, 0.6, 0.75, 1.3, 1.5, 2.0, 3.0});
    const int64_t to =
        has_scale
            ? static_cast<int64_t>(from * stated + 1e-9)
            : random.Pick({random.Int(1, from - 1), from + random.Int(1, 30)});
    const Axis axis = {from, to, has_scale ? stated : 1.0 * to / from};
    op::Resize op = {
        .dims = {to, from},
        .interpolation = static_cast<Interpolation>(random.Int(0, 2)),
        .coordinates = static_cast<op::Resize::Coordinates>(random.Int(0, 5)),
        .rounding = static_cast<op::Resize::Rounding>(random.Int(0, 3)),
        .cubic_a = random.Pick({-0.75, -0.5}),
        .antialias = random.Coin()};
    op.exclude_outside =
        op.coordinates == op::Resize::kHalfPixel && random.Coin();
    SCOPED_TRACE(absl::StrCat(Describe(op), " from ", from, " to ", to));

    // Resizing the identity matrix gives the shares themselves.
    std::vector<float> identity(from * from);
    for (int64_t i = 0; i < from; ++i) identity[i * from + i] = 1;
    const test::Tensors inputs = {test::Floats({from, from}, identity)};
    const test::GraphPtr graph =
        test::MakeGraph({from, from}, [&](Builder& b, Value x) {
          if (!has_scale) return b.Emit(op, {x});
          return b.Emit(op, {x, b.Constant(test::Floats(
                                    {2}, {static_cast<float>(stated), 1}))});
        });
    std::vector<double> expected;
    for (int64_t i = 0; i < to; ++i)
      std::ranges::copy(Shares(op, axis, i), std::back_inserter(expected));
    const auto network =
        Must(Network::Create(graph, test::CpuContext(), {.warm_up = false}));
    // Positions are worked out in f32, and are up to 20.
    const auto is_expected =
        testing::Pointwise(testing::DoubleNear(1e-5), expected);
    EXPECT_THAT(ToVector<double>(test::Interpret(*graph, inputs)[0]),
                is_expected);
    EXPECT_THAT(ToVector<double>(Must(network->Run(inputs))[0]), is_expected);
  });
}

}  // namespace
}  // namespace inferry::cpu
