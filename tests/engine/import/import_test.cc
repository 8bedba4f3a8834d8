#include <filesystem>

#include "engine/import/hub/hub_settings.h"
#include "engine/import/load_model.h"
#include "engine/import/model_source.h"
#include "engine/import/python_literal.h"
#include "engine/import/ultralytics.h"
#include "tests/engine/import/folder.h"
#include "tests/engine/model/configured.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

Model Ultralytics(std::map<std::string, std::string> metadata,
                  const Shape& output) {
  metadata.insert({{"stride", "32"},
                   {"names", "{0: 'a', 1: 'b', 2: 'c'}"},
                   {"imgsz", "[64, 96]"}});
  ModelSketch sketch = {.inputs = {{"images", DType::kF32, {-1, 3, -1, -1}}},
                        .outputs = {{"output0", DType::kF32, output}}};
  sketch.own_files = {
      ReadUltralyticsSettings(metadata, sketch.inputs, sketch.outputs)};
  return Configured("{}", sketch).value();
}

TEST(PythonNames, QuotesAndEscapes) {
  EXPECT_THAT(
      ParsePythonNames(R"({1: "it's, a: b", 0: 'a\xa0\'\\x', "2": 7})").value(),
      ElementsAre("a\xC2\xA0'\\x", "it's, a: b", "7"));
  EXPECT_THAT(ParsePythonNames("['a', 'b']").value(), ElementsAre("a", "b"));
  EXPECT_THAT(ParsePythonNames("{0: 'a', 2: 'b'}"),
              FailsWith("class 1 has no name"));
  EXPECT_THAT(ParsePythonNames("{0: 'a\\"), FailsWith("no closing quote"));
  EXPECT_THAT(ParsePythonNames("['a'"), FailsWith("expected a quoted name"));
}

TEST(PythonDict, KeepsNestedValuesAsWritten) {
  using testing::Pair;
  EXPECT_THAT(
      ParsePythonDict(R"({'a': "x, }", 'b': {0: '}', 1: [2, (3,)]},
                                  'c': True})")
          .value(),
      ElementsAre(Pair("a", "x, }"), Pair("b", "{0: '}', 1: [2, (3,)]}"),
                  Pair("c", "True")));
  const std::string whole = "{'a': [1, {'b': 'c\\''}], 'd': 2}";
  EXPECT_TRUE(ParsePythonDict(whole).ok());
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_FALSE(ParsePythonDict(whole.substr(0, size)).ok()) << size;
  EXPECT_THAT(ParsePythonDict("{'a': " + std::string(1 << 20, '[')),
              FailsWith("no end"));
}

TEST(Ultralytics, OnlyTheHeadOrTheModelsNameMakesAnRtDetr) {
  const auto resize = [](std::map<std::string, std::string> metadata,
                         const Shape& output = {1, 300, 6}) {
    metadata["task"] = "detect";
    return Ultralytics(metadata, output).image.value().resize;
  };
  const char* key = "description";
  EXPECT_EQ(resize({{key, "Ultralytics rtdetr-l model trained on yolo.yaml"}}),
            ResizeMode::kStretch);
  EXPECT_EQ(resize({{key, "Ultralytics YOLOv10n model trained on rtdetr/a"}}),
            ResizeMode::kLetterbox);
  EXPECT_EQ(resize({{key, "Ultralytics vs_rtdetr model"}, {"head", "Detect"}}),
            ResizeMode::kLetterbox);
  EXPECT_EQ(resize({{key, "Ultralytics vs_rtdetr model"}}, {1, 7, 126}),
            ResizeMode::kLetterbox);
}

TEST(Ultralytics, TwoClassRtDetrIsKnownOnlyWhereTheHeadIsNamed) {
  std::map<std::string, std::string> metadata = {
      {"task", "detect"}, {"names", "['a', 'b']"}, {"description", "rtdetr-l"}};
  EXPECT_FALSE(Ultralytics(metadata, {1, 300, 6}).detector);
  metadata["head"] = "RTDETRDecoder";
  EXPECT_EQ(Ultralytics(metadata, {1, 300, 6}).detector.value().head->name,
            "yolo_end_to_end");
}

