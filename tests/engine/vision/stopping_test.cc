// Large pictures and long suppression end at a checkpoint.

// clang-format off
#include <cstdio>  // jpeglib.h needs FILE.
#include <jpeglib.h>
// clang-format on
#include <webp/encode.h>

#include <algorithm>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "engine/base/checkpoint.h"
#include "engine/base/pacer.h"
#include "engine/vision/codec.h"
#include "engine/vision/nms.h"
#include "engine/vision/vision_model.h"
#include "tests/engine/model/configured.h"

namespace inferry {
namespace {

constexpr Size kSize = {1024, 640};
constexpr int kIntervals = 5;
static_assert(kIntervals * Pacer::kInterval ==
              int64_t{kSize.width} * kSize.height);

absl::Status Stopped() { return absl::CancelledError("the client left"); }

// While it lives, it lets so many of this thread's checkpoints pass.
class StopAfter : public RunControl {
 public:
  explicit StopAfter(int passes) : passes_(passes) {}
  absl::Status Checkpoint() override {
    return calls_++ < passes_ ? absl::OkStatus() : Stopped();
  }
  int calls() const { return calls_; }

 private:
  const int passes_;
  int calls_ = 0;
  const RunScope scope_{this};
};

// No value is near 0, so a row that is black has not been decoded.
Picture Noise() {
  Picture picture = Picture::Black(kSize, 3).value();
  std::minstd_rand random(1);
  for (uint8_t& value : picture.pixels) value = 128 + random() % 16;
  return picture;
}

std::string Jpeg(Picture picture, bool is_progressive) {
  jpeg_compress_struct info = {};
  jpeg_error_mgr errors = {};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  uint8_t* bytes = nullptr;
  size_t size = 0;
  jpeg_mem_dest(&info, &bytes, &size);
  info.image_width = picture.size.width;
  info.image_height = picture.size.height;
  info.input_components = 3;
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  if (is_progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  for (int y = 0; y < picture.size.height; ++y) {
    uint8_t* row = picture.row(y);
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(bytes, bytes + size);
  std::free(bytes);
  return file;
}

std::string Webp(const Picture& picture, bool is_lossless) {
  const auto [width, height] = picture.size;
  const uint8_t* rgb = picture.pixels.data();
  uint8_t* bytes = nullptr;
  const size_t size =
      is_lossless ? WebPEncodeLosslessRGB(rgb, width, height, 3 * width, &bytes)
                  : WebPEncodeRGB(rgb, width, height, 3 * width, 90, &bytes);
  std::string file(bytes, bytes + size);
  WebPFree(bytes);
  return file;
}

absl::Status DecodeWholeJpeg(absl::string_view file, Picture& rgb) {
  int y = 0;
  return DecodeJpeg(file, {rgb.size}, [&](const uint8_t* row) {
    std::copy_n(row, rgb.row_bytes(), rgb.row(y++));
    return absl::OkStatus();
  });
}

TEST(Stopping, EachDecoderEndsPartWay) {
  struct Case {
    const char* name;
    std::string file;
    decltype(&DecodePng) decode;
  };
  const Picture noise = Noise();
  for (const auto& [name, file, decode] :
       {Case{"baseline", Jpeg(noise, false), DecodeWholeJpeg},
        {"progressive", Jpeg(noise, true), DecodeWholeJpeg},
        {"png", EncodePng(noise).value(), DecodePng},
        {"lossy", Webp(noise, false), DecodeWebp},
        {"lossless", Webp(noise, true), DecodeWebp}}) {
    SCOPED_TRACE(name);
    Picture rgb = Picture::Black(kSize, 3).value();
    {
      const StopAfter control(kIntervals - 2);
      EXPECT_EQ(decode(file, rgb), Stopped());
      EXPECT_EQ(rgb.pixels.back(), 0);
    }
    EXPECT_EQ(decode(file, rgb), absl::OkStatus());
    EXPECT_GT(rgb.pixels.back(), 100);
    Picture shorter = Picture::Black({kSize.width, 8}, 3).value();
    EXPECT_TRUE(absl::IsInvalidArgument(decode(file, shorter)));
  }
}

std::string Chunk(const char* type, const std::string& body) {
  const auto size = static_cast<uint32_t>(body.size());
  return type + std::string(reinterpret_cast<const char*>(&size), 4) + body;
}

// The library parses an unfinished header afresh for every part.
TEST(Stopping, ALongWebpHeaderIsShownInPartsThatDouble) {
  const std::string picture = Webp(Noise(), false).substr(12);
  // It has alpha, and then come the width and height less 1.
  const std::string canvas("\x10\0\0\0\xFF\3\0\x7F\2\0", 10);
  const std::string alpha(100 * picture.size(), '\0');  // Not compressed.
  const std::string file = Chunk(
      "RIFF", "WEBP" + Chunk("VP8X", canvas) + Chunk("ALPH", alpha) + picture);
  Picture rgb = Picture::Black(kSize, 3).value();
  const StopAfter control(kIntervals);
  EXPECT_EQ(DecodeWebp(file, rgb), absl::OkStatus());
  EXPECT_GT(rgb.pixels.back(), 100);
  EXPECT_EQ(control.calls(), 3);  // After 1, 2 and 4 parts of 6.
}

TEST(Stopping, FillRowEndsAtAnyCheckpointWithItsError) {
  const VisionModel vision(
      Configured(R"({"image": {"channels": "GRAY"}})",
                 {.inputs = {{"image", DType::kF32, {1, 1, 40, 40}}}})
          .value());
  // XMP that turns it upside down follows the start marker.
  const std::string file =
      Jpeg(Noise(), false)
          .insert(2, std::string("\xFF\xE1\0\x31http://ns.adobe.com/xap/1.0/\0"
                                 "tiff:Orientation>3",
                                 51));
  const Geometry geometry = vision.Measure(file).value();
  std::vector<Tensor> inputs = vision.AllocateInputs(geometry.input, 1).value();
  int passes = 0;
  for (;; ++passes) {
    const StopAfter control(passes);
    const absl::Status status = vision.FillRow(file, geometry, 0, inputs);
    if (control.calls() <= passes) {
      EXPECT_EQ(status, absl::OkStatus());
      break;
    }
    EXPECT_EQ(status, Stopped());
    EXPECT_EQ(control.calls(), passes + 1);
    EXPECT_EQ(std::ranges::max(inputs[0].values<float>()), 0);
  }
  // It decodes and resizes.
  EXPECT_GT(passes, kIntervals + 1);
}

TEST(Stopping, SuppressionEnds) {
  std::vector<Candidate> apart;
  for (int i = 0; i < 2000; ++i) {
    const auto x = static_cast<float>(i);
    apart.push_back({{x, 0, x + 1, 1}, x});
  }
  const StopAfter control(3);
  EXPECT_EQ(SelectBest(apart, 0, 0.5).status(), Stopped());
}

}  // namespace
}  // namespace inferry
