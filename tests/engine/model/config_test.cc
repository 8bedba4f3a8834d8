#include "engine/model/labels.h"
#include "tests/engine/model/configured.h"

namespace inferry {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Cases = std::vector<std::pair<std::string, std::string>>;

std::string Describe(const Model& model, const std::string& key) {
  for (const Setting& setting : model.settings) {
    if (setting.key == key) return setting.value + " from " + setting.source;
  }
  return "unset";
}

TEST(Labels, FileAsUsersSaveIt) {
  EXPECT_THAT(ParseLabels("\xEF\xBB\xBF"
                          "cat \r\n\r\ncaf\xC3\xA9 au lait\r\n\r\n \n")
                  .value(),
              ElementsAre("cat", "", "caf\xC3\xA9 au lait"));
}

TEST(Labels, MalformedUtf8IsRefused) {
  // Latin-1, cut short, overlong, a surrogate, and past the last code point.
  for (const char* bytes :
       {"\xE9t", "\xE7\x8C", "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    EXPECT_THAT(ParseLabels(absl::StrCat("\xF4\x8F\xBF\xBF\ncaf", bytes)),
                FailsWith("line 2 is not UTF-8"));
  }
}

TEST(Labels, AnyScriptWithAnyLineEnd) {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    EXPECT_THAT(
        ParseLabels(absl::StrCat("猫", end, "قطة", end, "voilà")).value(),
        ElementsAre("猫", "قطة", "voilà"));
  }
}

TEST(Labels, OtherEncodingsAndEmptyFilesAreRefused) {
  EXPECT_THAT(ParseLabels("cat\ncaf\xE9\n"), FailsWith("line 2 is not UTF-8"));
  EXPECT_THAT(ParseLabels({"cat\0", 4}), FailsWith("line 1 is not UTF-8"));
  // Half of a surrogate pair, and a zero in the middle.
  EXPECT_THAT(ParseLabels({"\xFF\xFE\x3D\xD8z\0", 6}), FailsWith("not text"));
  EXPECT_THAT(ParseLabels({"\xFF\xFEz\0\0\0z\0", 8}), FailsWith("not text"));
  EXPECT_THAT(ParseLabels("\n\n"), FailsWith("no labels"));
}

TEST(Config, FileAsUsersSaveIt) {
  const Model model =
      Configured(
          "\xEF\xBB\xBF{\r\n"
          R"("image": {"resize": "LetterBox", "channels": "bgr", "std": 255, "pad": 114.0}})"
          "\r\n\r\n")
          .value();
  EXPECT_EQ(model.image->resize, ResizeMode::kLetterbox);
  EXPECT_EQ(model.image->channels, Channels::kBGR);
  EXPECT_EQ(model.image->pad, 114);
  EXPECT_THAT(model.image->std, ElementsAre(255, 255, 255));
}

TEST(Config, ErrorsNameTheKey) {
  for (const auto& [json, message] : Cases{
           {R"({"image": {"resise": 1}})", R"(unknown key "image.resise")"},
           {R"({"image": {"pad": 1, "pad": 2}})", R"("pad" appears twice)"},
           {R"({"image": {"resize": 99}})", "image.resize is 99; expected one"},
           {R"({"image": {"resize": "fit"}})", "none, stretch, letterbox"},
           {R"({"image": {"pad": 1.5}})", "image.pad must be a whole number"},
           {R"({"image": {"pad": 1e12}})", "pad"},
           {R"({"image": {"mean": [1, "x"]}})",
            "image.mean[1] must be a number"},
           {R"({"image": {"jpeg_downscale": 0}})", "image.jpeg_downscale must"},
           {R"({"image": []})", "image must be an object"},
           {R"({"labels": ["a"]})", "label_names"},
           {"{\n\"labels\": \"a\",\n}", "line 3"},
           {"[]", "expected a JSON object"},
           {std::string(1000, '['), "nested more than 32 deep"},
           {R"({"image": {"pad": 256}})",
            "image.pad is 256; expected 0 to 255"},
           {R"({"image": {"std": [1, 0, 1]}})", "image.std must be above 0"},
           {R"({"image": {"mean": [1, 2]}})", "image.mean has 2 values"},
           {R"({"image": {"width": 9}})",
            "image.width is 9, but the input's is 8"},
           {R"({"image": {"input": "x"}})", "has image f32[1, 3, 8, 8]"},
           {R"({"image": {"layout": "NHWC"}})", "image.layout is NHWC"},
           {R"({"image": {"channels": "grey"}})", "has 3 channels"},
           {R"({"image": {"resize": "short_side"}})",
            "dynamic width and height"},
           {R"({"image": {"resize": "none", "width": 9}})", "image.width is 9"},
           {R"({"image": {"resize": "stretch", "short_side": 9}})",
            "image.short_side has no effect, because image.resize is stretch"},
           {R"({"image": {"short_side": 9, "stretch_width": 9}})",
            "image.stretch_width has no effect, because image.short_side is 9"},
           {R"({"detector": {}})", "detector.head is missing"},
           {R"({"detector": {"head": "ssd"}})", "reads [batch, boxes, 6 or 7]"},
           {R"({"detector": {"head": "detr"}})",
            "must name one of the outputs"},
           {R"({"detector": {"head": "ssd", "min_score": 30}})",
            "expected 0 to 1"},
           {R"({"constants": {"x": 1}})", R"(constants names "x")"},
           {R"({"constants": {"image": [1, 2]}})", "has 2 values"},
           {R"({"label_names": ["a"], "classifier": {}})",
            "1 labels for the model's 3"},
       }) {
    EXPECT_THAT(Configured(json), FailsWith(message)) << json;
  }
}

