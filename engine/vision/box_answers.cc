#include "engine/vision/box_answers.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/base/status.h"
#include "engine/model/detector_head.h"
#include "engine/vision/heads.h"
#include "engine/vision/instance_mask.h"
#include "engine/vision/rotated_boxes.h"

namespace inferry {
namespace {

// The last values of each box.
class ExtraValues {
 public:
  ExtraValues(const DetectorSpec& spec, Tensor boxes)
      : boxes_(std::move(boxes)),
        count_(spec.extra_values),
        are_columns_(spec.head->has_box_columns) {}

  absl::StatusOr<std::vector<float>> Of(const Candidate& box) const {
    const std::span<const float> all = boxes_.values<float>();
    const int64_t length = boxes_.shape().back();
    std::vector<float> values(count_);
    for (int64_t i = 0; i < count_; ++i) {
      values[i] =
          all[are_columns_ ? boxes_.size() - (count_ - i) * length + box.row
                           : (box.row + 1) * length - count_ + i];
      if (!std::isfinite(values[i]))
        return Invalid("a box's extra values are not finite");
    }
    return values;
  }

 private:
  Tensor boxes_;
  int64_t count_;
  bool are_columns_;
};

std::vector<Keypoint> KeypointsOf(std::span<const float> values,
                                  const HeadRun& run) {
  const size_t each = values.size() / run.spec.keypoints;
  std::vector<Keypoint> keypoints;
  for (size_t at = 0; at < values.size(); at += each) {
    const Point place = ToPicturePixels(Point{values[at], values[at + 1]},
                                        run.spec.box_units, run.geometry);
    const Box inside = ClipTo(run.geometry.picture, BoundsOf({&place, 1}));
    keypoints.push_back(
        {{inside.x_min, inside.y_min}, each > 2 ? values[at + 2] : 1});
  }
  return keypoints;
}

absl::StatusOr<std::vector<Detection>> ReadRotated(
    const HeadRun& run, const std::vector<Candidate>& candidates,
    const ExtraValues& extras) {
  const Geometry& geometry = run.geometry;
  const Geometry of_input = {geometry.input, geometry.input, geometry.input};
  const std::vector<Candidate> best = Best(candidates, kMaxNmsCandidates);
  std::vector<RotatedBox> boxes;
  for (const Candidate& candidate : best) {
    ASSIGN_OR_RETURN(const std::vector<float> angle, extras.Of(candidate));
    boxes.push_back(
        {ToPicturePixels(candidate.box, run.spec.box_units, of_input), angle[0],
         candidate.class_id});
  }
  ASSIGN_OR_RETURN(const std::vector<size_t> kept,
                   SelectRotated(boxes, run.top_k, run.spec.nms_iou));
  std::vector<Detection> detections;
  for (const size_t i : kept) {
    Quadrilateral corners = CornersOf(boxes[i]);
    for (Point& corner : corners) {
      corner = ToPicturePixels(corner, BoxUnits::kInputPixels, geometry);
      if (!std::isfinite(corner.x + corner.y))
        return Invalid("a box's size is not finite");
    }
    Detection& detection = detections.emplace_back(run.DetectionOf(best[i]));
    detection.box = ClipTo(geometry.picture, BoundsOf(corners));
    detection.polygon = corners;
  }
  return detections;
}

// One such box is passed over, but a network that gives nothing else has
// failed.
bool AreAllScoresNan(const HeadRun& run) {
  const int output = run.spec.scores_output >= 0 ? run.spec.scores_output
                                                 : run.spec.boxes_output;
  const absl::StatusOr<Tensor> scores =
      run.Floats(output, std::max(run.outputs[output].rank(), 3));
  return scores.ok() && scores->size() > 0 &&
         std::ranges::all_of(scores->values<float>(),
                             [](float x) { return std::isnan(x); });
}

}  // namespace

absl::StatusOr<std::vector<Detection>> ReadBoxAnswers(const HeadRun& run) {
  const DetectorSpec& spec = run.spec;
  ASSIGN_OR_RETURN(
      const std::vector<Candidate> candidates,
      ReadCandidates(spec, run.outputs, run.model.output_scales,
                     std::ssize(run.model.labels), run.row, run.geometry));
  if (candidates.empty() && AreAllScoresNan(run))
    return Invalid("its scores are NaN");
  Tensor boxes;
  if (spec.extra != BoxExtra::kNone) {
    ASSIGN_OR_RETURN(
        boxes, run.Floats(spec.boxes_output,
                          std::max(run.outputs[spec.boxes_output].rank(), 3)));
  }
  const ExtraValues extras(spec, std::move(boxes));
  if (spec.extra == BoxExtra::kAngle)
    return ReadRotated(run, candidates, extras);
  Tensor prototypes;
  if (spec.extra == BoxExtra::kMask) {
    ASSIGN_OR_RETURN(prototypes, ReadPrototypes(run));
  }
  // A box whose mask is empty is left out, and the next takes its place.
  const bool has_masks = spec.extra == BoxExtra::kMask;
  ASSIGN_OR_RETURN(
      const std::vector<Candidate> kept,
      SelectBest(candidates, has_masks ? spec.max_boxes : run.top_k,
                 spec.nms_iou));
  std::vector<Detection> detections;
  detections.reserve(kept.size());
  size_t mask_counts = 0;
  for (const Candidate& candidate : kept) {
    Detection detection = run.DetectionOf(candidate);
    if (spec.extra == BoxExtra::kKeypoints) {
      ASSIGN_OR_RETURN(const std::vector<float> values, extras.Of(candidate));
      detection.keypoints = KeypointsOf(values, run);
    } else if (spec.extra == BoxExtra::kMask) {
      const Box& box = candidate.box;
      if (box.x_min > box.x_max || box.y_min > box.y_max) continue;
      ASSIGN_OR_RETURN(const std::vector<float> weights, extras.Of(candidate));
      ASSIGN_OR_RETURN(detection.mask,
                       MaskInBox(run, prototypes, weights, detection.box));
      if (!detection.mask) continue;
      RETURN_IF_ERROR(
          CheckMaskCounts(mask_counts += detection.mask->counts.size()));
    }
    detections.push_back(std::move(detection));
    if (std::cmp_equal(detections.size(), run.top_k)) break;
  }
  return detections;
}

}  // namespace inferry
