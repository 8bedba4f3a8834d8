// tests/vision compares the best instruction set with Pillow and OpenCV. This
// holds the others to the same pixels.

#include <cstdint>
#include <random>
#include <vector>

#include "engine/tensor/convert.h"
#include "engine/vision/preprocess.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"

namespace inferry {
namespace {

std::vector<float> Prepared(const Picture& picture, const ImageSpec& spec) {
  const Geometry geometry = PlacePicture(spec, picture.size).value();
  Tensor pixels =
      Tensor::Zeros(DType::kF32, {geometry.input.area(), spec.channel_count()})
          .value();
  EXPECT_TRUE(
      WritePicture(ScaledPicture::Whole(picture), spec, geometry, pixels).ok());
  return ToVector<float>(pixels);
}

TEST(Resize, EveryInstructionSetGivesTheSamePixels) {
  std::mt19937 random(1);
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  for (int round = 0; round < 100; ++round) {
    Picture picture = Picture::Black({1 + below(70), 1 + below(70)}, 3).value();
    for (uint8_t& value : picture.pixels) value = below(256);
    const ImageSpec spec = {
        .layout = below(2) == 0 ? Layout::kCHW : Layout::kHWC,
        .channels = static_cast<Channels>(below(3)),
        .resize = below(2) == 0 ? ResizeMode::kStretch : ResizeMode::kLetterbox,
        .filter = static_cast<Filter>(below(5)),
        .width = 1 + below(50),
        .height = 1 + below(50),
        .pad = 114,
        .mean = {1, 2, 3},
        .std = {5, 6, 7}};
    const std::vector<float> best = Prepared(picture, spec);
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_EQ(Prepared(picture, spec), best)
          << hwy::TargetName(target) << " in round " << round;
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

}  // namespace
}  // namespace inferry