TEST(Ultralytics, DetectorNeedsNoConfig) {
  const Model model = Ultralytics({{"task", "detect"}}, {1, 7, 126});
  EXPECT_THAT(model.labels, ElementsAre("a", "b", "c"));
  EXPECT_EQ(model.detector.value().head->name, "yolov8");
  EXPECT_EQ(model.image.value().resize, ResizeMode::kLetterbox);
  EXPECT_EQ(model.image->filter, Filter::kPlainBilinear);
  EXPECT_EQ(model.image->width, 96);
  EXPECT_EQ(model.image->pad, 114);
  EXPECT_EQ(model.image->std[2], 255);
}

TEST(Ultralytics, EachExportGetsItsHead) {
  const auto head = [](const char* key, const char* value,
                       const Shape& output) {
    return Ultralytics({{"task", "detect"}, {key, value}}, output)
        .detector.value()
        .head->name;
  };
  EXPECT_EQ(head("end2end", "True", {1, 7, 6}), "yolo_end_to_end");
  EXPECT_EQ(head("args", "{'nms': True}", {1, 7, 6}), "yolo_end_to_end");
  EXPECT_EQ(head("args", "{'nms': False}", {1, 7, 6}), "yolov8");
  EXPECT_EQ(head("description", "YOLOv10n", {1, 300, 6}), "yolo_end_to_end");
  EXPECT_EQ(head("description", "rtdetr-l", {1, 300, 7}), "rt_detr_rows");
  EXPECT_EQ(head("head", "RTDETRDecoder", {1, 300, 6}), "yolo_end_to_end");
  EXPECT_EQ(Ultralytics({}, {1, 378, 8}).detector.value().head->name, "yolov5");
  EXPECT_TRUE(Ultralytics({{"task", "classify"}}, {1, 3}).classifier);
}

TEST(Ultralytics, OtherTasksAreRefusedByName) {
  for (const char* task : {"depth", "semantic"}) {
    const Model model = Ultralytics({{"task", task}}, {1, 7, 126});
    EXPECT_TRUE(model.image);
    EXPECT_FALSE(model.detector);
    EXPECT_THAT(model.unusable_settings, HasSubstr(task));
  }
}

TEST_F(Folder, HubConfigsGiveLabelsAndHead) {
  Write("config.json",
        R"({"model_type": "vit", "architectures": ["ViTForImageClassification"],
      "problem_type": "multi_label_classification", "id2label": {"2": "c", "0": "a", "1": "b"}})");
  Write("preprocessor_config.json", R"({"size": 8})");
  const Model model = FromHubSettings();
  EXPECT_THAT(model.labels, ElementsAre("a", "b", "c"));
  EXPECT_EQ(model.classifier.value().activation, Activation::kSigmoid);
  EXPECT_EQ(model.image.value().mean[0], 127.5);
}

TEST_F(Folder, HubConfigsAsUsersSaveThem) {
  Write(
      "config.json",
      "\xEF\xBB\xBF{\r\n"
      R"("model_type": "vit", "id2label": {"0": "café", "1": "\u732b", "2": "кошка"}})"
      "\r\n\r\n");
  Write("preprocessor_config.json",
        "\xEF\xBB\xBF{\r\n\t\"size\": 8.0\r\n}\r\n\r\n");
  const Model model = FromHubSettings();
  EXPECT_THAT(model.labels, ElementsAre("café", "猫", "кошка"));
  EXPECT_EQ(model.image.value().width, 8);
}

