#include "engine/import/tflite/settings.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "engine/base/status.h"
#include "engine/import/tflite/appended_files.h"
#include "engine/import/tflite/flat_buffer.h"
#include "engine/import/tflite/metadata_generated.h"
#include "engine/import/tflite/ultralytics_files.h"
#include "engine/model/labels.h"

namespace inferry::tflite_import {
namespace {

using config::Detector;
using metadata::TensorMetadata;
using Tensors = std::vector<const TensorMetadata*>;

constexpr const char* kDetectionOperator = "TFLite_Detection_PostProcess";

// These are null where the tensor has none of that type.
template <typename Properties>
const Properties* ContentOf(const TensorMetadata* tensor) {
  return OrEmpty(tensor->content()).content_properties_as<Properties>();
}

template <typename Options>
const Options* ProcessingOf(const TensorMetadata* tensor) {
  for (const metadata::ProcessUnit* unit : OrEmpty(tensor->process_units())) {
    if (const auto* options = unit->options_as<Options>()) return options;
  }
  return nullptr;
}

template <typename List>
Tensors TensorsOf(const List* list) {
  return {OrEmpty(list).begin(), OrEmpty(list).end()};
}

class MetadataReader {
 public:
  MetadataReader(const metadata::SubGraphMetadata& graph,
                 const std::string& bytes, const Model& model,
                 config::ModelConfig& config)
      : inputs_(TensorsOf(graph.input_tensor_metadata())),
        outputs_(TensorsOf(graph.output_tensor_metadata())),
        bytes_(bytes),
        model_(model),
        config_(config) {}

  absl::Status Read(bool has_detector) {
    if (inputs_.size() > model_.inputs.size() ||
        outputs_.size() > model_.outputs.size()) {
      return Invalid("it describes more tensors than the model has");
    }
    RETURN_IF_ERROR(ReadImage());
    const auto boxes = std::ranges::find_if(
        outputs_, ContentOf<metadata::BoundingBoxProperties>);
    const bool detects = has_detector || boxes != outputs_.end();
    ASSIGN_OR_RETURN(const int labelled, ReadLabels());
    if (std::ranges::any_of(outputs_,
                            ProcessingOf<metadata::ScoreCalibrationOptions>)) {
      return Unsupported("score calibration is not supported");
    }
    if (!detects) {
      if (labelled >= 0 && config_.has_image() && ScoresLabels(labelled))
        config_.mutable_classifier()->set_output(model_.outputs[labelled].name);
      return absl::OkStatus();
    }
    if (!has_detector) RETURN_IF_ERROR(ReadDetector(boxes - outputs_.begin()));
    for (const TensorMetadata* one : outputs_) {
      if (const auto* least =
              ProcessingOf<metadata::ScoreThresholdingOptions>(one))
        config_.mutable_detector()->set_min_score(
            least->global_score_threshold());
    }
    return absl::OkStatus();
  }

 private:
  // Segmenters and landmark models have labels too.
  bool ScoresLabels(int output) const {
    const Shape& shape = model_.outputs[output].shape;
    if (model_.outputs.size() > 1 &&
        (shape.empty() || shape.back() != config_.label_names_size())) {
      return false;
    }
    return std::ranges::count_if(shape, [](int64_t n) { return n > 1; }) <= 1;
  }

  absl::Status ReadImage() {
    for (size_t i = 0; i < inputs_.size() && !config_.has_image(); ++i) {
      const auto* properties = ContentOf<metadata::ImageProperties>(inputs_[i]);
      if (properties == nullptr) continue;
      const auto* normalization =
          ProcessingOf<metadata::NormalizationOptions>(inputs_[i]);
      const DataDesc& input = model_.inputs[i];
      if (normalization == nullptr && input.dtype != DType::kU8) {
        return Invalid("it gives no mean and std for ", ListOf({&input, 1}));
      }
      config::Image& image = *config_.mutable_image();
      image.set_input(input.name);
      image.set_channels(properties->color_space() ==
                                 metadata::ColorSpaceType::GRAYSCALE
                             ? config::Image::GRAY
                             : config::Image::RGB);
      // Google's runtimes do not average when they shrink a picture.
      image.set_filter(config::Image::PLAIN_BILINEAR);
      // They give a uint8 input the pixels, whatever the metadata says.
      if (input.dtype == DType::kU8) continue;
      for (const float mean : OrEmpty(normalization->mean()))
        image.add_mean(mean);
      for (const float deviation : OrEmpty(normalization->std()))
        image.add_std(deviation);
    }
    return absl::OkStatus();
  }

  // The output that has them, or -1. Further files are translations.
  absl::StatusOr<int> ReadLabels() {
    using Type = metadata::AssociatedFileType;
    for (int i = 0; i < std::ssize(outputs_); ++i) {
      for (const auto* file : OrEmpty(outputs_[i]->associated_files())) {
        if (file->type() != Type::TENSOR_AXIS_LABELS &&
            file->type() != Type::TENSOR_VALUE_LABELS) {
          continue;
        }
        const std::string name = TextOf(file->name());
        ASSIGN_OR_RETURN(const std::string text,
                         ReadAppendedFile(bytes_, name));
        ASSIGN_OR_RETURN(const std::vector<std::string> labels,
                         Annotate(ParseLabels(text), name));
        config_.mutable_label_names()->Assign(labels.begin(), labels.end());
        return i;
      }
    }
    return -1;
  }

