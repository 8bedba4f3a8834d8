// YuNet and SCRFD: faces with five landmarks, from a grid for each stride.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <utility>

#include "engine/base/probabilities.h"
#include "engine/base/status.h"
#include "engine/model/head_shapes.h"
#include "engine/vision/map_heads.h"

namespace inferry {
namespace {

constexpr int kLandmarks = 5;
constexpr int64_t kLandmarkValues = int64_t{2} * kLandmarks;

// The faces that pass, before suppression.
class FaceList {
 public:
  explicit FaceList(const HeadRun& run) : run_(run) {}

  bool Passes(float score) const {
    return score >= run_.spec.min_score && score > 0;
  }

  // `landmarks`, which may be null, are in strides from `anchor`.
  void Add(const Box& box, float score, Point anchor, float stride,
           const float* landmarks) {
    std::vector<Keypoint> points;
    float sum = AreaOf(box);
    for (int i = 0; landmarks != nullptr && i < kLandmarks;
         ++i, landmarks += 2) {
      const Point place = {anchor.x + landmarks[0] * stride,
                           anchor.y + landmarks[1] * stride};
      points.push_back(
          {ToPicturePixels(place, BoxUnits::kInputPixels, run_.geometry)});
      sum += place.x + place.y;
    }
    if (!std::isfinite(sum)) return;
    faces_.push_back({box, score, 0, static_cast<int>(faces_.size())});
    landmarks_.push_back(std::move(points));
  }

  absl::StatusOr<std::vector<Detection>> Finish() {
    ASSIGN_OR_RETURN(const std::vector<Candidate> kept,
                     SelectBest(faces_, run_.top_k, run_.spec.nms_iou));
    std::vector<Detection> detections;
    for (const Candidate& face : kept) {
      detections.push_back(run_.DetectionOf(face));
      detections.back().keypoints = std::move(landmarks_[face.row]);
    }
    return detections;
  }

