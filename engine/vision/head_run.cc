#include "engine/vision/head_run.h"

#include <algorithm>

#include "engine/base/status.h"
#include "engine/vision/head_reader.h"

namespace inferry {

absl::StatusOr<Tensor> HeadRun::Floats(int output, int rank_with_batch) const {
  const bool has_batch = outputs[output].rank() == rank_with_batch;
  ASSIGN_OR_RETURN(
      const Tensor floats,
      FloatsOfRow(outputs[output], ScaleAt(model.output_scales, output),
                  has_batch, row));
  return has_batch ? floats.Reshaped(
                         {floats.shape().begin() + 1, floats.shape().end()})
                   : floats;
}

Detection HeadRun::DetectionOf(const Candidate& candidate) const {
  return {
      .class_id = candidate.class_id,
      .class_name =
          model.labels.empty() ? "" : model.labels[candidate.class_id],
      .probability = candidate.score,
      .box = ClipTo(geometry.picture,
                    ToPicturePixels(candidate.box, spec.box_units, geometry))};
}

MapAxis SampleAlong(int Size::* side, const Geometry& geometry, int64_t cells,
                    int begin, int end) {
  const double scale =
      static_cast<double>(geometry.resized.*side) / geometry.picture.*side;
  const int offset = side == &Size::width ? geometry.left : geometry.top;
  // The cells of the padding are left out.
  const int64_t input = geometry.input.*side;
  const auto least = static_cast<int>(std::max(offset, 0) * cells / input);
  const auto last = static_cast<int>(
      CeilDiv(std::min<int64_t>(offset + geometry.resized.*side, input) * cells,
              input) -
      1);
  MapAxis axis;
  for (int pixel = begin; pixel < end; ++pixel) {
    const double fraction =
        ((pixel + 0.5) * scale + offset) / geometry.input.*side;
    if (fraction < 0 || fraction > 1) continue;
    const double place = std::clamp<double>(
        fraction * static_cast<double>(cells) - 0.5, least, last);
    const int first = static_cast<int>(place);
    if (axis.gaps.empty() || axis.gaps.back().first != first)
      axis.gaps.push_back({pixel, pixel, first, std::min(first + 1, last)});
    ++axis.gaps.back().end;
    axis.shares.push_back(static_cast<float>(place - first));
  }
  return axis;
}

absl::Status CheckMaskCounts(size_t counts) {
  if (counts <= kMaxMaskCounts) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the picture's masks need more than ", kMaxMaskCounts,
      " run lengths; send a smaller picture, or ask for fewer objects"));
}

}  // namespace inferry
