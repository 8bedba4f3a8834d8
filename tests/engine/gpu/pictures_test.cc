// A picture's work on the device, before and after the network. tests/vision
// holds the CPU's pixels and boxes to Pillow, OpenCV and the models' libraries.

#include "engine/runtime/device/pictures.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <random>
#include <tuple>

#include "engine/base/status.h"
#include "engine/model/detector_head.h"
#include "engine/tensor/batch_axes.h"
#include "engine/tensor/convert.h"
#include "engine/vision/detector_heads.h"
#include "engine/vision/heads.h"
#include "engine/vision/orientation.h"
#include "engine/vision/preprocess.h"
#include "engine/vision/record_writer.h"
#include "tests/engine/gpu/harness.h"
#include "tests/engine/gpu/test_device.h"

namespace inferry::test {
namespace {

class DevicePictures : public testing::Test {
 protected:
  struct Prepared {
    Tensor floats;
    Tensor records;
  };

  int Below(int end) { return static_cast<int>(random_() % end); }

  // A random picture of this size, both ways.
  Prepared Prepare(const ImageSpec& spec, const RowFormat& format) {
    Picture picture = Must(Picture::Black(format.size(), 3));
    for (uint8_t& value : picture.pixels)
      value = Below(3) == 0 ? 255 * Below(2) : Below(256);
    const Geometry geometry = Must(
        PlacePicture(spec, UprightSize(format.stored, format.orientation)));
    const ImageAxes axes = AxesOf(spec.layout);
    Shape shape(axes.rank, 1);
    shape[axes.channel] = spec.channel_count();
    shape[axes.height] = geometry.input.height;
    shape[axes.width] = geometry.input.width;
    Prepared prepared = {Must(Tensor::Zeros(DType::kF32, shape)),
                         Must(Tensor::Zeros(kPictureRecords, shape))};
    const auto rows = [&](PixelRowSink sink) {
      absl::Status status;
      for (int y = 0; y < picture.size.height; ++y)
        status.Update(sink(picture.row(y)));
      return status;
    };
    EXPECT_TRUE(HasRoomForRecord(spec, geometry.input));
    EXPECT_TRUE(
        WritePicture(rows, format, spec, geometry, prepared.floats).ok());
    EXPECT_TRUE(
        WritePictureRecord(rows, format, spec, geometry, prepared.records)
            .ok());
    return prepared;
  }

  static ImageSpec Letterbox(int side) {
    return {.resize = ResizeMode::kLetterbox,
            .width = side,
            .height = side,
            .pad = 114,
            .mean = {10, 120, 200},
            .std = {50, 60, 70}};
  }

