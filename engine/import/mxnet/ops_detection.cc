// Anchors, box decoding, non-maximum suppression, and pooling of regions.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/mxnet/boxes.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr size_t kMaxAnchorKinds = 256;

// It has the length of `otherwise` even after an error.
std::vector<double> FixedFloats(NodeView& n, const char* name,
                                const std::vector<double>& otherwise) {
  std::vector<double> values = n.Floats(name, otherwise);
  if (values.size() == otherwise.size()) return values;
  n.Refuse(name, absl::StrCat(otherwise.size(), " numbers"));
  return otherwise;
}

std::vector<double> AnchorKinds(NodeView& n, const char* name,
                                const std::vector<double>& otherwise) {
  std::vector<double> values = n.Floats(name, otherwise);
  if (!values.empty() && values.size() <= kMaxAnchorKinds) return values;
  n.Refuse(name, absl::StrCat("1 to ", kMaxAnchorKinds, " numbers"));
  return otherwise;
}

// "center" is true, and "corner" false.
bool HasCentres(NodeView& n, const char* name, bool otherwise) {
  return otherwise
             ? n.Choice<bool>(name, {{"center", true}, {"corner", false}})
             : n.Choice<bool>(name, {{"corner", false}, {"center", true}});
}

// [height, width, 1, 2] of each cell's x and y, from 0.
Value Cells(Builder& b, const Dim& height, const Dim& width, DType dtype) {
  const auto along = [&](const Dim& count, int axis) {
    return Expand(b, b.Cast(Positions(b, count, axis, 4), dtype),
                  {height, width, 1, 1});
  };
  return Concat(b, {along(width, 1), along(height, 0)}, 3);
}

// One column of a table, as [pictures, rows].
Value Column(Builder& b, Value table, int64_t column) {
  return Squeeze(b, Columns(b, table, column), {-1});
}

// The `count` rows with the highest scores[pictures, rows], best first.
Value BestRows(Builder& b, Value table, Value scores, const Dim& count) {
  const Values best = b.EmitAll(op::TopK{1, count}, {scores});
  return best.empty() ? Value{} : RowsAt(b, table, best[1]);
}

Value MultiBoxPrior(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const std::vector<double> sizes = AnchorKinds(n, "sizes", {1});
  const std::vector<double> ratios = AnchorKinds(n, "ratios", {1});
  const std::vector<double> steps = FixedFloats(n, "steps", {-1, -1});
  const std::vector<double> offsets = FixedFloats(n, "offsets", {0.5, 0.5});
  if (!CheckRank(b, x, 4)) return {};
  std::vector<double> shapes;
  const auto add_shape = [&](double size, double ratio) {
    shapes.insert(shapes.end(),
                  {size * std::sqrt(ratio), size / std::sqrt(ratio)});
  };
  for (const double size : sizes) add_shape(size, ratios[0]);
  for (size_t i = 1; i < ratios.size(); ++i) add_shape(sizes[0], ratios[i]);

  const Dim height = b.dim(x, 2);
  const Dim width = b.dim(x, 3);
  const Value sides = b.Cast(b.FromSizes({width, height}), DType::kF32);
  const Value step = steps[0] > 0 && steps[1] > 0
                         ? Numbers(b, sides, {steps[1], steps[0]})
                         : b.Div(b.ScalarLike(sides, 1), sides);
  const Value centres =
      b.Mul(b.Add(Cells(b, height, width, DType::kF32),
                  Numbers(b, sides, {offsets[1], offsets[0]})),
            step);
  // Sizes are fractions of the height, on both axes.
  const Dim kinds = std::ssize(shapes) / 2;
  const Value extents = b.Mul(b.Reshape(Numbers(b, sides, shapes), {kinds, 2}),
                              b.Div(Columns(b, sides, 1), sides));
  Value anchors = b.Reshape(ToCorners(b, {centres, extents}),
                            {1, height * width * kinds, 4});
  if (n.Flag("clip")) anchors = b.Apply(UnaryKind::kClamp, anchors, 0, 1);
  return b.Cast(anchors, b.dtype(x));
}

