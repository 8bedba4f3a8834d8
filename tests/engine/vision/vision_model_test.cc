#include "engine/vision/vision_model.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "engine/tensor/convert.h"
#include "engine/vision/heads.h"
#include "engine/vision/nms.h"
#include "tests/engine/model/configured.h"

namespace inferry {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

VisionModel Vision(const std::string& json, const ModelSketch& sketch = {}) {
  return VisionModel(Configured(json, sketch).value());
}

std::vector<Tensor> Floats(const Shape& shape,
                           const std::vector<float>& values) {
  return {MakeTensor(DType::kF32, shape, values).value()};
}

TEST(Picture, PngSurvivesEncoding) {
  const Picture picture = {{2, 1}, 3, {1, 2, 3, 250, 128, 0}};
  EXPECT_EQ(DecodePicture(EncodePng(picture).value()).value().pixels,
            picture.pixels);
  EXPECT_THAT(EncodePng({{2, 2}, 3, {1}}), FailsWith("do not match"));
}

TEST(VisionModel, RefusalHoldsAStarterConfig) {
  const absl::Status status = Vision("{}").CanDetect();
  EXPECT_TRUE(absl::IsFailedPrecondition(status));
  EXPECT_THAT(std::string(status.message()),
              AllOf(HasSubstr("inferry.json"), HasSubstr("\"resize\""),
                    HasSubstr("\"head\"")));
  EXPECT_FALSE(Vision("{}").CanTakePictures().ok());
  EXPECT_TRUE(Vision("{}").ExampleInputs().empty());
}

TEST(VisionModel, LabelsThatDoNotFitStopClassifyAlone) {
  const VisionModel vision =
      Vision(R"({"image": {}, "label_names": ["a", "b"]})");
  EXPECT_TRUE(vision.CanTakePictures().ok());
  EXPECT_THAT(vision.CanClassify().ToString(),
              HasSubstr("2 labels for the model's 3 classes"));
}

TEST(VisionModel, InputWithNoValueIsNamed) {
  ModelSketch sketch;
  sketch.inputs.push_back({"scale", DType::kF32, {1}});
  const VisionModel vision =
      Vision(R"({"image": {}, "classifier": {}})", sketch);
  EXPECT_FALSE(vision.Fills(1));
  EXPECT_THAT(vision.CanClassify().ToString(), HasSubstr("scale f32[1]"));
}

TEST(VisionModel, TakesPicturesUpToItsOwnLimit) {
  const VisionModel vision(Configured(R"({"image": {}})").value(), 6);
  EXPECT_TRUE(
      vision.Measure(EncodePng(Picture::Black({3, 2}, 1).value()).value())
          .ok());
  EXPECT_THAT(
      vision.Measure(EncodePng(Picture::Black({7, 1}, 1).value()).value()),
      FailsWith("7x1 pixels; the limit is 6 pixels"));
}

TEST(VisionModel, CorruptPictureFailsOnlyItsRow) {
  const VisionModel vision = Vision(R"({"image": {}})");
  const std::string good = EncodePng({{1, 1}, 1, {200}}).value();
  std::string bad = good;
  bad[bad.find("IDAT") + 4] ^= 1;
  const Geometry geometry = vision.Measure(bad).value();
  std::vector<Tensor> inputs = vision.AllocateInputs(geometry.input, 2).value();
  EXPECT_TRUE(vision.FillRow(good, geometry, 0, inputs).ok());
  EXPECT_TRUE(
      absl::IsInvalidArgument(vision.FillRow(bad, geometry, 1, inputs)));
  EXPECT_THAT(ToVector<float>(inputs[0].Rows(0, 1)), Each(200));
  EXPECT_THAT(ToVector<float>(inputs[0].Rows(1, 1)), Each(0));
}

TEST(VisionModel, ReadyTensorGetsItsAuxiliaryInputs) {
  const VisionModel vision =
      Vision(R"({"image": {}})",
             {.inputs = {{"x", DType::kF32, {-1, 3, -1, -1}},
                         {"pixel_mask", DType::kI64, {-1, 64, 64}},
                         {"orig_target_sizes", DType::kI64, {-1, 2}}}});
  const ReadyInputs ready =
      vision.WrapTensor(Tensor::Zeros(DType::kF32, {2, 3, 4, 6}).value())
          .value();
  EXPECT_EQ(ready.rows, 2);
  EXPECT_THAT(ToVector<int64_t>(ready.inputs[1]),
              AllOf(Each(1), testing::SizeIs(2 * 64 * 64)));
  EXPECT_THAT(ToVector<int64_t>(ready.inputs[2]), ElementsAre(6, 4, 6, 4));
  EXPECT_EQ(vision.WrapTensor(Tensor::Zeros(DType::kF32, {3, 4, 6}).value())
                .value()
                .rows,
            1);
  EXPECT_THAT(
      vision.WrapTensor(Tensor::Zeros(DType::kU8, {1, 3, 4, 6}).value()),
      FailsWith("not u8[1, 3, 4, 6]"));
}

TEST(VisionModel, ClassifiesOneRow) {
  const auto logits =
      Floats({2, 3}, {9, 0, 0, 0, std::log(5.F), std::log(2.F)});
  const auto best = Vision(R"({"image": {}, "label_names": ["a", "b", "c"]})")
                        .Classify(logits, 1, 2)
                        .value();
  ASSERT_EQ(best.size(), 2);
  EXPECT_EQ(best[0].class_name, "b");
  EXPECT_FLOAT_EQ(best[0].probability, 5.F / 8);
  EXPECT_EQ(best[1].class_id, 2);
  const VisionModel tagger =
      Vision(R"({"classifier": {"activation": "sigmoid"}})");
  EXPECT_FLOAT_EQ(tagger.Classify(logits, 1, 0).value()[1].probability,
                  2.F / 3);
  EXPECT_THAT(tagger.Classify(Floats({1, 3}, {0, NAN, 0}), 0, 1),
              FailsWith("NaN"));
}

TEST(VisionModel, DetectFollowsTheRequestAndChecksTheOutputs) {
  const VisionModel vision = Vision(
      R"({"label_names": ["a"], "detector": {"head": "yolo_end_to_end"}})",
      {.outputs = {{"out", DType::kF32, {1, -1, -1}}}});
  const auto detect = [&](const std::vector<Tensor>& outputs,
                          DetectOptions options = {}) {
    return vision.Detect(outputs, 0, {{8, 8}, {8, 8}, {8, 8}}, options);
  };
  const auto rows = Floats(
      {1, 3, 6}, {0, 0, 1, 1, 0.1, 0, 0, 0, 2, 2, 0.9, 0, 0, 0, 3, 3, NAN, 0});
  EXPECT_EQ(detect(rows).value().size(), 1);
  EXPECT_EQ(detect(rows, {.min_score = 0}).value().size(), 2);
  EXPECT_EQ(detect(rows, {.top_k = 1, .min_score = 0}).value().back().box.x_max,
            2);
  EXPECT_TRUE(detect(Floats({1, 0, 6}, {})).value().empty());
  EXPECT_THAT(detect(Floats({1, 1, 6}, {0, 0, 1, 1, 1, 1})),
              FailsWith("only 1 labels"));
  EXPECT_THAT(detect(Floats({1, 1, 6}, {0, 0, 1, 1, 1, 0.5})),
              FailsWith("which is no id"));
  EXPECT_TRUE(
      absl::IsFailedPrecondition(detect(Floats({1, 1, 2}, {0, 0})).status()));
}

TEST(VisionModel, ProofAtLoadRefusesDetectButOnePictureIsNoProof) {
  const auto checked = [](const std::vector<float>& scores) {
    VisionModel vision =
        Vision(R"({"image": {}, "detector": {"head": "yolo_end_to_end"}})",
               {.outputs = {{"out", DType::kF32, {1, 1, 6}}}});
    size_t runs = 0;
    const absl::Status status =
        vision.CheckAgainst([&](auto) -> absl::StatusOr<std::vector<Tensor>> {
          if (runs == scores.size()) return absl::DeadlineExceededError("");
          return Floats({1, 1, 6}, {1, 1, 5, 5, scores[runs++], 0});
        });
    EXPECT_EQ(vision.CanDetect(), status);
    EXPECT_TRUE(vision.CanTakePictures().ok());
    return status;
  };
  EXPECT_THAT(checked({2, 3}).ToString(),
              HasSubstr("detector.head yolo_end_to_end"));
  EXPECT_TRUE(checked({2, 0.5}).ok());
  EXPECT_TRUE(checked({INFINITY, 3}).ok());
  EXPECT_TRUE(checked({2}).ok());
  EXPECT_TRUE(checked({}).ok());
}

TEST(VisionModel, OneAnswerShowsASecondSoftmaxAmongManyClasses) {
  const VisionModel vision = Vision(R"({"classifier": {}})",
                                    {.outputs = {{"p", DType::kF32, {1, -1}}}});
  EXPECT_THAT(vision.Classify(Floats({1, 8}, std::vector(8, 0.125F)), 0, 1),
              FailsWith("classifier.activation"));
  EXPECT_TRUE(vision.Classify(Floats({1, 2}, {0.25, 0.75}), 0, 1).ok());
}

TEST(Heads, TheTableAndTheConfigSchemaHaveTheSameNames) {
  std::vector<std::string> names;
  for (const DetectorHead& head : DetectorHeads())
    names.push_back(absl::AsciiStrToUpper(head.name));
  const auto& choices = *config::Detector::Head_descriptor();
  ASSERT_EQ(names.size(), choices.value_count());
  for (int i = 0; i < choices.value_count(); ++i)
    EXPECT_EQ(names[i], choices.value(i)->name());
}

TEST(Heads, CandidatesKeepTheirRowsThroughSuppression) {
  const auto rows_of = [](const char* head, const Shape& shape,
                          const std::vector<float>& values) {
    const DetectorSpec spec =
        Configured(absl::StrCat(R"({"detector": {"head": ")", head, "\"}}"),
                   {.outputs = {{"out", DType::kF32, shape}}})
            .value()
            .detector.value();
    const std::vector<Candidate> found =
        ReadCandidates(spec, Floats(shape, values), {}, 0, 0,
                       {{8, 8}, {8, 8}, {8, 8}})
            .value();
    const std::vector<Candidate> kept = SelectBest(found, 0, 0.5).value();
    std::vector<int> rows(kept.size());
    std::ranges::transform(kept, rows.begin(), &Candidate::row);
    return rows;
  };
  // The first box is too faint, and the last covers the second.
  EXPECT_THAT(rows_of("yolo_end_to_end", {1, 4, 6},
                      {0, 0, 1, 1, 0.1, 0, 0, 0, 2, 2, 0.6, 0,  //
                       4, 4, 6, 6, 0.7, 0, 0, 0, 2, 2, 0.9, 0}),
              ElementsAre(3, 2));
  EXPECT_THAT(rows_of("yolov8", {1, 5, 4}, {1,   1,   5,   1,  1, 1, 5, 1,
                                            2,   2,   2,   2,  2, 2, 2, 2,  //
                                            0.1, 0.6, 0.7, 0.9}),
              ElementsAre(3, 2));
}

TEST(Nms, HugeCandidateSetKeepsItsBest) {
  std::vector<Candidate> apart;
  for (int i = 0; i < 200000; ++i) {
    const auto x = static_cast<float>(i);
    apart.push_back({{x, 0, x + 1, 1}, x});
  }
  const std::vector<Candidate> kept = SelectBest(apart, 0, 0.5).value();
  EXPECT_EQ(kept.size(), kMaxNmsResults);
  EXPECT_EQ(kept[0].score, 199999);
}

}  // namespace
}  // namespace inferry
