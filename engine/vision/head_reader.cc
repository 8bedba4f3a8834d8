#include "engine/vision/head_reader.h"

#include <algorithm>

#include "engine/base/status.h"
#include "engine/model/detector_head.h"
#include "engine/tensor/box_filter.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

constexpr float kMaxClassId = 1 << 24;
// A request may ask for fainter boxes, but those are often noise.
constexpr float kFairlySure = 0.1;

Box ToCorners(const HeadReader::RawBox& box, BoxOrder order) {
  const auto [a, b, c, d] = box;
  switch (order) {
    case BoxOrder::kXYXY:
      break;
    case BoxOrder::kYXYX:
      return {b, a, d, c};
    case BoxOrder::kCXCYWH:
      return {a - c / 2, b - d / 2, a + c / 2, b + d / 2};
    case BoxOrder::kXYWH:
      return {a, b, a + c, b + d};
  }
  return {a, b, c, d};
}

}  // namespace

absl::StatusOr<Tensor> FloatsOfRow(const Tensor& output,
                                   const std::optional<LevelScale>& scale,
                                   bool has_batch_axis, int64_t row) {
  if (row < 0 || row >= (has_batch_axis ? output.shape()[0] : 1)) {
    return Invalid("the output ", TypeString(output),
                   " has no row for picture ", row);
  }
  ASSIGN_OR_RETURN(
      Tensor floats,
      ConvertTo(DType::kF32, has_batch_axis ? output.Rows(row, 1) : output));
  // Integers have been copied, so the output itself stays as it is.
  if (scale && IsInteger(output.dtype())) {
    for (float& x : floats.mutable_values<float>())
      x = (x - scale->zero) * scale->scale;
  }
  return floats;
}

HeadReader::HeadReader(const DetectorSpec& spec, int64_t label_count,
                       const Geometry& geometry)
    : spec_(spec),
      label_count_(label_count),
      input_(geometry.input),
      spread_(spec, geometry) {}

absl::Status HeadReader::Load(std::span<const Tensor> outputs,
                              const LevelScales& scales, int64_t row) {
  const bool batched = outputs[spec_.boxes_output].rank() > 2;
  is_one_list_ = !batched || outputs[spec_.boxes_output].shape()[0] == 1;
  for (const auto& [place, rows] : {std::pair{spec_.boxes_output, &boxes_},
                                    {spec_.scores_output, &scores_},
                                    {spec_.labels_output, &labels_}}) {
    if (place < 0) continue;
    ASSIGN_OR_RETURN(
        Tensor floats,
        FloatsOfRow(outputs[place], ScaleAt(scales, place), batched, row));
    *rows = Rows(std::move(floats));
  }
  count_ = spec_.head->has_box_columns ? boxes_.columns() : boxes_.size();
  if (spec_.count_output < 0) return absl::OkStatus();
  const Tensor& counts = outputs[spec_.count_output];
  ASSIGN_OR_RETURN(const Tensor count,
                   FloatsOfRow(counts, ScaleAt(scales, spec_.count_output),
                               counts.rank() > 0, row));
  if (count.size() != 1) {
    return Invalid("the count output is ", TypeString(counts),
                   "; expected one number for each picture");
  }
  count_ = std::clamp<int64_t>(ToVector<int64_t>(count)[0], 0,
                               static_cast<int64_t>(count_));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Candidate>> HeadReader::Read(
    std::span<const Tensor> outputs, const LevelScales& scales, int64_t row) {
  RETURN_IF_ERROR(Load(outputs, scales, row));
  sample_mask_ = BoxFilter::SampleMask(count_);
  spec_.head->decode(*this);
  RETURN_IF_ERROR(status_);
  RETURN_IF_ERROR(spread_.Check());
  return std::move(found_);
}

void HeadReader::RefuseScore(float score) {
  if (!status_.ok()) return;
  status_ = Invalid("a box has the score ", score,
                    ", which is no probability; the network needs another "
                    "head",
                    spec_.scores_output < 0 ? "" : " or scores_output");
}

void HeadReader::Survey(size_t row, const RawBox& raw, float score) {
  if (IsSampled(row) && score > 0 && !std::ranges::all_of(raw, IsFiller))
    spread_.AddRow(ToCorners(raw, spec_.box_order));
}

void HeadReader::Add(size_t row, const RawBox& raw, float score,
                     size_t class_id) {
  if (!Passes(score) || spec_.background_class == class_id) return;
  const Box box = ToCorners(raw, spec_.box_order);
  if (std::isnan(box.x_max - box.x_min) || std::isnan(box.y_max - box.y_min))
    return;
  if (score >= kFairlySure) spread_.AddAnswer(box);
  found_.push_back(
      {box, score, static_cast<int>(class_id), static_cast<int>(row)});
}

void HeadReader::AddLabelled(size_t row, const RawBox& box, float score,
                             float label) {
  if (label < 0) return;
  CheckScore(score);
  Survey(row, box, score);
  if (!Passes(score) || !status_.ok()) return;
  if (label != std::trunc(label) || label > kMaxClassId) {
    status_ = Invalid("a box has the class ", label, ", which is no id");
  } else if (label_count_ > 0 && label >= static_cast<float>(label_count_)) {
    status_ =
        Invalid("a box has the class ", label, ", but there are only ",
                label_count_, " labels; see \"labels\" or \"label_names\"");
  } else {
    Add(row, box, score, static_cast<size_t>(label));
  }
}

void HeadReader::AddBestClass(size_t row, const RawBox& box, Floats scores,
                              float objectness) {
  CheckScores(scores);
  const auto best = std::ranges::max_element(scores);
  // The product of two fillers is no score.
  const float score = std::max(objectness, 0.F) * *best;
  Survey(row, box, score);
  Add(row, box, score, best - scores.begin());
}

}  // namespace inferry
