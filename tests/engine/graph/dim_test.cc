#include "engine/graph/dim.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "gtest/gtest.h"

namespace inferry {
namespace {

TEST(Dim, ProvesTheEqualitiesThatExportersNeed) {
  const Dim n = Dim::Symbol("n");
  const Dim h = Dim::Symbol("h");
  EXPECT_EQ((n + 1) * (h - 1), n * h + h - n - 1);
  EXPECT_EQ(FloorDiv(n * h * 12, n * 4), h * 3);
  EXPECT_EQ(CeilDiv(CeilDiv(h, 2), 2), CeilDiv(h, 4));
  EXPECT_EQ(Min(h + 1, h), h);
  EXPECT_NE(FloorDiv(h, 2) * 2, h);
  EXPECT_NE(n, Dim::Symbol("n"));
}

TEST(Dim, IsUnknownWhereArithmeticFails) {
  EXPECT_FALSE((Dim(std::numeric_limits<int64_t>::max()) + 1).known());
  EXPECT_FALSE(FloorDiv(Dim(std::numeric_limits<int64_t>::min()), -1).known());
  EXPECT_FALSE(FloorDiv(Dim::Symbol("n"), 0).known());
}

struct Sample {
  Dim dim;
  int64_t value;
};

Sample Combine(uint64_t how, const Sample& a, const Sample& b) {
  switch (how % 6) {
    case 0:
      return {a.dim + b.dim, a.value + b.value};
    case 1:
      return {a.dim - b.dim, a.value - b.value};
    case 2:
      if (std::abs(a.value) + std::abs(b.value) > 1000) return a;
      return {a.dim * b.dim, a.value * b.value};
    case 3:
      if (b.value == 0) return a;
      return {FloorDiv(a.dim, b.dim),
              std::llround(std::floor(static_cast<double>(a.value) /
                                      static_cast<double>(b.value)))};
    case 4:
      return {Min(a.dim, b.dim), std::min(a.value, b.value)};
    default:
      return {IfNegative(a.dim, b.dim, a.dim), a.value < 0 ? b.value : a.value};
  }
}

TEST(Dim, SimplifiesWithoutChangingValuesOrLeavingItsBounds) {
  std::mt19937 random(3);
  for (int round = 0; round < 1000; ++round) {
    std::vector<Sample> samples = {
        {2, 2},
        {-3, -3},
        {Dim::Symbol("n"), static_cast<int64_t>(random() % 20)},
        {Dim::SignedSymbol("s"), static_cast<int64_t>(random() % 21) - 10}};
    SymbolValues values;
    for (const int i : {2, 3}) {
      values.Set(samples[i].dim.symbols()[0], samples[i].value);
    }
    for (int step = 0; step < 8; ++step) {
      const Sample a = samples[random() % samples.size()];
      const Sample b = samples[random() % samples.size()];
      const Sample next = Combine(random(), a, b);
      ASSERT_EQ(values.Evaluate(next.dim), next.value) << next.dim.ToString();
      ASSERT_LE(next.dim.lowest(), next.value) << next.dim.ToString();
      ASSERT_GE(next.dim.highest(), next.value) << next.dim.ToString();
      samples.push_back(next);
    }
  }
}

}  // namespace
}  // namespace inferry