 private:
  std::mt19937 random_{1};
};

TEST_F(DevicePictures, HaveTheBitsOfTheCpus) {
  constexpr std::array kModes = {ResizeMode::kStretch, ResizeMode::kLetterbox,
                                 ResizeMode::kLetterboxTopLeft,
                                 ResizeMode::kCenterCrop,
                                 ResizeMode::kTextLine};
  int resized_there = 0;
  constexpr int kRounds = 600;
  for (int round = 0; round < kRounds; ++round) {
    ImageSpec spec = Letterbox(12 + Below(40));
    spec.height = 12 + Below(40);
    spec.layout = static_cast<Layout>(1 + Below(4));
    spec.channels = static_cast<Channels>(Below(3));
    spec.filter = static_cast<Filter>(Below(5));
    spec.resize = kModes[Below(kModes.size())];
    if (spec.resize == ResizeMode::kCenterCrop) spec.short_side = 52;
    if (spec.resize == ResizeMode::kTextLine) spec.max_long_side = 200;
    const RowFormat format = {
        {1 + Below(120), 1 + Below(120)}, 1 + round % 8, 1 + Below(2)};
    const auto [floats, records] = Prepare(spec, format);
    const Tensor drawn =
        Must(DrawAndFetch(*GpuContext().gpu(), DescribePictureInput(spec),
                          records, GpuContext().pool()));
    ASSERT_EQ(ToVector<float>(drawn), ToVector<float>(floats))
        << "round " << round;
    PictureRecord record;
    std::memcpy(&record, records.bytes(), sizeof(record));
    resized_there += record.inner.tap_words > 3 ? 1 : 0;
  }
  // The others were too large, or had one weight for each pixel.
  EXPECT_GT(resized_there, kRounds / 3);
  EXPECT_LT(resized_there, kRounds * 3 / 4);
}

TEST_F(DevicePictures, FeedANetworkThatStillTakesFloats) {
  const GraphPtr graph = MakeGraph({2, 3, 16, 16}, [](Builder& b, Value x) {
    return ConvChannelsFirst(b, x, 4);
  });
  const ImageSpec spec = Letterbox(16);
  const auto network = Must(Network::Create(
      graph, GpuContext(),
      {.warm_up = false, .pictures = DescribePictureInput(spec)}));
  ASSERT_TRUE(network->takes_records());
  for (int run = 0; run < 3; ++run) {
    const Prepared small = Prepare(spec, {{20, 9 + run}});
    const Prepared large = Prepare(spec, {{70, 90}, 6});
    const Tensors records = {
        Must(JoinRows(Tensors{small.records, large.records}))};
    const Tensors floats = {
        Must(JoinRows(Tensors{small.floats, large.floats}))};
    const Tensors expected = Interpret(*graph, floats);
    ExpectClose(Must(network->RunOnPictures(records)), expected, 2e-5);
    ExpectClose(Must(network->RunOnPictures(floats)), expected, 2e-5);
    EXPECT_TRUE(absl::IsInvalidArgument(network->Run(records).status()));
  }
}

TEST_F(DevicePictures, AreNotTakenWhereTheCpuReadsThePictureOrAViewOfIt) {
  for (const bool reshapes : {false, true}) {
    const GraphPtr graph = MakeGraph({1, 3, 16, 16}, [&](Builder& b, Value x) {
      const Value read = reshapes ? b.Reshape(x, {1, 3, 8, 32}) : x;
      const Value sorted = b.Emit(op::TopK{3, reshapes ? 32 : 16}, {read});
      return b.Add(ConvChannelsFirst(b, x, 3),
                   b.Reshape(sorted, {1, 3, 16, 16}));
    });
    EXPECT_FALSE(
        Must(Network::Create(graph, GpuContext(),
                             {.warm_up = false,
                              .pictures = DescribePictureInput(Letterbox(16))}))
            ->takes_records());
  }
}

// Outputs for a 640x640 input, of which every `step`th box scores well.
class SiftedBoxes : public testing::TestWithParam<const char*> {
 protected:
  static constexpr int64_t kPictures = 2;
  static constexpr int64_t kBoxes = 8400;
  static constexpr int64_t kValues = 12;

  SiftedBoxes() {
    spec.head =
        &*std::ranges::find(DetectorHeads(), GetParam(), &DetectorHead::name);
    spec.box_order = spec.head->box_order;
    spec.box_units = spec.head->box_units.value_or(BoxUnits::kNormalized);
    if (spec.head->outputs == 2) spec.scores_output = 1;
    filter = spec.head->filter(spec);
    filter.min_score = spec.min_score;
  }

  Tensors Outputs(int step, float stray = 0) const {
    std::mt19937 random(step);
    const auto share = [&] {
      return static_cast<float>(random() % 1000) / 1000;
    };
    const float side = spec.head->covers_grid ? 640 : 1;
    std::vector<float> values;
    for (int64_t box = 0; box < kPictures * kBoxes; ++box) {
      for (int i = 0; i < kValues; ++i) {
        const bool is_score = i >= 4 || spec.scores_output >= 0;
        values.push_back(is_score ? share() * (box % step == 1 ? 1 : 0.2F)
                                  : share() * (i < 2 ? side : side / 8));
      }
    }
    values[(kBoxes + 3) * kValues + 4] = stray;
    if (filter.has_box_columns) {
      std::vector<float> columns(values.size());
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        const int64_t box = i / kValues;
        columns[(box / kBoxes * kValues + i % kValues) * kBoxes +
                box % kBoxes] = values[i];
      }
      return {Floats({kPictures, kValues, kBoxes}, columns)};
    }
    const Tensor rows = Floats({kPictures, kBoxes, kValues}, values);
    if (spec.scores_output < 0) return {rows};
    values.clear();
    for (int64_t box = 0; box < kPictures * kBoxes; ++box)
      values.insert(values.end(), {share() / 2, share() / 2, 0.6F, 0.9F});
    return {Floats({kPictures, kBoxes, 4}, values), rows};
  }

