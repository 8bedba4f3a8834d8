#include "engine/import/mxnet/conventions.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/graph/describe.h"
#include "engine/model/labels.h"

namespace inferry::mxnet_import {
namespace {

using config::Detector;
using config::Image;

// GluonCV's own loaders stop here, and its stored anchors soon after.
constexpr int kMaxLongSide = 1024;

// The MultiBoxDetection node whose rows are a head, and that head's place.
struct DetectionHead {
  int node;
  int head;
};

std::optional<DetectionHead> FindDetectionHead(const Symbol& symbol) {
  for (int head = 0; head < std::ssize(symbol.heads); ++head) {
    int at = symbol.heads[head].node;
    while (symbol.nodes[at].Is({"MakeLoss", "make_loss", "BlockGrad",
                                "stop_gradient", "_copy", "identity"})) {
      at = symbol.nodes[at].inputs[0].node;
    }
    if (symbol.nodes[at].Is({"MultiBoxDetection"}))
      return DetectionHead{at, head};
  }
  return std::nullopt;
}

// GluonCV's export_block puts (data - mean) / std, transposed, before a
// network.
bool HasGluonPreprocessing(const Symbol& symbol, const DataDesc& input) {
  const auto is_last_step = [&](const SymbolNode& last) {
    const SymbolNode* node = &last;
    for (const char* op : {"transpose", "broadcast_div", "broadcast_sub"}) {
      if (node->op != op) return false;
      node = &symbol.nodes[node->inputs[0].node];
    }
    return node->is_variable() && node->name == input.name;
  };
  return input.layout == Layout::kNHWC &&
         std::ranges::any_of(symbol.nodes, is_last_step);
}

bool IsOneNumberForEachBox(const DataDesc& output) {
  return output.shape.size() == 2 ||
         (output.shape.size() == 3 && output.shape[2] == 1);
}

// Every GluonCV detector gives ids, scores and boxes, in that order.
bool AreGluonDetections(const std::vector<DataDesc>& outputs) {
  return outputs.size() >= 3 && IsOneNumberForEachBox(outputs[0]) &&
         IsOneNumberForEachBox(outputs[1]) && outputs[2].shape.size() == 3 &&
         outputs[2].shape[2] == 4;
}

// As a classifier's is, whose pooling takes a picture of any size.
bool IsOneRowForEachPicture(const DataDesc& output) {
  return output.shape.size() == 2;
}

bool HasOpenSides(const DataDesc& input) {
  const ImageAxes axes = AxesOf(input.layout);
  return input.shape.size() == 4 && input.shape[axes.height] == kOpenSize &&
         input.shape[axes.width] == kOpenSize;
}

bool LacksSize(const DataDesc& input, const Image& stated) {
  return HasOpenSides(input) && !stated.has_resize() && !stated.has_width() &&
         !stated.has_height();
}

// Where nothing gives a size, a picture keeps its own, within reason.
void LimitOpenSize(Image& image) {
  image.set_resize(Image::SHORT_SIDE);
  image.set_short_side(0);
  image.set_max_long_side(kMaxLongSide);
}

void NumberClasses(const Type& probabilities, config::ModelConfig& config) {
  const Dim count = probabilities.dims[1] - 1;
  if (!count.is_constant() || count.value() > kMaxLabels) return;
  for (int64_t id = 0; id < count.value(); ++id)
    config.add_label_names(absl::StrCat(id));
}

}  // namespace

ConfigLayer ConventionalSettings(const Symbol& symbol, const Lowered& lowered,
                                 const config::ModelConfig& stated) {
  const std::vector<DataDesc> inputs = DescribeInputs(*lowered.graph);
  const std::vector<DataDesc> outputs = DescribeOutputs(*lowered.graph);
  ConfigLayer layer;
  if (inputs.size() != 1) return layer;
  config::ModelConfig& config = layer.config;
  if (const std::optional<DetectionHead> found = FindDetectionHead(symbol)) {
    layer.source = "MultiBoxDetection";
    Detector& detector = *config.mutable_detector();
    detector.set_head(Detector::SSD);
    detector.set_boxes_output(outputs[found->head].name);
    // The operator has applied its own threshold.
    detector.set_min_score(0);
    NumberClasses(lowered.node_types[symbol.nodes[found->node].inputs[0].node],
                  config);
  } else if (HasGluonPreprocessing(symbol, inputs[0])) {
    layer.source = "GluonCV export";
    if (AreGluonDetections(outputs)) {
      Detector& detector = *config.mutable_detector();
      detector.set_head(Detector::BOXES_SCORES_LABELS);
      detector.set_labels_output(outputs[0].name);
      detector.set_scores_output(outputs[1].name);
      detector.set_boxes_output(outputs[2].name);
      detector.set_box_units(Detector::INPUT_PIXELS);
    }
  } else {
    return layer;
  }
  // The defaults are the convention: RGB, 0..255, stretched to a known size.
  Image& image = *config.mutable_image();
  if (!LacksSize(inputs[0], stated.image())) return layer;
  if (config.has_detector()) {
    LimitOpenSize(image);
  } else if (!stated.image().has_short_side() &&
             std::ranges::all_of(outputs, IsOneRowForEachPicture)) {
    layer.picture_refusal =
        "a GluonCV classifier knows only the scale that it was trained at, and "
        "no file gives that: state image.width and image.height in "
        "inferry.json. Most ImageNet models take {\"image\": {\"width\": 224, "
        "\"height\": 224, \"short_side\": 256}}";
  }
  return layer;
}

}  // namespace inferry::mxnet_import
