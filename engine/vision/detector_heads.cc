#include "engine/vision/detector_heads.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "engine/base/probabilities.h"
#include "engine/base/status.h"
#include "engine/model/head_shapes.h"
#include "engine/vision/head_reader.h"
#include "engine/vision/map_heads.h"
#include "engine/vision/pixel_loops.h"

namespace inferry {
namespace {

using Floats = HeadReader::Floats;
using RawBox = HeadReader::RawBox;

RawBox BoxAt(Floats row, size_t at = 0) {
  return {row[at], row[at + 1], row[at + 2], row[at + 3]};
}

// (class, score, box), after the picture's number if there are 7 columns.
void DecodeSsd(HeadReader& r) {
  const size_t at = r.boxes().columns() - 6;
  for (size_t i = 0; i < r.count(); ++i) {
    const Floats row = r.boxes()[i];
    if (at == 1 && (row[0] < 0 || (r.is_one_list() && row[0] != 0))) continue;
    r.AddLabelled(i, BoxAt(row, at + 2), row[at + 1], row[at]);
  }
}

constexpr DetectorHead kSsd = {.name = "ssd",
                               .box_units = BoxUnits::kNormalized,
                               .check_shapes =
                                   [](const HeadShapes& shapes) {
                                     return shapes.RequireRows(
                                         {6, 7}, "[batch, boxes, 6 or 7]");
                                   },
                               .decode = DecodeSsd};

void DecodeBoxesScoresLabels(HeadReader& r) {
  for (size_t i = 0; i < r.count(); ++i) {
    r.AddLabelled(i, BoxAt(r.boxes()[i]), r.scores().all()[i],
                  r.labels().all()[i]);
  }
}

constexpr DetectorHead kBoxesScoresLabels = {
    .name = "boxes_scores_labels",
    .outputs = 3,
    .check_shapes =
        [](const HeadShapes& shapes) { return shapes.RequireThreeLists(); },
    .decode = DecodeBoxesScoresLabels};

absl::Status CheckBoxesAndScores(const HeadShapes& shapes) {
  return shapes.RequireBoxesAndScores(0, "[batch, boxes, classes]");
}

void DecodeScoresBoxes(HeadReader& r) {
  for (size_t i = 0; i < r.count(); ++i) {
    const Floats scores = r.scores()[i];
    r.CheckScores(scores);
    if (r.IsSampled(i))
      r.Survey(i, BoxAt(r.boxes()[i]), std::ranges::max(scores));
    for (size_t c = 0; c < scores.size(); ++c) {
      if (r.Passes(scores[c])) r.Add(i, BoxAt(r.boxes()[i]), scores[c], c);
    }
  }
}

// The background's score is high in almost every box.
BoxFilter FilterByClassScores(const DetectorSpec& spec) {
  return {.output = spec.scores_output,
          .first_score = spec.background_class == 0 ? 1 : 0};
}

constexpr DetectorHead kScoresBoxes = {.name = "scores_boxes",
                                       .outputs = 2,
                                       .box_units = BoxUnits::kNormalized,
                                       .nms_iou = 0.45,
                                       .check_shapes = CheckBoxesAndScores,
                                       .decode = DecodeScoresBoxes,
                                       .filter = FilterByClassScores};

absl::Status CheckRowsWithObjectness(const HeadShapes& shapes) {
  return shapes.RequireClassScores(5, "[batch, boxes, 5 + classes]");
}

BoxFilter FilterByObjectness(const DetectorSpec& spec) {
  return {.output = spec.boxes_output, .first_score = 4, .scores = 1};
}

void DecodeYoloV5(HeadReader& r) {
  for (size_t i = 0; i < r.count(); ++i) {
    const Floats row = r.boxes()[i];
    r.CheckScore(row[4]);
    if (r.Passes(row[4]) || r.IsSampled(i))
      r.AddBestClass(i, BoxAt(row),
                     row.first(row.size() - r.spec().extra_values).subspan(5),
                     row[4]);
  }
}

constexpr DetectorHead kYoloV5 = {.name = "yolov5",
                                  .box_order = BoxOrder::kCXCYWH,
                                  .box_units = BoxUnits::kInputPixels,
                                  .nms_iou = 0.45,
                                  .takes_extras = true,
                                  .covers_grid = true,
                                  .is_shaped_like_yolox = true,
                                  .check_shapes = CheckRowsWithObjectness,
                                  .decode = DecodeYoloV5,
                                  .filter = FilterByObjectness};

// A box is a column here, so the search goes class by class.
void DecodeYoloV8(HeadReader& r) {
  const HeadReader::Rows& all = r.boxes();
  std::vector<float> best(r.count());
  std::vector<float> scores(all.size() - 4 - r.spec().extra_values);
  for (size_t c = 0; c < scores.size(); ++c)
    KeepLarger(all[c + 4].data(), best);
  for (size_t i = 0; i < r.count(); ++i) {
    if (!r.Passes(best[i]) && !r.IsSampled(i)) continue;
    for (size_t c = 0; c < scores.size(); ++c) scores[c] = all[c + 4][i];
    r.CheckScores(scores);
    const RawBox box = {all[0][i], all[1][i], all[2][i], all[3][i]};
    r.Survey(i, box, best[i]);
    r.Add(i, box, best[i], std::ranges::find(scores, best[i]) - scores.begin());
  }
}

BoxFilter FilterColumns(const DetectorSpec& spec) {
  return {.output = spec.boxes_output,
          .has_box_columns = true,
          .first_score = 4,
          .other_values = spec.extra_values};
}

constexpr DetectorHead kYoloV8 = {.name = "yolov8",
                                  .box_order = BoxOrder::kCXCYWH,
                                  .box_units = BoxUnits::kInputPixels,
                                  .nms_iou = 0.45,
                                  .takes_extras = true,
                                  .has_box_columns = true,
                                  .covers_grid = true,
                                  .check_shapes =
                                      [](const HeadShapes& shapes) {
                                        return shapes.RequireClassScores(
                                            4, "[batch, 4 + classes, boxes]");
                                      },
                                  .decode = DecodeYoloV8,
                                  .filter = FilterColumns};

void DecodeYoloEndToEnd(HeadReader& r) {
  for (size_t i = 0; i < r.count(); ++i) {
    const Floats row = r.boxes()[i];
    r.AddLabelled(i, BoxAt(row), row[4], row[5]);
  }
}

constexpr DetectorHead kYoloEndToEnd = {.name = "yolo_end_to_end",
                                        .box_units = BoxUnits::kInputPixels,
                                        .takes_extras = true,
                                        .check_shapes =
                                            [](const HeadShapes& shapes) {
                                              return shapes.RequireRows(
                                                  {6}, "[batch, boxes, 6]");
                                            },
                                        .decode = DecodeYoloEndToEnd};

void AddCell(HeadReader& r, size_t cell, int left, int top, int stride) {
  const Floats row = r.boxes()[cell];
  r.CheckScore(row[4]);
  if (!r.Passes(row[4]) && !r.IsSampled(cell)) return;
  const auto size = static_cast<float>(stride);
  r.AddBestClass(cell,
                 {static_cast<float>(left) + row[0] * size,
                  static_cast<float>(top) + row[1] * size,
                  std::exp(row[2]) * size, std::exp(row[3]) * size},
                 row.subspan(5), row[4]);
}

// A row for each cell of each stride's grid, relative to that cell.
void DecodeYoloX(HeadReader& r) {
  const auto [width, height] = r.input();
  size_t cells = 0;
  for (const int stride : r.spec().strides)
    cells += CeilDiv(width, stride) * CeilDiv(height, stride);
  if (cells != r.boxes().size()) {
    r.Fail(Invalid("the output has ", r.boxes().size(),
                   " rows, but detector.strides make ", cells, " cells of a ",
                   width, "x", height, " input"));
    return;
  }
  size_t next = 0;
  for (const int stride : r.spec().strides) {
    for (int y = 0; y < height; y += stride) {
      for (int x = 0; x < width; x += stride) AddCell(r, next++, x, y, stride);
    }
  }
}

constexpr std::array kUsualStrides = {8, 16, 32};
constexpr DetectorHead kYoloX = {.name = "yolox",
                                 .box_order = BoxOrder::kCXCYWH,
                                 .box_units = BoxUnits::kInputPixels,
                                 .nms_iou = 0.45,
                                 .strides = kUsualStrides,
                                 .check_shapes = CheckRowsWithObjectness,
                                 .decode = DecodeYoloX,
                                 .filter = FilterByObjectness};

// The last logit stands for no object.
void DecodeDetr(HeadReader& r) {
  std::vector<float> scores;
  for (size_t i = 0; i < r.count(); ++i) {
    scores.assign(r.scores()[i].begin(), r.scores()[i].end());
    SoftmaxInPlace(scores);
    scores.pop_back();
    r.AddBestClass(i, BoxAt(r.boxes()[i]), scores);
  }
}

constexpr DetectorHead kDetr = {.name = "detr",
                                .outputs = 2,
                                .box_order = BoxOrder::kCXCYWH,
                                .box_units = BoxUnits::kNormalized,
                                .min_score = 0.5,
                                .check_shapes =
                                    [](const HeadShapes& shapes) {
                                      return shapes.RequireBoxesAndScores(
                                          1, "[batch, boxes, classes + 1]");
                                    },
                                .decode = DecodeDetr};

// The best pairs of query and class, as many as there are queries.
void DecodeRtDetr(HeadReader& r) {
  // Safely below the logit of min_score, so that most need no sigmoid.
  const float least = std::log(std::max(r.spec().min_score, 0.F)) - 1;
  for (size_t i = 0; i < r.count(); ++i) {
    const Floats logits = r.scores()[i];
    const RawBox box = BoxAt(r.boxes()[i]);
    if (r.IsSampled(i)) r.Survey(i, box, Sigmoid(std::ranges::max(logits)));
    for (size_t c = 0; c < logits.size(); ++c) {
      if (logits[c] >= least) r.Add(i, box, Sigmoid(logits[c]), c);
    }
  }
  r.KeepBest(r.count());
}

constexpr DetectorHead kRtDetr = {.name = "rt_detr",
                                  .outputs = 2,
                                  .box_order = BoxOrder::kCXCYWH,
                                  .box_units = BoxUnits::kNormalized,
                                  .min_score = 0.5,
                                  .check_shapes = CheckBoxesAndScores,
                                  .decode = DecodeRtDetr};

void DecodeRtDetrRows(HeadReader& r) {
  for (size_t i = 0; i < r.count(); ++i)
    r.AddBestClass(i, BoxAt(r.boxes()[i]), r.boxes()[i].subspan(4));
}

constexpr DetectorHead kRtDetrRows = {
    .name = "rt_detr_rows",
    .box_order = BoxOrder::kCXCYWH,
    .box_units = BoxUnits::kNormalized,
    .min_score = 0.5,
    .check_shapes =
        [](const HeadShapes& shapes) {
          return shapes.RequireClassScores(4, "[batch, boxes, 4 + classes]");
        },
    .decode = DecodeRtDetrRows};

// The thresholds are those of OpenCV, InsightFace and RapidOCR.
constexpr DetectorHead kYuNet = {.name = "yunet",
                                 .outputs = 0,
                                 .min_score = 0.9,
                                 .nms_iou = 0.3,
                                 .strides = kUsualStrides,
                                 .fit = FitYuNet,
                                 .read = ReadYuNet};
constexpr DetectorHead kScrfd = {.name = "scrfd",
                                 .outputs = 0,
                                 .min_score = 0.5,
                                 .nms_iou = 0.4,
                                 .strides = kUsualStrides,
                                 .fit = FitScrfd,
                                 .read = ReadScrfd};
constexpr DetectorHead kDb = {.name = "db",
                              .min_score = 0.5,
                              .finds_text = true,
                              .fit = FitTextRegions,
                              .read = ReadTextRegions};
constexpr DetectorHead kCtc = {.name = "ctc",
                               .min_score = 0.5,
                               .reads_text = true,
                               .fit = FitCtc,
                               .read = ReadCtc};
constexpr DetectorHead kClassMap = {.name = "class_map",
                                    .min_score = 0,
                                    .fit = FitClassMap,
                                    .read = ReadClassMap};

constexpr std::array kHeads = {kSsd,         kBoxesScoresLabels,
                               kScoresBoxes, kYoloV5,
                               kYoloV8,      kYoloEndToEnd,
                               kYoloX,       kDetr,
                               kRtDetr,      kRtDetrRows,
                               kYuNet,       kScrfd,
                               kDb,          kCtc,
                               kClassMap};

}  // namespace

std::span<const DetectorHead> DetectorHeads() { return kHeads; }

}  // namespace inferry
