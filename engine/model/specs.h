// How pictures enter a network and how its outputs are read. Plain values;
// docs/reference/config.md describes each setting.

#ifndef ENGINE_MODEL_SPECS_H_
#define ENGINE_MODEL_SPECS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/tensor/data_desc.h"

namespace inferry {

inline constexpr int kMaxInputSide = 16384;

// Where a layout keeps its axes. A batch axis, if there is one, is the first.
struct ImageAxes {
  int rank = 0;
  int channel = 0;
  int height = 0;
  int width = 0;
};

constexpr ImageAxes AxesOf(Layout layout) {
  const int rank = layout == Layout::kCHW || layout == Layout::kHWC ? 3 : 4;
  return layout == Layout::kNHWC || layout == Layout::kHWC
             ? ImageAxes{rank, rank - 1, rank - 3, rank - 2}
             : ImageAxes{rank, rank - 3, rank - 2, rank - 1};
}

enum class ResizeMode : uint8_t {
  kNone,
  kStretch,
  kLetterbox,
  kLetterboxTopLeft,
  kShortSide,
  kCenterCrop,
  kTextPage,
  kTextLine,
};

// All but kPlainBilinear, which is OpenCV's INTER_LINEAR, are Pillow's.
enum class Filter : uint8_t {
  kBilinear,
  kBicubic,
  kPlainBilinear,
  kNearest,
  kLanczos,
};

// The integer `level` of a quantized tensor stands for (level - zero) * scale.
struct LevelScale {
  float scale = 1;
  int32_t zero = 0;
};
// By a tensor's place among the inputs or outputs. May be empty.
using LevelScales = std::vector<std::optional<LevelScale>>;

inline std::optional<LevelScale> ScaleAt(const LevelScales& scales, int place) {
  return place < std::ssize(scales) ? scales[place] : std::nullopt;
}

enum class Channels : uint8_t { kRGB, kBGR, kGray };

struct ImageSpec {
  int input = 0;  // Its place among the model's inputs.
  Layout layout = Layout::kNCHW;
  Channels channels = Channels::kRGB;
  ResizeMode resize = ResizeMode::kStretch;
  Filter filter = Filter::kBilinear;
  // Whether the JPEG decoder may do part of the shrinking.
  bool jpeg_downscale = false;
  // The input's size; 0 where each picture decides it. For kTextLine, the width
  // is the least, and max_long_side the most.
  int width = 0;
  int height = 0;
  // For kShortSide and kCenterCrop. Without a short side, kCenterCrop stretches
  // to stretch_width x stretch_height, or else does not resize, and kShortSide
  // only shrinks to max_long_side.
  int short_side = 0;
  int max_long_side = 0;  // 0 is no cap.
  // For kShortSide: if above 0, each side is rounded down to a multiple.
  int side_multiple = 0;
  int stretch_width = 0;
  int stretch_height = 0;
  // For kCenterCrop: whether half of an odd excess goes to the even number, as
  // in torchvision, rather than down.
  bool round_crop = false;
  // For kLetterbox: if above 0, the input loses as many whole multiples of this
  // as padding would fill, so width and height are only its largest. For
  // kShortSide, the input is padded up to a multiple.
  int pad_multiple = 0;
  uint8_t pad = 0;
  // For values of 0..255, in the network's channel order.
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> std = {1, 1, 1};
  // Whether a pipeline gives it a face aligned by five landmarks.
  bool aligns_faces = false;
  // How an integer input holds the result.
  LevelScale levels;
  // If not empty, why these settings must prepare no picture. They still
  // describe a ready tensor.
  std::string refusal;

  int channel_count() const { return channels == Channels::kGray ? 1 : 3; }
};

enum class BoxOrder : uint8_t { kXYXY, kYXYX, kCXCYWH, kXYWH };

enum class BoxUnits : uint8_t {
  kNormalized,     // 0..1 across the network's input.
  kInputPixels,    // Pixels of the network's input.
  kPicturePixels,  // 0..1 across the input, times the picture's size.
};

// What ends each box's values, after those that its head reads.
enum class BoxExtra : uint8_t { kNone, kMask, kKeypoints, kAngle };

struct DetectorHead;

struct DetectorSpec {
  const DetectorHead* head = nullptr;  // Lives as long as the program.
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
  int max_boxes = 0;             // For a picture; 0 is no cap.
  std::vector<int> strides;      // Where the head has that key.

  BoxExtra extra = BoxExtra::kNone;
  int extra_values = 0;
  int keypoints = 0;  // That each detection has.
  int prototypes_output = -1;
  // Of the prototypes or of a class map.
  bool has_channels_last = false;
  // For text regions.
  float pixel_threshold = 0;
  float unclip_ratio = 0;
};

// What is left to do to the classifier's output to get probabilities.
enum class Activation : uint8_t { kNone, kSoftmax, kSigmoid };

struct ClassifierSpec {
  int output = 0;  // Its place among the model's outputs.
  Activation activation = Activation::kSoftmax;
  // If set, a pipeline turns an object upright where the best class is more
  // probable than this.
  std::optional<float> turn_above;
  // Then, by class: the clockwise quarter turns by which a picture is off.
  std::vector<int> quarter_turns;
};

struct EmbedderSpec {
  int output = 0;  // Its place among the model's outputs.
  bool takes_first_token = false;
  bool normalizes = false;
};

// An input that comes with a picture and is filled in for the caller.
struct AuxiliaryInput {
  enum class Kind : uint8_t {
    kPixelMask,    // 1 on the picture and 0 on padding.
    kPictureSize,  // Width, then height.
    kConstant,
    kDefault,  // The model's own, in `input_defaults`.
  };
  int input = 0;  // Its place among the model's inputs.
  Kind kind = Kind::kConstant;
  Shape shape;                 // For one picture. A mask's sizes may be open.
  std::vector<double> values;  // A constant's: one for all, or one each.
};

}  // namespace inferry

#endif  // ENGINE_MODEL_SPECS_H_
