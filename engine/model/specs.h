// How pictures enter a network and how its outputs are read. Plain values;
// docs/model-config.md describes each setting.

#ifndef ENGINE_MODEL_SPECS_H_
#define ENGINE_MODEL_SPECS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/tensor/data_desc.h"

namespace inferry {

enum class ResizeMode : uint8_t {
  kNone,
  kStretch,
  kLetterbox,
  kLetterboxTopLeft,
  kShortSide,
  kCenterCrop,
};

// All but kPlainBilinear, which is OpenCV's INTER_LINEAR, are Pillow's.
enum class Filter : uint8_t {
  kBilinear,
  kBicubic,
  kPlainBilinear,
  kNearest,
  kLanczos,
};

enum class Channels : uint8_t { kRGB, kBGR, kGray };

struct ImageSpec {
  int input = 0;  // Its place among the model's inputs.
  Layout layout = Layout::kNCHW;
  Channels channels = Channels::kRGB;
  ResizeMode resize = ResizeMode::kStretch;
  Filter filter = Filter::kBilinear;
  // The input's size; 0 where each picture decides it.
  int width = 0;
  int height = 0;
  // For kShortSide and kCenterCrop. Without a short side, kCenterCrop stretches
  // to stretch_width x stretch_height, or else just covers the input.
  int short_side = 0;
  int max_long_side = 0;  // 0 is no cap.
  int stretch_width = 0;
  int stretch_height = 0;
  uint8_t pad = 0;
  // For values of 0..255, in the network's channel order.
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> std = {1, 1, 1};
};

enum class Head : uint8_t {
  kSsd,
  kBoxesScoresLabels,
  kScoresBoxes,
  kYoloV5,
  kYoloV8,
  kYoloEndToEnd,
  kYoloX,
  kDetr,
  kRtDetr,
  kRtDetrRows,
};

enum class BoxOrder : uint8_t { kXYXY, kYXYX, kCXCYWH, kXYWH };

enum class BoxUnits : uint8_t {
  kNormalized,     // 0..1 across the network's input.
  kInputPixels,    // Pixels of the network's input.
  kPicturePixels,  // Pixels of the upright picture.
};

struct DetectorSpec {
  Head head = Head::kSsd;
  // Places among the model's outputs, or -1. A head with a single output finds
  // it at boxes_output.
  int boxes_output = -1;
  int scores_output = -1;
  int labels_output = -1;
  int count_output = -1;
  BoxOrder box_order = BoxOrder::kXYXY;
  BoxUnits box_units = BoxUnits::kNormalized;
  std::optional<int> background_class;
  float min_score = 0;
  std::optional<float> nms_iou;  // Unset for no suppression.
  std::vector<int> strides;      // kYoloX only.
};

// What is left to do to the classifier's output to get probabilities.
enum class Activation : uint8_t { kNone, kSoftmax, kSigmoid };

struct ClassifierSpec {
  int output = 0;  // Its place among the model's outputs.
  Activation activation = Activation::kSoftmax;
};

// An input that comes with a picture and is filled in for the caller.
struct AuxiliaryInput {
  enum class Kind : uint8_t {
    kPixelMask,    // 1 on the picture and 0 on padding.
    kPictureSize,  // Width, then height.
    kConstant,
  };
  int input = 0;  // Its place among the model's inputs.
  Kind kind = Kind::kConstant;
  std::vector<double> values;  // One for all, or one row's worth.
};

}  // namespace inferry

#endif  // ENGINE_MODEL_SPECS_H_
