#include "engine/vision/heads.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "engine/base/status.h"
#include "engine/model/head_shapes.h"
#include "engine/tensor/convert.h"
#include "engine/vision/box_spread.h"
#include "engine/vision/pixel_loops.h"
#include "engine/vision/probabilities.h"

namespace inferry {
namespace {

using Floats = std::span<const float>;
using RawBox = std::array<float, 4>;

constexpr float kMaxClassId = 1 << 24;
// Rounding, to 8 bits too, leaves a probability within these.
constexpr float kLeastProbability = -0.01;
constexpr float kMostProbability = 1.03;
// A request may ask for fainter boxes, but those are often noise.
constexpr float kFairlySure = 0.1;
// About so many rows are checked besides those that make the answer.
constexpr size_t kSampledRows = 128;

// Unused rows are filled with 0, -1 or minus infinity.
bool IsFiller(float value) { return value <= 0 && value == std::trunc(value); }

bool IsNoProbability(float score) {
  return score > kMostProbability ||
         (score < kLeastProbability && !IsFiller(score));
}

RawBox BoxAt(Floats row, size_t at = 0) {
  return {row[at], row[at + 1], row[at + 2], row[at + 3]};
}

Box ToCorners(const RawBox& box, BoxOrder order) {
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

// One picture's part of an output, in f32 and dequantised.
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

// A tensor as rows of its last axis.
class Rows {
 public:
  Rows() = default;
  explicit Rows(Tensor floats)
      : floats_(std::move(floats)),
        all_(floats_.values<float>()),
        columns_(floats_.rank() > 0 ? floats_.shape().back() : 1) {}

  size_t size() const { return columns_ > 0 ? all_.size() / columns_ : 0; }
  size_t columns() const { return columns_; }
  Floats all() const { return all_; }
  Floats operator[](size_t i) const {
    return all_.subspan(i * columns_, columns_);
  }

 private:
  Tensor floats_;
  Floats all_;
  size_t columns_ = 0;
};

// Collects the candidates of one picture, with a method for each head, and
// checks on the way that the head can be the right one.
class HeadReader {
 public:
  HeadReader(const DetectorSpec& spec, int64_t label_count,
             const Geometry& geometry)
      : spec_(spec), label_count_(label_count), spread_(spec, geometry) {}

  absl::Status Load(std::span<const Tensor> outputs, const LevelScales& scales,
                    int64_t row) {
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
    count_ = spec_.head == Head::kYoloV8 ? boxes_.columns() : boxes_.size();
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

  absl::StatusOr<std::vector<Candidate>> Read(Size input) {
    sample_mask_ = std::bit_ceil(count_ / kSampledRows) - 1;
    switch (spec_.head) {
      case Head::kSsd:
        ReadSsd();
        break;
      case Head::kBoxesScoresLabels:
        ReadBoxesScoresLabels();
        break;
      case Head::kScoresBoxes:
        ReadScoresBoxes();
        break;
      case Head::kYoloV5:
        ReadYoloV5();
        break;
      case Head::kYoloV8:
        ReadYoloV8();
        break;
      case Head::kYoloEndToEnd:
        ReadYoloEndToEnd();
        break;
      case Head::kYoloX:
        ReadYoloX(input);
        break;
      case Head::kDetr:
        ReadDetr();
        break;
      case Head::kRtDetr:
        ReadRtDetr();
        break;
      case Head::kRtDetrRows:
        ReadRtDetrRows();
        break;
    }
    RETURN_IF_ERROR(status_);
    RETURN_IF_ERROR(spread_.Check());
    return std::move(found_);
  }

 private:
  // A score of zero marks an unused row.
  bool Passes(float score) const {
    return score >= spec_.min_score && score > 0;
  }

  bool IsSampled(size_t row) const { return (row & sample_mask_) == 0; }

  void CheckScore(float score) {
    if (!IsNoProbability(score) || !status_.ok()) return;
    status_ = Invalid("a box has the score ", score,
                      ", which is no probability; the network needs another "
                      "head",
                      spec_.scores_output < 0 ? "" : " or scores_output");
  }

  void CheckScores(Floats scores) {
    for (const float score : scores) CheckScore(score);
  }

  // Every row that is sampled comes here, and others may.
  void Survey(size_t row, const RawBox& raw, float score) {
    if (IsSampled(row) && score > 0 && !std::ranges::all_of(raw, IsFiller))
      spread_.AddRow(ToCorners(raw, spec_.box_order));
  }

  void Add(const RawBox& raw, float score, size_t class_id) {
    if (!Passes(score) || spec_.background_class == class_id) return;
    const Box box = ToCorners(raw, spec_.box_order);
    if (std::isnan(box.x_max - box.x_min) || std::isnan(box.y_max - box.y_min))
      return;
    if (score >= kFairlySure) spread_.AddAnswer(box);
    found_.push_back({box, score, static_cast<int>(class_id)});
  }

  // A negative class marks an unused row.
  void AddLabelled(size_t row, const RawBox& box, float score, float label) {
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
      Add(box, score, static_cast<size_t>(label));
    }
  }

  void AddBestClass(size_t row, const RawBox& box, Floats scores,
                    float objectness = 1) {
    CheckScores(scores);
    const auto best = std::ranges::max_element(scores);
    // The product of two fillers is no score.
    const float score = std::max(objectness, 0.F) * *best;
    Survey(row, box, score);
    Add(box, score, best - scores.begin());
  }

  // (class, score, box), after the picture's number if there are 7 columns.
  void ReadSsd() {
    const size_t at = boxes_.columns() - 6;
    for (size_t i = 0; i < count_; ++i) {
      const Floats row = boxes_[i];
      if (at == 1 && (row[0] < 0 || (is_one_list_ && row[0] != 0))) continue;
      AddLabelled(i, BoxAt(row, at + 2), row[at + 1], row[at]);
    }
  }

  void ReadBoxesScoresLabels() {
    for (size_t i = 0; i < count_; ++i) {
      AddLabelled(i, BoxAt(boxes_[i]), scores_.all()[i], labels_.all()[i]);
    }
  }

  void ReadYoloEndToEnd() {
    for (size_t i = 0; i < count_; ++i) {
      AddLabelled(i, BoxAt(boxes_[i]), boxes_[i][4], boxes_[i][5]);
    }
  }

  void ReadScoresBoxes() {
    for (size_t i = 0; i < count_; ++i) {
      const Floats scores = scores_[i];
      CheckScores(scores);
      if (IsSampled(i)) Survey(i, BoxAt(boxes_[i]), std::ranges::max(scores));
      for (size_t c = 0; c < scores.size(); ++c) {
        if (Passes(scores[c])) Add(BoxAt(boxes_[i]), scores[c], c);
      }
    }
  }

  void ReadYoloV5() {
    for (size_t i = 0; i < count_; ++i) {
      const Floats row = boxes_[i];
      CheckScore(row[4]);
      if (Passes(row[4]) || IsSampled(i))
        AddBestClass(i, BoxAt(row), row.subspan(5), row[4]);
    }
  }

  // A box is a column here, so the search goes class by class.
  void ReadYoloV8() {
    std::vector<float> best(count_);
    for (size_t c = 4; c < boxes_.size(); ++c) {
      KeepLarger(boxes_[c].data(), best);
    }
    std::vector<float> scores(boxes_.size() - 4);
    for (size_t i = 0; i < count_; ++i) {
      if (!Passes(best[i]) && !IsSampled(i)) continue;
      for (size_t c = 0; c < scores.size(); ++c) scores[c] = boxes_[c + 4][i];
      CheckScores(scores);
      const RawBox box = {boxes_[0][i], boxes_[1][i], boxes_[2][i],
                          boxes_[3][i]};
      Survey(i, box, best[i]);
      Add(box, best[i], std::ranges::find(scores, best[i]) - scores.begin());
    }
  }

  // A row for each cell of each stride's grid, relative to that cell.
  void ReadYoloX(Size input) {
    size_t cells = 0;
    for (const int stride : spec_.strides) {
      cells += CeilDiv(input.width, stride) * CeilDiv(input.height, stride);
    }
    if (cells != boxes_.size()) {
      status_ = Invalid(
          "the output has ", boxes_.size(), " rows, but detector.strides make ",
          cells, " cells of a ", input.width, "x", input.height, " input");
      return;
    }
    size_t next = 0;
    for (const int stride : spec_.strides) {
      for (int y = 0; y < input.height; y += stride) {
        for (int x = 0; x < input.width; x += stride)
          AddCell(next++, x, y, stride);
      }
    }
  }

  void AddCell(size_t cell, int left, int top, int stride) {
    const Floats row = boxes_[cell];
    CheckScore(row[4]);
    if (!Passes(row[4]) && !IsSampled(cell)) return;
    const auto size = static_cast<float>(stride);
    AddBestClass(cell,
                 {static_cast<float>(left) + row[0] * size,
                  static_cast<float>(top) + row[1] * size,
                  std::exp(row[2]) * size, std::exp(row[3]) * size},
                 row.subspan(5), row[4]);
  }

  // The last logit stands for no object.
  void ReadDetr() {
    std::vector<float> scores;
    for (size_t i = 0; i < count_; ++i) {
      scores.assign(scores_[i].begin(), scores_[i].end());
      SoftmaxInPlace(scores);
      scores.pop_back();
      AddBestClass(i, BoxAt(boxes_[i]), scores);
    }
  }

  // The best pairs of query and class, as many as there are queries.
  void ReadRtDetr() {
    // Safely below the logit of min_score, so that most need no sigmoid.
    const float least = std::log(std::max(spec_.min_score, 0.F)) - 1;
    for (size_t i = 0; i < count_; ++i) {
      const Floats logits = scores_[i];
      if (IsSampled(i))
        Survey(i, BoxAt(boxes_[i]), Sigmoid(std::ranges::max(logits)));
      for (size_t c = 0; c < logits.size(); ++c) {
        if (logits[c] >= least) Add(BoxAt(boxes_[i]), Sigmoid(logits[c]), c);
      }
    }
    found_ = SelectBest(found_, count_, std::nullopt);
  }

  void ReadRtDetrRows() {
    for (size_t i = 0; i < count_; ++i)
      AddBestClass(i, BoxAt(boxes_[i]), boxes_[i].subspan(4));
  }

  const DetectorSpec& spec_;
  const int64_t label_count_;
  BoxSpread spread_;
  size_t sample_mask_ = 0;
  Rows boxes_;
  Rows scores_;
  Rows labels_;
  size_t count_ = 0;  // Of boxes in use.
  // Then the first picture's rows are among those that fill up a fixed batch.
  bool is_one_list_ = false;
  std::vector<Candidate> found_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<std::vector<Candidate>> ReadCandidates(
    const DetectorSpec& spec, std::span<const Tensor> outputs,
    const LevelScales& scales, int64_t label_count, int64_t row,
    const Geometry& geometry) {
  const auto read = [&]() -> absl::StatusOr<std::vector<Candidate>> {
    std::vector<Shape> shapes(outputs.size());
    std::ranges::transform(outputs, shapes.begin(), &Tensor::shape);
    RETURN_IF_ERROR(CheckDetectorShapes(spec, shapes, label_count));
    HeadReader reader(spec, label_count, geometry);
    RETURN_IF_ERROR(reader.Load(outputs, scales, row));
    return reader.Read(geometry.input);
  };
  absl::StatusOr<std::vector<Candidate>> found = read();
  if (found.ok()) return found;
  return Annotate(found.status(), "detector.head " + NameOf(spec.head));
}

absl::StatusOr<std::vector<float>> ReadClassScores(
    const ClassifierSpec& spec, std::span<const Tensor> outputs,
    const LevelScales& scales, int64_t label_count, int64_t row) {
  const Tensor& output = outputs[spec.output];
  RETURN_IF_ERROR(Annotate(CheckClassifierShape(output.shape(), label_count),
                           "classifier.output"));
  ASSIGN_OR_RETURN(const Tensor floats,
                   FloatsOfRow(output, ScaleAt(scales, spec.output),
                               output.rank() > 1, row));
  return ToVector<float>(floats);
}

absl::Status CheckNotActivated(Activation activation,
                               std::span<const float> scores,
                               double tolerance) {
  if (activation == Activation::kNone || scores.size() < 2 ||
      !std::ranges::all_of(scores, [](float x) { return x > 0; }) ||
      std::abs(std::reduce(scores.begin(), scores.end(), 0.0) - 1) >
          tolerance) {
    return absl::OkStatus();
  }
  return Invalid("classifier.activation is ",
                 activation == Activation::kSoftmax ? "softmax" : "sigmoid",
                 ", but the scores are probabilities already; set it to none");
}

}  // namespace inferry
