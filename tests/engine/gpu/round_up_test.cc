#include "engine/text/round_up.h"

#include <gmock/gmock.h>

#include <numeric>

#include "engine/tensor/convert.h"
#include "tests/engine/support/graphs.h"

namespace inferry::test {
namespace {

// Attention costs the square of a length, so one long filler would be dear.
TEST(RoundUp, FillersAreNeverEmptyNorMuchLongerThanATextAndAddLittle) {
  const TextSpec spec = {
      .inputs = {TokenFeature::kIds, TokenFeature::kLengths}};
  for (int64_t texts = 1; texts <= 130; ++texts) {
    for (const int64_t length : {1, 7, 33, 128, 512}) {
      SCOPED_TRACE(absl::StrCat(texts, " texts of ", length));
      const int64_t tokens = texts * length;
      const Tensors inputs = {
          Must(MakeTensor(DType::kI64, {tokens}, std::vector<int64_t>(tokens))),
          Must(MakeTensor(DType::kI64, {texts}, std::vector(texts, length)))};
      const Tensors rounded = Must(RoundUpPackedTexts(spec, inputs));
      const std::vector<int64_t> lengths = ToVector<int64_t>(rounded[1]);
      EXPECT_EQ(std::reduce(lengths.begin(), lengths.end()), rounded[0].size());
      EXPECT_LE(rounded[0].size(), tokens + tokens / 4 + 3 * texts + 24);
      for (int64_t i = 0; i < std::ssize(lengths); ++i) {
        EXPECT_GE(lengths[i], i < texts ? length : 1);
        EXPECT_LE(lengths[i], i < texts ? length : length + 16);
      }
    }
  }
}

}  // namespace
}  // namespace inferry::test