  // The model's name for the output that the metadata calls `name`, or empty.
  std::string OutputCalled(const char* name) const {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (BytesOf(outputs_[i]->name()) == name) return model_.outputs[i].name;
    }
    return "";
  }

  absl::Status ReadDetector(size_t boxes) {
    using Type = metadata::BoundingBoxType;
    const auto& properties =
        OrEmpty(ContentOf<metadata::BoundingBoxProperties>(outputs_[boxes]));
    Shape order = NumbersOf<int64_t>(properties.index());
    if (order == Shape{0, 1, 2, 3}) order.clear();
    const std::map<std::pair<Type, Shape>, Detector::BoxOrder> known = {
        {{Type::BOUNDARIES, {}}, Detector::XYXY},
        {{Type::BOUNDARIES, {1, 0, 3, 2}}, Detector::YXYX},
        {{Type::UPPER_LEFT, {}}, Detector::XYWH},
        {{Type::CENTER, {}}, Detector::CXCYWH}};
    const auto found = known.find({properties.type(), order});
    if (found == known.end())
      return Unsupported("the order of its boxes is not supported");
    if (OutputCalled("category").empty() || OutputCalled("score").empty())
      return Unsupported("its boxes have no \"category\" and \"score\"");
    Detector& detector = *config_.mutable_detector();
    detector.set_head(Detector::BOXES_SCORES_LABELS);
    detector.set_box_order(found->second);
    detector.set_box_units(properties.coordinate_type() !=
                                   metadata::CoordinateType::RATIO
                               ? Detector::INPUT_PIXELS
                               : Detector::NORMALIZED);
    detector.set_boxes_output(model_.outputs[boxes].name);
    detector.set_labels_output(OutputCalled("category"));
    detector.set_scores_output(OutputCalled("score"));
    if (const std::string count = OutputCalled("number of detections");
        !count.empty()) {
      detector.set_count_output(count);
    }
    return absl::OkStatus();
  }

  const Tensors inputs_;
  const Tensors outputs_;
  const std::string& bytes_;
  const Model& model_;
  config::ModelConfig& config_;
};

ConfigLayer ReadMetadata(const FileDef& file, const std::string& bytes,
                         const Model& model, bool has_detector) {
  ConfigLayer layer = {.source = "TFLite metadata"};
  if (file.metadata.empty()) return layer;
  // The copy is aligned.
  const std::string buffer(file.metadata);
  const auto read = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const auto* root,
                     VerifiedRoot<metadata::ModelMetadata>(buffer));
    const auto& graphs = OrEmpty(root->subgraph_metadata());
    if (graphs.size() == 0) return absl::OkStatus();
    return MetadataReader(*graphs[0], bytes, model, layer.config)
        .Read(has_detector);
  };
  layer.unusable = std::string(Annotate(read(), layer.source).message());
  return layer;
}

// Its boxes, classes and scores must be outputs, converted at most.
ConfigLayer ReadDetectionOperator(const FileDef& file, const Model& model) {
  ConfigLayer layer = {.source = kDetectionOperator};
  const SubgraphDef& graph = file.subgraphs[0];
  std::map<int, int> roles;  // Of tensors, as places among its outputs.
  for (const OperatorDef& node : graph.operators) {
    const std::string& name = file.operator_names[node.code];
    for (int i = 0; name == kDetectionOperator && i < std::ssize(node.outputs);
         ++i)
      roles[node.outputs[i]] = i;
    if ((name == "DEQUANTIZE" || name == "QUANTIZE" || name == "CAST") &&
        roles.contains(node.inputs.at(0))) {
      roles[node.outputs.at(0)] = roles[node.inputs[0]];
    }
  }
  std::map<int, std::string> names;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (roles.contains(graph.outputs[i]))
      names[roles[graph.outputs[i]]] = model.outputs[i].name;
  }
  enum { kCorners, kClasses, kScores };
  if (!names.contains(kCorners) || !names.contains(kClasses) ||
      !names.contains(kScores)) {
    return layer;
  }
  // Rows past the count have a score of 0.
  Detector& detector = *layer.config.mutable_detector();
  detector.set_head(Detector::BOXES_SCORES_LABELS);
  detector.set_box_order(Detector::YXYX);
  detector.set_box_units(Detector::NORMALIZED);
  detector.set_boxes_output(names[kCorners]);
  detector.set_labels_output(names[kClasses]);
  detector.set_scores_output(names[kScores]);
  return layer;
}

}  // namespace

std::vector<ConfigLayer> ReadSettings(const FileDef& file,
                                      const std::string& bytes,
                                      const Model& model) {
  const ConfigLayer defined = ReadDetectionOperator(file, model);
  // Where Ultralytics writes TFLite's metadata too, that names its settings as
  // the labels.
  if (std::optional<ConfigLayer> own = ReadUltralyticsFiles(bytes, model))
    return {defined, *std::move(own)};
  return {defined,
          ReadMetadata(file, bytes, model, defined.config.has_detector())};
}

}  // namespace inferry::tflite_import
