#include "engine/import/tflite/ultralytics_files.h"

#include <map>

#include "engine/base/status.h"
#include "engine/import/python_literal.h"
#include "engine/import/tflite/appended_files.h"
#include "engine/import/ultralytics.h"
#include "engine/model/json.h"

namespace inferry::tflite_import {
namespace {

using config::Detector;
using Metadata = std::map<std::string, std::string>;

absl::StatusOr<Metadata> ReadJson(const std::string& bytes) {
  ASSIGN_OR_RETURN(const std::string text,
                   ReadAppendedFile(bytes, "metadata.json"));
  ASSIGN_OR_RETURN(const Json json, Json::Parse(text));
  Metadata metadata;
  for (const std::string& key : json.Keys()) {
    const Json value = json[key];
    metadata[key] = value.is_string() ? value.String() : value.Dump();
  }
  // As Python would print it.
  if (metadata.contains("args") && json["args"]["nms"].Bool(false))
    metadata["args"] = "{'nms': True}";
  return metadata;
}

absl::StatusOr<Metadata> ReadMetadata(const std::string& bytes) {
  // Of releases up to 8.3, and of the YOLOv5 repository.
  for (const char* name : {"temp_meta.txt", "meta.txt"}) {
    if (const auto text = ReadAppendedFile(bytes, name); text.ok()) {
      if (auto metadata = ParsePythonDict(*text); metadata.ok())
        return metadata;
    }
  }
  return ReadJson(bytes);
}

// The exporter through TensorFlow, whose input has its channels last, gives
// every box as fractions of the input. The one through litert-torch leaves an
// end-to-end model's in pixels.
bool GivesPixels(const config::ModelConfig& config, const Model& model) {
  const int channels = config.image().channels() == config::Image::GRAY ? 1 : 3;
  const Shape& input = model.inputs[0].shape;
  return config.detector().head() == Detector::YOLO_END_TO_END &&
         !config.detector().has_box_units() && !input.empty() &&
         input.back() != channels;
}

}  // namespace

std::optional<ConfigLayer> ReadUltralyticsFiles(const std::string& bytes,
                                                const Model& model) {
  const absl::StatusOr<Metadata> metadata = ReadMetadata(bytes);
  if (!metadata.ok() || !IsUltralytics(*metadata) || model.inputs.empty())
    return std::nullopt;
  ConfigLayer layer =
      ReadUltralyticsSettings(*metadata, model.inputs, model.outputs);
  if (layer.config.has_detector()) {
    const bool in_pixels = GivesPixels(layer.config, model);
    layer.config.mutable_detector()->set_box_units(
        in_pixels ? Detector::INPUT_PIXELS : Detector::NORMALIZED);
  }
  return layer;
}

}  // namespace inferry::tflite_import
