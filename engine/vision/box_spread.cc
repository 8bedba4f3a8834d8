#include "engine/vision/box_spread.h"

#include <algorithm>
#include <cmath>

#include "engine/base/status.h"
#include "engine/model/detector_head.h"
#include "engine/model/head_shapes.h"

namespace inferry {
namespace {

// With no answer among them, fewer rows are no evidence.
constexpr int kEnoughRows = 16;
// In a smaller input, a box of one pixel may be an object.
constexpr int kLeastPixels = 32;
// A normalised box that reaches over the edge is still within this.
constexpr float kSpeck = 1.5;
// The first cell of a grid of stride 8 has its centre here.
constexpr float kHuddle = 4;
// In sizes of the input.
constexpr float kFarCentre = 3;
constexpr float kFarSize = 100;

Size ExtentOf(BoxUnits units, const Geometry& geometry) {
  if (units == BoxUnits::kNormalized) return {1, 1};
  return units == BoxUnits::kInputPixels ? geometry.input : geometry.picture;
}

}  // namespace

BoxSpread::BoxSpread(const DetectorSpec& spec, const Geometry& geometry)
    : spec_(spec), extent_(ExtentOf(spec.box_units, geometry)) {}

void BoxSpread::Count(const Box& box, Tally& tally) const {
  const float size = std::max(std::abs(box.x_max - box.x_min),
                              std::abs(box.y_max - box.y_min));
  if (!(size > 0)) return;
  const float centre = std::max(std::abs(box.x_max + box.x_min),
                                std::abs(box.y_max + box.y_min)) /
                       2;
  const auto side = static_cast<float>(std::max(extent_.width, extent_.height));
  ++tally.all;
  if (centre <= 1 && size <= kSpeck) ++tally.specks;
  if (centre < kHuddle) ++tally.huddled;
  if (centre > kFarCentre * side || size > kFarSize * side) ++tally.far;
  if (size > side) ++tally.wider;
  if (box.x_max + box.x_min < 0 || box.y_max + box.y_min < 0) ++tally.before;
}

bool BoxSpread::MostAre(int Tally::* kind) const {
  const auto holds = [&](const Tally& tally) {
    return int64_t{tally.*kind} * 4 >= int64_t{tally.all} * 3;
  };
  return holds(rows_) && holds(answers_) &&
         (rows_.all >= kEnoughRows || answers_.all > 0);
}

// YOLOX's offsets and log sizes are small, and so pass for fractions. But only
// the cells at a grid's edge can be centred outside it.
bool BoxSpread::AreRelativeToCells() const {
  return spec_.head->is_shaped_like_yolox &&
         spec_.box_units == BoxUnits::kNormalized && rows_.all >= kEnoughRows &&
         rows_.before > rows_.all / 5 && MostAre(&Tally::wider);
}

absl::Status BoxSpread::Check() const {
  const auto blame = [&](const char* finding, const char* advice) {
    return Invalid("detector.box_units is ", NameOf(spec_.box_units), ", but ",
                   finding, "; ", advice);
  };
  if (MostAre(&Tally::far)) {
    return blame("the boxes lie far outside the picture",
                 spec_.box_units == BoxUnits::kNormalized
                     ? "if they are in pixels, set it to input_pixels"
                     : "if the network has decoded them already, it needs "
                       "another detector.head");
  }
  if (AreRelativeToCells()) {
    return blame("most boxes are larger than the input and many lie outside",
                 "if they are relative to their cells, set detector.head to "
                 "yolox and remove detector.box_units");
  }
  if (std::max(extent_.width, extent_.height) < kLeastPixels)
    return absl::OkStatus();
  if (spec_.head->covers_grid && rows_.all >= kEnoughRows &&
      MostAre(&Tally::huddled)) {
    return blame("the boxes of all cells lie in the top left corner",
                 "set detector.head to yolox if they are relative to their "
                 "cells, or detector.box_units to normalized if they are "
                 "fractions of the input");
  }
  if (MostAre(&Tally::specks)) {
    return blame("the boxes lie within a pixel of the top left corner",
                 "if they are fractions of the input, set it to normalized");
  }
  return absl::OkStatus();
}

}  // namespace inferry
