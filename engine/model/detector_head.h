// One way to read a detector's outputs. engine/vision/detector_heads.cc has the
// table of them. Plain values.

#ifndef ENGINE_MODEL_DETECTOR_HEAD_H_
#define ENGINE_MODEL_DETECTOR_HEAD_H_

#include <optional>
#include <span>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "engine/model/specs.h"

namespace inferry {

class HeadReader;
class HeadShapes;

struct DetectorHead {
  absl::string_view name;  // As detector.head spells it.
  int outputs = 1;         // That it reads: boxes, then scores, then labels.

  // The defaults of its keys.
  BoxOrder box_order = BoxOrder::kXYXY;
  std::optional<BoxUnits> box_units;  // Unset where exporters differ.
  double min_score = 0.25;
  std::optional<double> nms_iou;
  std::span<const int> strides;  // Empty if it has no such key.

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
};

}  // namespace inferry

#endif  // ENGINE_MODEL_DETECTOR_HEAD_H_