  auto Passing(const Tensors& outputs) const {
    const auto pass = [](Builder& b, Values all) {
      for (Value& x : all) x = Relu(b, x);
      return all;
    };
    return Load(GraphFor(outputs, pass), *context);
  }

  // What a network that passes them on gives, and the share that it copies.
  std::pair<Tensors, double> PassThrough(const Tensors& outputs) {
    const auto network = Passing(outputs);
    Must(network->Run(outputs));
    Must(network->RunOnPictures(outputs, 0, &filter));
    rig.downloaded_bytes = 0;
    Tensors sifted = Must(network->RunOnPictures(outputs, 0, &filter));
    return {std::move(sifted),
            static_cast<double>(rig.downloaded_bytes) /
                static_cast<double>(outputs.back().byte_size())};
  }

  absl::StatusOr<std::vector<std::tuple<float, float, float, int>>> Read(
      const Tensors& outputs, int row) const {
    constexpr Size kSize = {640, 640};
    ASSIGN_OR_RETURN(
        const std::vector<Candidate> found,
        ReadCandidates(spec, outputs, {}, 0, row, {kSize, kSize, kSize}));
    std::vector<std::tuple<float, float, float, int>> answers;
    answers.reserve(found.size());
    for (const Candidate& one : found)
      answers.emplace_back(one.box.x_min, one.box.y_max, one.score,
                           one.class_id);
    return answers;
  }

  DetectorSpec spec = {
      .boxes_output = 0, .min_score = 0.25, .strides = {8, 16, 32}};
  BoxFilter filter;
  DeviceRig rig;
  std::unique_ptr<Context> context = ContextOn(MakeTestDevice(rig));
};

TEST_P(SiftedBoxes, GiveTheSameAnswersFromASmallCopy) {
  for (const int step : {50, 2}) {
    const Tensors outputs = Outputs(step);
    const auto [sifted, copied] = PassThrough(outputs);
    EXPECT_EQ(copied < (outputs.size() == 1 ? 0.1 : 0.45), step == 50)
        << copied;
    for (int row = 0; row < kPictures; ++row) {
      EXPECT_GT(Must(Read(outputs, row)).size(), 50);
      EXPECT_EQ(Must(Read(sifted, row)), Must(Read(outputs, row)));
    }
  }
}

TEST_P(SiftedBoxes, StillShowAScoreThatIsNoProbability) {
  const Tensors sifted = PassThrough(Outputs(50, /*stray=*/7)).first;
  EXPECT_TRUE(Read(sifted, 0).ok());
  EXPECT_THAT(std::string(Read(sifted, 1).status().message()),
              testing::HasSubstr("the score 7"));
}

TEST_P(SiftedBoxes, AreAllCopiedOnceAKernelHasLostOne) {
  const Tensors outputs = Outputs(50);
  const auto network = Passing(outputs);
  Must(network->Run(outputs));
  // This leaves marks on the device that keep no box for its score.
  BoxFilter strict = filter;
  strict.min_score = 2;
  Must(network->RunOnPictures(outputs, 0, &strict));
  rig.lost_kernel = "|= !(";
  for (int run = 0; run < 2; ++run) {
    const Tensors copied = Must(network->RunOnPictures(outputs, 0, &filter));
    EXPECT_EQ(Must(Read(copied, 0)), Must(Read(outputs, 0)));
    EXPECT_EQ(context->ReportDevice().failed_sieves, 1);
  }
}

INSTANTIATE_TEST_SUITE_P(Heads, SiftedBoxes,
                         testing::Values("yolov5", "yolov8", "yolox",
                                         "scores_boxes"));

}  // namespace
}  // namespace inferry::test