// Sorts the best rows of `found` to its front, and gives the class -1 to those
// of them that are suppressed. The rest keep their place, with that class too.
Value SuppressInPlace(Builder& b, Value found, const Dim& count, float overlap,
                      bool across_classes) {
  const Value best = BestRows(b, found, Column(b, found, 1), count);
  const Value ids = Column(b, best, 0);
  const Value groups =
      across_classes ? b.Apply(UnaryKind::kClamp, ids, -1, 0) : ids;
  const Value survives =
      b.Emit(op::Survivors{overlap},
             {Columns(b, best, 2, 4), b.Cast(groups, DType::kI64)});
  const Dim others = b.dim(found, 1) - count;
  const Value new_ids =
      PadWith(b, b.Select(survives, ids, b.ScalarLike(ids, -1)), {0, 0},
              {0, others}, -1);
  const Value rows =
      others == 0 ? best
                  : Concat(b, {best, SliceAxis(b, found, 1, count, others)}, 1);
  return Concat(b, {Unsqueeze(b, new_ids, {2}), Columns(b, rows, 1, 5)}, 2);
}

Value MultiBoxDetection(Builder& b, NodeView& n) {
  const Value probabilities = n.Input(0);
  const Value anchors = n.Input(2);
  const std::vector<double> variances =
      FixedFloats(n, "variances", {0.1, 0.1, 0.2, 0.2});
  const auto overlap = static_cast<float>(n.Float("nms_threshold", 0.5));
  const int64_t top = n.Int("nms_topk", -1);
  const bool across_classes = n.Flag("force_suppress");
  n.Ignore({"background_id"});  // MXNet always takes class 0.
  if (!CheckRank(b, probabilities, 3, 3) || !CheckRank(b, anchors, 3, 3))
    return {};
  const Dim pictures = b.dim(probabilities, 0);
  const Dim classes = b.dim(probabilities, 1) - 1;
  const Dim count = b.dim(probabilities, 2);
  if (classes == 0)
    return b.Fail(Invalid("there is no class but the background"));

  const Value deltas = b.Mul(b.Reshape(n.Input(1), {pictures, count, 4}),
                             Numbers(b, anchors, variances));
  Value boxes = ToCorners(
      b, ApplyDeltas(b, FromCorners(b, b.Reshape(anchors, {1, count, 4})),
                     deltas));
  if (n.Flag("clip", true)) boxes = b.Apply(UnaryKind::kClamp, boxes, 0, 1);

  const Value by_class =
      Columns(b, b.Transpose(probabilities, {0, 2, 1}), 1, classes);
  const Value scores = Reduce(b, ReduceKind::kMax, by_class, {2});
  const Value ids =
      Reduce(b, ReduceKind::kMin,
             b.Select(Equal(b, by_class, scores),
                      b.Cast(Positions(b, classes, 2, 3), b.dtype(scores)),
                      b.ScalarLike(scores, kInfinity)),
             {2});
  const Value passes = b.Apply(BinaryKind::kLessOrEqual,
                               b.ScalarLike(scores, n.Float("threshold", 0.01)),
                               Squeeze(b, scores, {2}));
  const Value found =
      MoveToFront(b, Concat(b, {ids, scores, boxes}, 2), passes);
  if (overlap <= 0 || overlap > 1) return found;
  // This operator alone also suppresses at exactly the threshold.
  return SuppressInPlace(b, found, top > 0 ? Min(count, top) : count,
                         std::nextafter(overlap, 0.0F), across_classes);
}

// MXNet takes any box whose first number is negative for an unused row, and
// leaves it as it is.
Value ConvertBoxes(Builder& b, Value table, int64_t first, bool to_centres) {
  const Value boxes = Columns(b, table, first, 4);
  const CentreAndSize parts =
      to_centres ? FromCorners(b, boxes) : SplitCentres(b, boxes);
  const Value converted = to_centres ? Concat(b, {parts.centre, parts.size}, 2)
                                     : ToCorners(b, parts);
  const Value is_unused = Less(b, Columns(b, boxes, 0), b.ScalarLike(boxes, 0));
  return Concat(
      b,
      {Columns(b, table, 0, first), b.Select(is_unused, boxes, converted),
       Columns(b, table, first + 4, b.dim(table, 2) - first - 4)},
      2);
}

