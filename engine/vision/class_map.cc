// Semantic segmentation: each pixel of the picture gets the class whose score,
// enlarged bilinearly, is highest there.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "engine/base/pacer.h"
#include "engine/base/probabilities.h"
#include "engine/base/status.h"
#include "engine/model/head_shapes.h"
#include "engine/vision/map_heads.h"

namespace inferry {
namespace {

constexpr float kProbabilityTolerance = 0.03;

absl::Status CheckMap(const Shape& shape, const DetectorSpec& spec,
                      int64_t label_count) {
  if (shape.size() != 4 || std::ranges::count(shape, 0) > 0)
    return MisfitOutput(
        shape, "a map of scores for each class, in the image's layout");
  return CheckLabelCount(shape[spec.has_channels_last ? 3 : 1], label_count);
}

// Without labels, only its proportions can show that a map is laid out
// otherwise than the picture.
absl::Status CheckLayout(const Shape& shape, const DetectorSpec& spec,
                         Size input) {
  const auto distortion = [&](int first_axis) {
    return std::abs(
        std::log2(static_cast<double>(shape[first_axis + 1] * input.height) /
                  static_cast<double>(shape[first_axis] * input.width)));
  };
  const int own = spec.has_channels_last ? 1 : 2;
  if (distortion(own) < distortion(3 - own) + 0.5 || distortion(3 - own) > 0.1)
    return absl::OkStatus();
  return MisfitOutput(
      shape, "a map with its classes on the same axis as the image's channels");
}

// A single map holds the probability of its class. A second class then stands
// for the rest.
class ScoreMaps {
 public:
  ScoreMaps(Tensor scores, bool has_channels_last)
      : scores_(std::move(scores)),
        classes_(scores_.shape()[has_channels_last ? 2 : 0]),
        width_(scores_.shape()[has_channels_last ? 1 : 2]),
        cell_step_(has_channels_last ? classes_ : 1),
        class_step_(has_channels_last ? 1 : cells()) {}

  int64_t classes() const { return classes_; }
  int64_t width() const { return width_; }
  int64_t height() const { return cells() / width_; }

  absl::Status RankCells() {
    std::vector<float> own(std::max<int64_t>(classes_, 2));
    return Pacer().ForEach(
        cells(), 4 * classes_, [&](int64_t cell) -> absl::Status {
          for (size_t c = 0; c < own.size(); ++c)
            own[c] = At(cell, static_cast<int64_t>(c));
          const float sum = std::reduce(own.begin(), own.end());
          if (!std::isfinite(sum)) return Invalid("its scores are not finite");
          const auto best = std::ranges::max_element(own);
          if (std::ranges::min(own) < -kProbabilityTolerance ||
              std::abs(sum - 1) > kProbabilityTolerance) {
            if (classes_ == 1)
              return Invalid("a single map must hold probabilities, but has ",
                             own[0]);
            SoftmaxInPlace(own);
          }
          best_.push_back(static_cast<int>(best - own.begin()));
          certainty_.push_back(*best);
          return absl::OkStatus();
        });
  }

  int BestOf(int64_t cell) const { return best_[cell]; }
  float CertaintyOf(int64_t cell) const { return certainty_[cell]; }

  // `cells` are the top left, top right, bottom left and bottom right.
  int BestBetween(const std::array<int64_t, 4>& cells, float across,
                  float down) const {
    int best = 0;
    float top = -INFINITY;
    for (int c = 0; c < std::max<int64_t>(classes_, 2); ++c) {
      const float score =
          std::lerp(std::lerp(At(cells[0], c), At(cells[1], c), across),
                    std::lerp(At(cells[2], c), At(cells[3], c), across), down);
      if (score > top) best = c;
      top = std::max(top, score);
    }
    return best;
  }

 private:
  int64_t cells() const { return scores_.size() / classes_; }
  float At(int64_t cell, int64_t c) const {
    const float* own = &scores_.values<float>()[cell * cell_step_];
    return c < classes_ ? own[c * class_step_] : 1 - *own;
  }

  Tensor scores_;
  int64_t classes_;
  int64_t width_;
  int64_t cell_step_;
  int64_t class_step_;
  std::vector<int> best_;
  std::vector<float> certainty_;
};

// The pixels of each class.
class ClassAreas {
 public:
  ClassAreas(const HeadRun& run, int64_t classes)
      : run_(run), classes_(classes) {}

  size_t counts() const { return counts_; }