TEST(Configure, NothingIsGuessedFromShapes) {
  const Model model = Configured("{}").value();
  EXPECT_FALSE(model.image || model.classifier || model.detector);
  EXPECT_FALSE(Configured(R"({"image": {}})").value().classifier);
  EXPECT_THAT(Configured(R"({"image": {}})",
                         {.inputs = {{"x", DType::kF32, {1, 3, 8, 3}}}}),
              FailsWith("image.layout must say"));
}

TEST(Configure, BytesCannotBeNormalized) {
  EXPECT_THAT(Configured(R"({"image": {"std": 255}})",
                         {.inputs = {{"x", DType::kU8, {1, 8, 8, 3}}}}),
              FailsWith("floating-point"));
}

TEST(Configure, ConfigOverridesOwnFilesKeyByKey) {
  const ConfigLayer own = {
      "metadata",
      ParseConfig(R"({"image": {"resize": "letterbox", "mean": [1, 2, 3]}})")
          .value()};
  const Model model =
      Configured(R"({"image": {"mean": [4, 5, 6]}})", {.own_files = {own}})
          .value();
  EXPECT_EQ(Describe(model, "image.mean"), "[4, 5, 6] from inferry.json");
  EXPECT_EQ(Describe(model, "image.resize"), "letterbox from metadata");
  EXPECT_EQ(Describe(model, "image.width"), "8 from graph");
  EXPECT_EQ(Describe(model, "image.filter"), "bilinear from default");
  EXPECT_EQ(Describe(model, "image.jpeg_downscale"), "false from default");
}

TEST(Configure, OnlyTheUsersKeysMustHaveAnEffect) {
  const ModelSketch open = {
      .inputs = {{"x", DType::kF32, {1, 3, kOpenSize, kOpenSize}}},
      .outputs = {{"out", DType::kF32, {1, 4, 7}}},
      .own_files = {
          {"metadata",
           ParseConfig(
               R"({"image": {"resize": "short_side", "short_side": 9}})")
               .value()}}};
  EXPECT_THAT(Configured(R"({"image": {"width": 8, "height": 8}})", open),
              FailsWith("image.resize is short_side (from metadata)"));
  EXPECT_THAT(
      Configured(R"({"detector": {"head": "yolov5", "strides": 8}})", open),
      FailsWith("detector.strides has no effect"));
  const Model model =
      Configured(R"({"image": {"resize": "stretch", "width": 8, "height": 8}})",
                 open)
          .value();
  EXPECT_EQ(Describe(model, "image.short_side"), "unset");
}

TEST(Configure, OwnFilesThatDoNotFitLeaveTheModelLoadable) {
  const ConfigLayer own = {"metadata",
                           ParseConfig(R"({"image": {"width": 9}})").value()};
  const Model model = Configured("{}", {.own_files = {own}}).value();
  EXPECT_FALSE(model.image);
  EXPECT_THAT(model.unusable_settings, HasSubstr("image.width is 9"));
}

TEST(Configure, SoftmaxOnlyWhereTheGraphLacksIt) {
  const auto activation = [](const char* json, FinalActivation last) {
    return Configured(json, {.activation = last})
        .value()
        .classifier->activation;
  };
  const char* plain = R"({"classifier": {}})";
  const char* sigmoid = R"({"classifier": {"activation": "sigmoid"}})";
  EXPECT_EQ(activation(plain, FinalActivation::kNone), Activation::kSoftmax);
  EXPECT_EQ(activation(plain, FinalActivation::kLogSoftmax),
            Activation::kSoftmax);
  EXPECT_EQ(activation(plain, FinalActivation::kSoftmax), Activation::kNone);
  EXPECT_EQ(activation(plain, FinalActivation::kSigmoid), Activation::kNone);
  EXPECT_EQ(activation(sigmoid, FinalActivation::kNone), Activation::kSigmoid);
  EXPECT_EQ(activation(sigmoid, FinalActivation::kSigmoid), Activation::kNone);
}

TEST(Configure, OutputsWithNumericNamesAreFoundByType) {
  const DetectorSpec spec =
      Configured(R"({"detector": {"head": "boxes_scores_labels",
                                  "box_units": "input_pixels"}})",
                 {.outputs = {{"31", DType::kF32, {kOpenSize}},
                              {"32", DType::kI64, {kOpenSize}},
                              {"33", DType::kF32, {kOpenSize, kOpenSize}}}})
          .value()
          .detector.value();
  EXPECT_EQ(spec.scores_output, 0);
  EXPECT_EQ(spec.labels_output, 1);
  EXPECT_EQ(spec.boxes_output, 2);
}

TEST(Configure, CheckpointKeysAreRefusedForOtherModels) {
  EXPECT_THAT(Configured(R"({"inputs": [{"name": "image"}]})"),
              FailsWith("only for MXNet"));
}

TEST(Configure, DetectorLabelsMustFit) {
  EXPECT_THAT(
      Configured(
          R"({"label_names": ["a", "b"], "detector": {"head": "yolov8"}})",
          {.outputs = {{"out", DType::kF32, {1, 84, 8400}}}}),
      FailsWith("2 labels for the model's 80 classes"));
}

}  // namespace
}  // namespace inferry
