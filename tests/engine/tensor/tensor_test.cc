#include "engine/tensor/tensor.h"

#include <cmath>
#include <limits>

#include "engine/tensor/convert.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace inferry {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <typename Bits>
std::vector<Bits> Stored(DType dtype, const std::vector<double>& values) {
  const Tensor tensor = *MakeTensor(dtype, {std::ssize(values)}, values);
  return {tensor.values<Bits>().begin(), tensor.values<Bits>().end()};
}

// The bits are those of IEEE 754.
TEST(Convert, RoundsHalvesToEven) {
  const double step = std::ldexp(1, -10);
  EXPECT_THAT(
      Stored<uint16_t>(DType::kF16, {1, 1 + step / 2, 1 + 1.5 * step, -65504,
                                     65520, std::ldexp(1, -24)}),
      ElementsAre(0x3c00, 0x3c00, 0x3c02, 0xfbff, 0x7c00, 0x0001));
  EXPECT_THAT(Stored<uint16_t>(DType::kBF16, {1, 1 + 4 * step, 1 + 12 * step}),
              ElementsAre(0x3f80, 0x3f80, 0x3f82));
}

TEST(Convert, BringsEveryHalfBackThroughFloat) {
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    Tensor halves = *Tensor::Uninitialized(dtype, {1 << 16});
    for (int i = 0; i < 1 << 16; ++i) halves.mutable_values<uint16_t>()[i] = i;
    const Tensor wide = *ConvertTo(DType::kF32, halves);
    const Tensor back = *ConvertTo(dtype, wide);
    for (int i = 0; i < 1 << 16; ++i) {
      if (std::isnan(wide.values<float>()[i])) continue;
      ASSERT_EQ(back.values<uint16_t>()[i], i);
    }
  }
}

TEST(Convert, SaturatesFromFloatToInteger) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  EXPECT_THAT(Stored<int8_t>(DType::kI8, {-1.9, 300, -1e30, nan}),
              ElementsAre(-1, 127, -128, 0));
}

TEST(Tensor, RefusesBadShapesAndLengths) {
  EXPECT_FALSE(Tensor::Zeros(DType::kF32, {-1, -1}).ok());
  EXPECT_FALSE(Tensor::Zeros(DType::kU8, {1LL << 32, 1LL << 32}).ok());
  EXPECT_FALSE(Tensor::Zeros(DType::kU8, Shape(kMaxRank + 1, 1)).ok());
  EXPECT_THAT(Tensor::FromBytes(DType::kF32, {2}, "abc").status().ToString(),
              HasSubstr("f32[2] takes 8 bytes, but the data has 3"));
}

TEST(Tensor, JoinsAndSplitsRows) {
  const Tensor rows = *MakeTensor<float>(DType::kF32, {2, 2}, {1, 2, 3, 4});
  EXPECT_THAT(ToVector<float>(*JoinRows(std::vector{rows.Rows(1, 1), rows})),
              ElementsAre(3, 4, 1, 2, 3, 4));
  EXPECT_FALSE(JoinRows(std::vector{rows, rows.Reshaped({1, 4})}).ok());
}

}  // namespace
}  // namespace inferry