  void Add(int class_id, ColumnRun pixels, float certainty) {
    if (class_id >= classes_ || class_id == run_.spec.background_class) return;
    Area& area =
        areas_
            .try_emplace(class_id, Area{MaskWriter(run_.geometry.picture),
                                        pixels.x, pixels.top})
            .first->second;
    counts_ -= area.mask.count();
    area.mask.Add(pixels);
    counts_ += area.mask.count();
    area.top = std::min(area.top, pixels.top);
    area.right = pixels.x + 1;
    area.bottom = std::max(area.bottom, pixels.bottom);
    area.pixels += pixels.bottom - pixels.top;
    area.certainty +=
        static_cast<double>(certainty) * (pixels.bottom - pixels.top);
  }

  std::vector<Detection> Finish() {
    std::vector<Candidate> found;
    for (const auto& [id, area] : areas_) {
      const auto score = static_cast<float>(area.certainty / area.pixels);
      if (score >= run_.spec.min_score)
        found.push_back({.score = score, .class_id = id});
    }
    std::vector<Detection> detections;
    for (const Candidate& best :
         Best(found, run_.top_k > 0 ? run_.top_k : found.size())) {
      Area& area = areas_.at(best.class_id);
      Detection& detection = detections.emplace_back(run_.DetectionOf(best));
      detection.box = {
          static_cast<float>(area.left), static_cast<float>(area.top),
          static_cast<float>(area.right), static_cast<float>(area.bottom)};
      detection.mask = std::move(area.mask).Finish();
    }
    return detections;
  }

 private:
  struct Area {
    MaskWriter mask;
    int left;
    int top;
    int right = 0;
    int bottom = 0;
    double pixels = 0;
    double certainty = 0;  // Summed over them.
  };

  const HeadRun& run_;
  const int64_t classes_;
  std::map<int, Area> areas_;
  size_t counts_ = 0;
};

void AddColumn(const ScoreMaps& maps, int x, const CellGap& columns,
               float share, const MapAxis& down, ClassAreas& areas) {
  for (const CellGap& rows : down.gaps) {
    const int64_t upper = rows.first * maps.width();
    const int64_t lower = rows.second * maps.width();
    const std::array cells = {upper + columns.first, upper + columns.second,
                              lower + columns.first, lower + columns.second};
    float certainty = 0;
    bool agree = true;
    for (const int64_t cell : cells) {
      certainty += maps.CertaintyOf(cell) / cells.size();
      agree &= maps.BestOf(cell) == maps.BestOf(cells[0]);
    }
    // A class that wins at all four corners wins between them.
    if (agree)
      areas.Add(maps.BestOf(cells[0]), {x, rows.begin, rows.end}, certainty);
    for (int y = rows.begin; !agree && y < rows.end; ++y)
      areas.Add(maps.BestBetween(cells, share, down.ShareAt(y)), {x, y, y + 1},
                certainty);
  }
}

}  // namespace

absl::Status FitClassMap(const Model& model, DetectorSpec& spec) {
  return CheckMap(model.outputs[spec.boxes_output].shape, spec,
                  std::ssize(model.labels));
}

absl::StatusOr<std::vector<Detection>> ReadClassMap(const HeadRun& run) {
  const int output = run.spec.boxes_output;
  RETURN_IF_ERROR(CheckMap(run.outputs[output].shape(), run.spec,
                           std::ssize(run.model.labels)));
  if (run.model.labels.empty())
    RETURN_IF_ERROR(
        CheckLayout(run.outputs[output].shape(), run.spec, run.geometry.input));
  ASSIGN_OR_RETURN(Tensor scores, run.Floats(output, 4));
  ScoreMaps maps(std::move(scores), run.spec.has_channels_last);
  RETURN_IF_ERROR(maps.RankCells());
  const Size size = run.geometry.picture;
  const MapAxis across =
      SampleAlong(&Size::width, run.geometry, maps.width(), 0, size.width);
  const MapAxis down =
      SampleAlong(&Size::height, run.geometry, maps.height(), 0, size.height);
  ClassAreas areas(run, maps.classes());
  Pacer pacer;
  for (const CellGap& gap : across.gaps) {
    for (int x = gap.begin; x < gap.end; ++x) {
      AddColumn(maps, x, gap, across.ShareAt(x), down, areas);
      RETURN_IF_ERROR(CheckMaskCounts(areas.counts()));
      RETURN_IF_ERROR(pacer.Spend(size.height * maps.classes()));
    }
  }
  return areas.Finish();
}

}  // namespace inferry