TEST_F(Folder, ModelTypeStandsInForAMissingArchitecture) {
  Write("config.json", R"({"model_type": "detr", "id2label": {"0": "a"}})");
  EXPECT_TRUE(ReadHubSettings(folder)[0].config.has_detector());
  Write("config.json", R"({"model_type": "resnet", "id2label": {"0": "a"}})");
  EXPECT_TRUE(ReadHubSettings(folder)[0].config.has_classifier());
  Write("config.json", R"({"model_type": "resnet"})");
  EXPECT_FALSE(ReadHubSettings(folder)[0].config.has_classifier());
}

TEST_F(Folder, ProcessorThatCannotBeFollowedIsRefusedByName) {
  for (
      const auto& [json, reason] : std::map<std::string, std::string>{
          {R"("DonutImageProcessor")",
           "\"DonutImageProcessor\" is not supported"},
          {R"("ViTImageProcessor", "resample": 5)", "resample is 5"},
          {R"("ViTImageProcessor", "image_mean": [null, 0.5, 0.5])",
           "image_mean[0] must be a number, not null"},
          {R"("ViTImageProcessor", "do_resize": "no")",
           "do_resize must be true or false"},
          {R"("DetrImageProcessor", "size": {"max_height": 8, "max_width": 8})",
           "max_height"},
          {R"("DetrImageProcessor", "pad_size": {"height": 8, "width": 8})",
           "pad_size"}}) {
    Write("preprocessor_config.json",
          R"({"image_processor_type": )" + json + "}");
    EXPECT_FALSE(FromHubSettings().image);
    EXPECT_THAT(FromHubSettings().unusable_settings, HasSubstr(reason));
  }
}

TEST_F(Folder, ForeignFilesAreNamed) {
  EXPECT_TRUE(absl::IsNotFound(LoadModel(folder / "none.onnx").status()));
  EXPECT_THAT(LoadModel(Write("a.onnx", "")), FailsWith("a.onnx is empty"));
  EXPECT_THAT(LoadModel(Write("a.onnx", "version https://git-lfs.")),
              FailsWith("Git LFS pointer"));
  EXPECT_THAT(LoadModel(Write("a.pt", "PK\x03\x04")), FailsWith("PyTorch"));
  EXPECT_THAT(LoadModel(Write("a.txt", "hello")),
              FailsWith("expected an .onnx file"));
}

TEST_F(Folder, EmptyAndAmbiguousFolders) {
  EXPECT_THAT(LoadModel(folder), FailsWith("it is empty"));
  Write("pytorch_model.bin", "x");
  Write("._a.onnx", "x");
  EXPECT_THAT(LoadModel(folder), FailsWith("it has pytorch_model.bin"));
  EXPECT_FALSE(LooksLikeModel(folder));
  fs::create_symlink("../blobs/gone", folder / "a.onnx");
  EXPECT_THAT(LoadModel(folder), FailsWith("is a link to ../blobs/gone"));
  Write("b.ONNX", "x");
  EXPECT_THAT(LoadModel(folder), FailsWith("several models (a.onnx, b.ONNX)"));
  EXPECT_TRUE(LooksLikeModel(folder));
}

TEST_F(Folder, ConfigNamesOnlyFilesInsideIt) {
  Write("inferry.json", R"({"model_file": "../a.onnx"})");
  EXPECT_THAT(LoadModel(folder), FailsWith("inside the model's folder"));
  Write("inferry.json", R"({"labels": "/labels.txt"})");
  EXPECT_THAT(LoadModel(folder), FailsWith("inside the model's folder"));
}

TEST_F(Folder, Names) {
  EXPECT_EQ(ModelNameOf(Write("yolo.v2/best.v1.onnx", "x")), "best.v1");
  EXPECT_EQ(ModelNameOf(folder / "yolo.v2/"), "yolo.v2");
  EXPECT_EQ(ModelNameOf(folder / "yolo.v2/."), "yolo.v2");
  const fs::path cached = Write("models--owner--resnet-50/snapshots/abc/x", "");
  EXPECT_EQ(ModelNameOf(cached.parent_path()), "resnet-50");
}

}  // namespace
}  // namespace inferry
