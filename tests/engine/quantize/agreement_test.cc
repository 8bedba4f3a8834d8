#include "engine/quantize/agreement.h"

#include "engine/tensor/convert.h"
#include "tests/engine/model/configured.h"

namespace inferry::quantize {
namespace {

std::vector<Tensor> OneBox(float score) {
  const std::vector<float> row = {1, 1, 5, 5, score, 0};
  return {MakeTensor(DType::kF32, {1, 1, 6}, row).value()};
}

TEST(Agreement, OneImpossibleAnswerAmongManyMissesAnyTolerance) {
  const VisionModel vision(
      Configured(R"({"image": {}, "detector": {"head": "yolo_end_to_end"}})",
                 {.outputs = {{"out", DType::kF32, {1, 1, 6}}}})
          .value());
  const Sample sample = {
      vision.WrapTensor(Tensor::Zeros(DType::kF32, {1, 3, 8, 8}).value())
          .value()};
  const TextModel text(Model{});
  Agreement agreement(vision, text);
  for (int i = 0; i < 100; ++i)
    ASSERT_TRUE(agreement.Add(sample, OneBox(0.9), OneBox(0.9)).ok());
  EXPECT_EQ(agreement.error(), 0);
  ASSERT_TRUE(agreement.Add(sample, OneBox(1.2), OneBox(0.9)).ok());
  EXPECT_EQ(agreement.error(), 1);
  EXPECT_EQ(agreement.answers().agreeing, 100);
  EXPECT_EQ(agreement.answers().all, 101);
  // In the original, it is the fault of the settings.
  EXPECT_FALSE(agreement.Add(sample, OneBox(0.9), OneBox(1.2)).ok());
}

}  // namespace
}  // namespace inferry::quantize
