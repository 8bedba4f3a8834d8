// tests/vision compares the best instruction set with Pillow and OpenCV. This
// holds the others, and every orientation, to the same pixels.

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <vector>

#include "engine/tensor/convert.h"
#include "engine/vision/preprocess.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"

namespace inferry {
namespace {

absl::Status WriteUpright(const Picture& rgb, const ImageSpec& spec,
                          const Geometry& geometry, Tensor& pixels) {
  const auto rows = [&](PixelRowSink sink) {
    absl::Status status;
    for (int y = 0; y < rgb.size.height; ++y) status.Update(sink(rgb.row(y)));
    return status;
  };
  return WritePicture(rows, {rgb.size}, spec, geometry, pixels);
}

std::vector<float> Prepared(const Picture& picture, const ImageSpec& spec) {
  const Geometry geometry = PlacePicture(spec, picture.size).value();
  Tensor pixels =
      Tensor::Zeros(DType::kF32, {geometry.input.area(), spec.channel_count()})
          .value();
  EXPECT_TRUE(WriteUpright(picture, spec, geometry, pixels).ok());
  return ToVector<float>(pixels);
}

class Resize : public testing::Test {
 protected:
  int Below(int end) { return static_cast<int>(random_() % end); }

  Picture RandomPicture() {
    Picture picture = Picture::Black({1 + Below(70), 1 + Below(70)}, 3).value();
    for (uint8_t& value : picture.pixels) value = Below(256);
    return picture;
  }

  ImageSpec RandomSpec() {
    return {
        .layout = Below(2) == 0 ? Layout::kCHW : Layout::kHWC,
        .channels = static_cast<Channels>(Below(3)),
        .resize = Below(2) == 0 ? ResizeMode::kStretch : ResizeMode::kLetterbox,
        .filter = static_cast<Filter>(Below(5)),
        .width = 1 + Below(50),
        .height = 1 + Below(50),
        .pad = 114,
        .mean = {1, 2, 3},
        .std = {5, 6, 7}};
  }

 private:
  std::mt19937 random_{1};
};

// By EXIF's table: the sides on which the stored first row and column belong.
Picture Upright(const Picture& stored, int orientation) {
  const auto [w, h] = stored.size;
  Picture upright =
      Picture::Black(orientation < 5 ? Size{w, h} : Size{h, w}, 3).value();
  for (int y = 0; y < h; ++y) {
    for (int x = 0; x < w; ++x) {
      const int right = w - 1 - x;
      const int bottom = h - 1 - y;
      const std::array to_x = {x, right, right, x, y, bottom, bottom, y};
      const std::array to_y = {y, y, bottom, bottom, x, x, right, right};
      std::copy_n(stored.row(y) + int64_t{3} * x, 3,
                  upright.row(to_y[orientation - 1]) +
                      int64_t{3} * to_x[orientation - 1]);
    }
  }
  return upright;
}

TEST_F(Resize, ATurnedPictureGivesThePixelsOfTheUprightOne) {
  for (int round = 0; round < 400; ++round) {
    const int orientation = 1 + round % 8;
    const Picture stored = RandomPicture();
    const Picture upright = Upright(stored, orientation);
    const ImageSpec spec = RandomSpec();
    Geometry geometry = PlacePicture(spec, upright.size).value();
    geometry.left -= Below(geometry.resized.width);  // A crop.
    geometry.top -= Below(geometry.resized.height);
    const Shape shape = {geometry.input.area(), spec.channel_count()};
    Tensor expected = Tensor::Zeros(DType::kF32, shape).value();
    Tensor actual = Tensor::Zeros(DType::kF32, shape).value();
    const auto rows = [&](PixelRowSink sink) {
      absl::Status status;
      for (int y = 0; y < stored.size.height; ++y)
        status.Update(sink(stored.row(y)));
      return status;
    };
    ASSERT_TRUE(WriteUpright(upright, spec, geometry, expected).ok());
    ASSERT_TRUE(
        WritePicture(rows, {stored.size, orientation}, spec, geometry, actual)
            .ok());
    EXPECT_EQ(ToVector<float>(actual), ToVector<float>(expected))
        << "round " << round;
  }
}

TEST_F(Resize, EveryInstructionSetGivesTheSamePixels) {
  for (int round = 0; round < 100; ++round) {
    const Picture picture = RandomPicture();
    const ImageSpec spec = RandomSpec();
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
