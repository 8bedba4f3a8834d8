// One way to read a detector's outputs. engine/vision/detector_heads.cc has the
// table of them. Plain values.

#ifndef ENGINE_MODEL_DETECTOR_HEAD_H_
#define ENGINE_MODEL_DETECTOR_HEAD_H_

#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/model/specs.h"
#include "engine/tensor/box_filter.h"

namespace inferry {

class HeadReader;
class HeadShapes;
struct Detection;
struct HeadRun;
struct Model;

struct DetectorHead {
  absl::string_view name;  // As detector.head spells it.
  // That a config can name: boxes, then scores, then labels.
  int outputs = 1;

  // The defaults of its keys.
  BoxOrder box_order = BoxOrder::kXYXY;
  std::optional<BoxUnits> box_units;  // Unset where exporters differ.
  double min_score = 0.25;
  std::optional<double> nms_iou;
  std::span<const int> strides;  // Empty if it has no such key.
  bool takes_extras = false;
  bool finds_text = false;  // Its detections are lines of text, not yet read.
  bool reads_text = false;  // Its one detection is the picture, with its text.

  // Whether each box is a column of the output, rather than a row.
  bool has_box_columns = false;
  // These two help to tell from the boxes that the head is the wrong one.
  // Whether it has a decoded box for each cell of grids that cover the input.
  bool covers_grid = false;
  // Whether YOLOX's output, whose boxes are relative to cells, has its shape.
  bool is_shaped_like_yolox = false;

  // Called at load, where sizes may be open, and again after each run.
  absl::Status (*check_shapes)(const HeadShapes& shapes) = nullptr;
  // Adds one picture's boxes to `reader`. The shapes have been checked.
  void (*decode)(HeadReader& reader) = nullptr;
  // Set if `decode` needs no box whose scores are all below min_score, but
  // those that it samples. It need not set that threshold.
  BoxFilter (*filter)(const DetectorSpec& spec) = nullptr;

  // A head whose outputs are no list of boxes has these two instead, and no
  // keys for boxes. The first is called at load, and may add to `spec`.
  absl::Status (*fit)(const Model& model, DetectorSpec& spec) = nullptr;
  absl::StatusOr<std::vector<Detection>> (*read)(const HeadRun& run) = nullptr;
};

}  // namespace inferry

#endif  // ENGINE_MODEL_DETECTOR_HEAD_H_