Value BoxNms(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const auto overlap = static_cast<float>(n.Float("overlap_thresh", 0.5));
  const Value least = b.ScalarLike(x, n.Float("valid_thresh", 0));
  const int64_t top = n.Int("topk", -1);
  const int64_t box_column = n.Int("coord_start", 2);
  const int64_t score_column = n.Int("score_index", 1);
  const int64_t id_column = n.Int("id_index", -1);
  const Value background =
      b.ScalarLike(x, static_cast<double>(n.Int("background_id", -1)));
  const bool by_class = !n.Flag("force_suppress") && id_column >= 0;
  const bool takes_centres = HasCentres(n, "in_format", false);
  const bool gives_centres = HasCentres(n, "out_format", false);
  if (!CheckRank(b, x, 2)) return {};
  if (top == 0) return x;

  const Dims dims = b.dims(x);
  const Dim rows = b.dim(x, -2);
  const Dim count = top > 0 ? Min(rows, top) : rows;
  const Value table =
      b.Reshape(x, {Product(dims, 0, dims.size() - 2), rows, dims.back()});
  const Value excluded = b.ScalarLike(x, -kInfinity);
  const auto valid_scores = [&](Value part) {
    const Value all = Column(b, part, score_column);
    const Value scores = b.Select(Less(b, least, all), all, excluded);
    if (id_column < 0) return scores;
    return b.Select(Equal(b, Column(b, part, id_column), background), excluded,
                    scores);
  };
  const Value best = BestRows(b, table, valid_scores(table), count);

  // Any id but the background's is a class, so none may stay negative.
  Value groups = b.Scalar(DType::kI64, 0);
  if (by_class) {
    const Value ids = b.Cast(Column(b, best, id_column), DType::kI32);
    groups = Shifted(b, b.Cast(ids, DType::kI64), kMaxElements + 1);
  }
  groups = b.Select(Less(b, excluded, valid_scores(best)), groups,
                    b.Scalar(DType::kI64, -1));
  Value corners = Columns(b, best, box_column, 4);
  if (takes_centres) corners = ToCorners(b, SplitCentres(b, corners));
  Value kept =
      MoveToFront(b, best, b.Emit(op::Survivors{overlap}, {corners, groups}));
  if (takes_centres != gives_centres)
    kept = ConvertBoxes(b, kept, box_column, gives_centres);
  return b.Reshape(PadWith(b, kept, {0, 0, 0}, {0, rows - count, 0}, -1), dims);
}

Value BoxDecode(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Value spreads = Numbers(b, x,
                                {n.Float("std0", 1), n.Float("std1", 1),
                                 n.Float("std2", 1), n.Float("std3", 1)});
  if (!CheckRank(b, x, 3, 3) || !CheckSize(b, "the last size", b.dim(x, 2), 4))
    return {};
  const Value anchors = b.Reshape(n.Input(1), {1, b.dim(x, 1), 4});
  return ToCorners(
      b, ApplyDeltas(b,
                     HasCentres(n, "format", true) ? SplitCentres(b, anchors)
                                                   : FromCorners(b, anchors),
                     b.Mul(x, spreads), n.Float("clip", -1)));
}

// The operands of a core operation on regions, from maps and rows of a
// picture's number and a box.
Values RegionOperands(Builder& b, NodeView& n) {
  const Value regions = n.Input(1);
  CheckRank(b, n.Input(0), 4, 4);
  CheckRank(b, regions, 2, 2);
  CheckSize(b, "the length of a region", b.dim(regions, 1), 5);
  return {ToChannelsLast(b, n.Input(0)), Columns(b, regions, 1, 4),
          b.Cast(Column(b, regions, 0), DType::kI64)};
}

Shape PooledSize(NodeView& n) {
  if (!n.Has("pooled_size")) n.Refuse("pooled_size", "a height and a width");
  return WindowNumbers(n, "pooled_size", 2, 1);
}