 private:
  const HeadRun& run_;
  std::vector<Candidate> faces_;
  std::vector<std::vector<Keypoint>> landmarks_;
};

absl::Status CheckProbabilities(const Tensor& scores) {
  const std::span<const float> all = scores.values<float>();
  const auto odd = std::ranges::find_if_not(all, IsProbability);
  if (odd == all.end()) return absl::OkStatus();
  return Invalid("a face has the score ", *odd, ", which is no probability");
}

Size GridOf(Size input, int stride) {
  return {static_cast<int>(CeilDiv(input.width, stride)),
          static_cast<int>(CeilDiv(input.height, stride))};
}

Point AnchorOf(int64_t cell, Size grid, int stride) {
  const int64_t row = cell / grid.width;
  return {static_cast<float>(cell % grid.width * stride),
          static_cast<float>(row * stride)};
}

struct YuNetPart {
  const char* name;
  int64_t values;  // For each cell.
};
constexpr auto kYuNetParts = std::to_array<YuNetPart>(
    {{"cls", 1}, {"obj", 1}, {"bbox", 4}, {"kps", kLandmarkValues}});

absl::StatusOr<int> FindYuNetOutput(const Model& model, const YuNetPart& part,
                                    int stride) {
  const std::string name = absl::StrCat(part.name, "_", stride);
  const auto found = std::ranges::find(model.outputs, name, &DataDesc::name);
  if (found != model.outputs.end()) return found - model.outputs.begin();
  return Invalid("it needs an output \"", name, "\"; the model has ",
                 ListOf(model.outputs));
}

// By the number of values for each anchor.
template <typename Output>
using ScrfdParts = std::map<int64_t, std::vector<Output>>;

template <typename Output>
bool HasScrfdParts(ScrfdParts<Output>& parts, size_t levels) {
  const size_t landmarks = parts[kLandmarkValues].size();
  return parts[1].size() == levels && parts[4].size() == levels &&
         (landmarks == 0 || landmarks == levels) && parts.size() == 3;
}

absl::Status NotScrfd(const Model& model, size_t levels) {
  return Invalid(
      "for each of the ", levels,
      " detector.strides it needs scores [anchors, 1], boxes [anchors, 4] and "
      "perhaps landmarks [anchors, 10]; the model has ",
      ListOf(model.outputs));
}

}  // namespace

absl::Status FitYuNet(const Model& model, DetectorSpec& spec) {
  spec.keypoints = kLandmarks;
  for (const int stride : spec.strides) {
    for (const YuNetPart& part : kYuNetParts)
      RETURN_IF_ERROR(FindYuNetOutput(model, part, stride).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Detection>> ReadYuNet(const HeadRun& run) {
  FaceList faces(run);
  for (const int stride : run.spec.strides) {
    const Size grid = GridOf(run.geometry.input, stride);
    std::array<Tensor, kYuNetParts.size()> parts;
    for (size_t i = 0; i < parts.size(); ++i) {
      ASSIGN_OR_RETURN(const int output,
                       FindYuNetOutput(run.model, kYuNetParts[i], stride));
      ASSIGN_OR_RETURN(parts[i], run.Floats(output, 3));
      if (parts[i].shape() != Shape{grid.area(), kYuNetParts[i].values})
        return MisfitOutput(parts[i].shape(),
                            "a row for each cell of its stride");
    }
    const auto& [classes, objectness, boxes, landmarks] = parts;
    RETURN_IF_ERROR(CheckProbabilities(classes));
    RETURN_IF_ERROR(CheckProbabilities(objectness));
    const auto size = static_cast<float>(stride);
    for (int64_t cell = 0; cell < grid.area(); ++cell) {
      const float score =
          std::sqrt(std::clamp(classes.values<float>()[cell], 0.F, 1.F) *
                    std::clamp(objectness.values<float>()[cell], 0.F, 1.F));
      if (!faces.Passes(score)) continue;
      const Point anchor = AnchorOf(cell, grid, stride);
      const float* box = &boxes.values<float>()[4 * cell];
      const Point centre = {anchor.x + box[0] * size, anchor.y + box[1] * size};
      const Point reach = {std::exp(box[2]) * size / 2,
                           std::exp(box[3]) * size / 2};
      faces.Add({centre.x - reach.x, centre.y - reach.y, centre.x + reach.x,
                 centre.y + reach.y},
                score, anchor, size,
                &landmarks.values<float>()[kLandmarkValues * cell]);
    }
  }
  return faces.Finish();
}

absl::Status FitScrfd(const Model& model, DetectorSpec& spec) {
  ScrfdParts<const DataDesc*> parts;
  for (const DataDesc& output : model.outputs) {
    const size_t rank = output.shape.size();
    parts[rank == 2 || rank == 3 ? output.shape.back() : 0].push_back(&output);
  }
  if (!HasScrfdParts(parts, spec.strides.size()))
    return NotScrfd(model, spec.strides.size());
  spec.keypoints = parts[kLandmarkValues].empty() ? 0 : kLandmarks;
  std::ranges::sort(spec.strides);
  return absl::OkStatus();
}

// Exports name their outputs at random, so their shapes tell them apart.
absl::StatusOr<std::vector<Detection>> ReadScrfd(const HeadRun& run) {
  const std::vector<int>& strides = run.spec.strides;
  ScrfdParts<Tensor> parts;
  for (int i = 0; i < std::ssize(run.outputs); ++i) {
    ASSIGN_OR_RETURN(Tensor rows, run.Floats(i, 3));
    parts[rows.rank() == 2 ? rows.shape().back() : 0].push_back(
        std::move(rows));
  }
  if (!HasScrfdParts(parts, strides.size()))
    return NotScrfd(run.model, strides.size());
  for (auto& [values, levels] : parts)
    std::ranges::sort(levels, std::greater(), &Tensor::size);
  FaceList faces(run);
  int64_t anchors = 0;  // For each cell.
  for (size_t level = 0; level < strides.size(); ++level) {
    const Size grid = GridOf(run.geometry.input, strides[level]);
    const std::span<const float> scores = parts[1][level].values<float>();
    if (level == 0)
      anchors = std::max<int64_t>(std::ssize(scores) / grid.area(), 1);
    for (const auto& [values, levels] : parts) {
      if (!levels.empty() && levels[level].shape()[0] != anchors * grid.area())
        return MisfitOutput(levels[level].shape(),
                            "as many rows for each cell of each stride");
    }
    RETURN_IF_ERROR(CheckProbabilities(parts[1][level]));
    const auto size = static_cast<float>(strides[level]);
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      if (!faces.Passes(scores[i])) continue;
      const Point anchor = AnchorOf(i / anchors, grid, strides[level]);
      const float* reach = &parts[4][level].values<float>()[4 * i];
      const std::vector<Tensor>& landmarks = parts[kLandmarkValues];
      faces.Add({anchor.x - reach[0] * size, anchor.y - reach[1] * size,
                 anchor.x + reach[2] * size, anchor.y + reach[3] * size},
                scores[i], anchor, size,
                landmarks.empty()
                    ? nullptr
                    : &landmarks[level].values<float>()[kLandmarkValues * i]);
    }
  }
  return faces.Finish();
}

}  // namespace inferry