Value RoiPooling(Builder& b, NodeView& n) {
  const Shape size = PooledSize(n);
  const auto scale = static_cast<float>(n.Float("spatial_scale"));
  return ToChannelsFirst(
      b, b.Emit(op::RoiPool{size[0], size[1], scale}, RegionOperands(b, n)));
}

Value RoiAlign(Builder& b, NodeView& n) {
  const Shape size = PooledSize(n);
  const double scale = n.Float("spatial_scale");
  if (!(scale > 0)) return n.Refuse("spatial_scale", "a number above 0");
  // A region of a negative picture is unused. Off the map, it gives zeros.
  constexpr double kOffTheMap = -16;
  Values operands = RegionOperands(b, n);
  const Value zero = b.Scalar(DType::kI64, 0);
  operands[1] =
      b.Select(Unsqueeze(b, Less(b, operands[2], zero), {1}),
               b.ScalarLike(operands[1], kOffTheMap / scale), operands[1]);
  operands[2] = b.Apply(BinaryKind::kMax, operands[2], zero);
  const int64_t samples = std::max<int64_t>(n.Int("sample_ratio", -1), 0);
  const Value pooled = ToChannelsFirst(
      b,
      b.Emit(op::RoiAlign{size[0], size[1], samples, scale, n.Flag("aligned")},
             operands));
  if (!n.Flag("position_sensitive")) return pooled;
  // Each bin has channels of its own: a diagonal of the channels and the bins.
  const int64_t bins = size[0] * size[1];
  const Dim regions = b.dim(pooled, 0);
  const Dim channels = FloorDiv(b.dim(pooled, 1), bins);
  const Value squares =
      b.Reshape(pooled, {regions, channels, Dim(bins) * bins});
  return b.Reshape(SliceAxis(b, squares, 2, 0, bins, bins + 1),
                   {regions, channels, size[0], size[1]});
}

// Faster R-CNN's anchors of one cell, as widths and heights in whole pixels.
std::vector<double> ProposalShapes(NodeView& n, double stride) {
  std::vector<double> shapes;
  const std::vector<double> scales = AnchorKinds(n, "scales", {4, 8, 16, 32});
  for (const double wide_ratio : AnchorKinds(n, "ratios", {0.5, 1, 2})) {
    // In f32, whose rounding decides the whole numbers.
    const auto ratio = static_cast<float>(wide_ratio);
    const auto area = static_cast<float>(stride * stride);
    const float width = std::floor(std::sqrt(std::floor(area / ratio)) + 0.5F);
    const float height = std::floor(width * ratio + 0.5F);
    for (const double scale : scales)
      shapes.insert(shapes.end(), {width * scale, height * scale});
  }
  return shapes;
}

// A table with a row of a box and a score for each anchor. Both corners are
// pixels inside the box. The score is -1 if the box is small, or on padding.
Value ProposedBoxes(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const auto stride = static_cast<double>(PositiveInt(n, "feature_stride", 16));
  const std::vector<double> shapes = ProposalShapes(n, stride);
  const Dim kinds = std::ssize(shapes) / 2;
  const Dim pictures = b.dim(x, 0);
  const Dim height = b.dim(x, 2);
  const Dim width = b.dim(x, 3);
  CheckSize(b, "the number of scores of a cell", b.dim(x, 1), 2 * kinds);
  const auto by_anchor = [&](Value maps, int64_t count) {
    return b.Reshape(ToChannelsLast(b, maps),
                     {pictures, height, width, kinds, count});
  };
  const auto corners = [&](const CentreAndSize& boxes) {
    return ToCorners(b, {boxes.centre, Shifted(b, boxes.size, -1)});
  };
  const Value cells = Cells(b, height, width, b.dtype(x));
  const CentreAndSize anchors = {
      Shifted(b, Scaled(b, cells, stride), (stride - 1) / 2),
      b.Reshape(Numbers(b, x, shapes), {kinds, 2})};
  const Value deltas = by_anchor(n.Input(1), 4);
  Value boxes = n.Flag("iou_loss") ? b.Add(corners(anchors), deltas)
                                   : corners(ApplyDeltas(b, anchors, deltas));

  // Each picture's height, width and scale.
  const Value info = b.Reshape(n.Input(2), {pictures, 1, 1, 1, 3});
  const Value sides = Reverse(b, Columns(b, info, 0, 2), 4);
  const Value last_pixels = Shifted(b, Concat(b, {sides, sides}, 4), -1);
  boxes = Relu(b, b.Apply(BinaryKind::kMin, boxes, last_pixels));

  const Value least = Scaled(b, Columns(b, info, 2),
                             static_cast<double>(n.Int("rpn_min_size", 16)));
  const Value shorter =
      Reduce(b, ReduceKind::kMin, FromCorners(b, boxes).size, {4});
  const Value is_small = Less(b, Shifted(b, shorter, 1), least);
  const Value margins = b.Mul(least, Numbers(b, x, {-0.5, -0.5, 0.5, 0.5}));
  boxes = b.Select(is_small, b.Add(boxes, margins), boxes);
  const Value real_cells =
      b.Apply(UnaryKind::kFloor, b.Div(sides, b.ScalarLike(x, stride)));
  const Value room = Reduce(b, ReduceKind::kMin, b.Sub(real_cells, cells), {4});
  const Value is_padding = Less(b, room, b.ScalarLike(x, 1));
  const Value scores =
      b.Select(b.Add(is_small, is_padding), b.ScalarLike(x, -1),
               by_anchor(SliceAxis(b, x, 1, kinds, kinds), 1));
  return b.Reshape(Concat(b, {boxes, scores}, 4),
                   {pictures, height * width * kinds, 5});
}

Value Proposal(Builder& b, NodeView& n) {
  if (!CheckRank(b, n.Input(0), 4, 4) || !CheckRank(b, n.Input(1), 4, 4))
    return {};
  n.Ignore({"output_score"});  // It only hides the second output.
  const int64_t top = n.Int("rpn_pre_nms_top_n", 6000);
  const int64_t wanted = PositiveInt(n, "rpn_post_nms_top_n", 300);
  const auto overlap = static_cast<float>(n.Float("threshold", 0.7));
  const Value all = ProposedBoxes(b, n);
  const Dim pictures = b.dim(all, 0);
  const Dim count = top > 0 ? Min(b.dim(all, 1), top) : b.dim(all, 1);
  const Value best = BestRows(b, all, Column(b, all, 4), count);
  const Value survives =
      b.Emit(op::Survivors{overlap, wanted},
             {b.Add(Columns(b, best, 0, 4), Numbers(b, all, {0, 0, 1, 1})),
              Filled(b, DType::kI64, {pictures, count}, 0)});
  // Too few survivors are repeated.
  const Value total =
      Reduce(b, ReduceKind::kSum, b.Cast(survives, DType::kI64), {1});
  const Value kept =
      RowsAt(b, MoveToFront(b, best, survives),
             b.Apply(BinaryKind::kMod, Positions(b, wanted, 1, 2), total));
  n.SetOutput(1, b.Reshape(Columns(b, kept, 4), {pictures * wanted, 1}));
  const Value numbers =
      Expand(b, b.Cast(Positions(b, pictures, 0, 3), b.dtype(all)),
             {pictures, wanted, 1});
  return b.Reshape(Concat(b, {numbers, Columns(b, kept, 0, 4)}, 2),
                   {pictures * wanted, 5});
}

// In old files, contributed operators have no prefix.
constexpr auto kOperators = std::to_array<Operator>({
    {"_contrib_box_decode", BoxDecode},
    {"_contrib_box_nms _contrib_box_non_maximum_suppression", BoxNms},
    {"_contrib_MultiBoxDetection MultiBoxDetection", MultiBoxDetection},
    {"_contrib_MultiBoxPrior MultiBoxPrior", MultiBoxPrior},
    {"_contrib_Proposal Proposal _contrib_MultiProposal", Proposal},
    {"_contrib_ROIAlign", RoiAlign},
    {"ROIPooling", RoiPooling},
});

}  // namespace

Operators DetectionOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
