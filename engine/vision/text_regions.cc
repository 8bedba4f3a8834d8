// Differentiable binarisation (DB): lines of text, from a map of the
// probability that a pixel lies in the core of one. It follows RapidOCR.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

#include "engine/base/disjoint_sets.h"
#include "engine/base/pacer.h"
#include "engine/base/probabilities.h"
#include "engine/base/status.h"
#include "engine/model/head_shapes.h"
#include "engine/vision/map_heads.h"
#include "engine/vision/polygons.h"

namespace inferry {
namespace {

// In pixels of the map, of the map once grown, and of the picture.
constexpr float kLeastCore = 3;
constexpr float kLeastGrown = 5;
constexpr float kLeastSide = 4;
// Regions whose tops are closer than this are on one line.
constexpr float kLineGap = 10;

absl::Status CheckOneMap(const Shape& shape, const DetectorSpec& spec) {
  const int64_t channels =
      shape.size() == 4 ? shape[spec.has_channels_last ? 3 : 1] : 0;
  if ((channels == 1 || channels == kOpenSize) &&
      std::ranges::count(shape, 0) == 0)
    return absl::OkStatus();
  return MisfitOutput(shape, "one map, in the image's layout");
}

// Pixels [left, right] of row y, in a forest of those that touch.
struct RowRun {
  int y;
  int left;
  int right;
};

// The ends of the rows of each connected region above `threshold`, where each
// such pixel also marks the one to its right and the two below those.
absl::StatusOr<std::vector<std::vector<Point>>> FindCores(const float* map,
                                                          Size size,
                                                          float threshold) {
  std::vector<RowRun> runs;
  DisjointSets regions;
  int above = 0;  // The first run of the row above that may still touch.
  Pacer pacer;
  for (int y = 0; y < size.height; ++y) {
    const float* row = map + int64_t{y} * size.width;
    const float* upper = y > 0 ? row - size.width : row;
    const auto is_set = [&](int x) {
      return row[x] > threshold || upper[x] > threshold;
    };
    const int first = regions.size();
    for (int x = 0; x < size.width; ++x) {
      if (!is_set(x)) continue;
      const int left = x;
      while (x + 1 < size.width && (is_set(x) || is_set(x + 1))) ++x;
      runs.push_back({y, left, x});
      const int run = regions.Add();
      while (above < first && runs[above].right < left - 1) ++above;
      for (int other = above; other < first && runs[other].left <= x + 1;
           ++other) {
        regions.Join(run, other);
      }
    }
    above = first;
    RETURN_IF_ERROR(pacer.Spend(size.width));
  }
  std::vector<std::vector<Point>> cores(runs.size());
  for (int i = 0; i < regions.size(); ++i) {
    for (const int x : {runs[i].left, runs[i].right})
      cores[regions.LeaderOf(i)].push_back(
          {static_cast<float>(x), static_cast<float>(runs[i].y)});
  }
  std::erase_if(cores, [](const auto& core) { return core.empty(); });
  return cores;
}

// Over the pixels that the rectangle touches. `sums` has, for each row of the
// map, 0 and then its running sums.
float MeanIn(Quadrilateral corners, std::span<const float> sums, Size size) {
  for (Point& corner : corners)
    corner = {std::floor(corner.x), std::floor(corner.y)};
  const Box bounds =
      ClipTo({size.width - 1, size.height - 1}, BoundsOf(corners));
  double sum = 0;
  int64_t pixels = 0;
  for (int y = static_cast<int>(bounds.y_min);
       y <= static_cast<int>(bounds.y_max); ++y) {
    float left = INFINITY;
    float right = -INFINITY;
    for (size_t i = 0; i < corners.size(); ++i) {
      const auto [top, bottom] = std::ranges::minmax(
          {corners[i], corners[(i + 1) % 4]}, {}, &Point::y);
      const auto level = static_cast<float>(y);
      if (level < top.y || level > bottom.y) continue;
      for (const float side : {-0.5F, 0.5F}) {
        const float share =
            top.y == bottom.y
                ? side + 0.5F
                : std::clamp((level + side - top.y) / (bottom.y - top.y), 0.F,
                             1.F);
        left = std::min(left, std::lerp(top.x, bottom.x, share));
        right = std::max(right, std::lerp(top.x, bottom.x, share));
      }
    }
    if (left > right) continue;
    const auto column = [&](float x) {
      return std::lround(std::clamp(x, bounds.x_min, bounds.x_max));
    };
    const float* row = &sums[int64_t{y} * (size.width + 1)];
    sum += row[column(right) + 1] - row[column(left)];
    pixels += column(right) + 1 - column(left);
  }
  return static_cast<float>(sum /
                            static_cast<double>(std::max<int64_t>(pixels, 1)));
}

float ShorterSide(const Quadrilateral& corners) {
  return std::min(Distance(corners[0], corners[1]),
                  Distance(corners[0], corners[3]));
}

// The network marks less than the line, by a distance that follows its shape.
std::optional<Quadrilateral> LineAround(const Quadrilateral& core, Size map,
                                        const HeadRun& run) {
  const double width = Distance(core[0], core[1]);
  const double height = Distance(core[0], core[3]);
  Quadrilateral line = LeastRectangle(Grown(
      core, run.spec.unclip_ratio * width * height / (2 * (width + height))));
  if (ShorterSide(line) < kLeastGrown) return std::nullopt;
  const Size picture = run.geometry.picture;
  for (Point& corner : line) {
    const Point fraction = {corner.x / static_cast<float>(map.width),
                            corner.y / static_cast<float>(map.height)};
    corner = ToPicturePixels(fraction, BoxUnits::kNormalized, run.geometry);
    corner = {std::clamp(std::nearbyint(corner.x), 0.F,
                         static_cast<float>(picture.width - 1)),
              std::clamp(std::nearbyint(corner.y), 0.F,
                         static_cast<float>(picture.height - 1))};
  }
  line = FromTopLeft(line);
  if (ShorterSide(line) < kLeastSide) return std::nullopt;
  return line;
}

void SortForReading(std::vector<Candidate>& regions,
                    std::span<const Quadrilateral> lines) {
  const auto start = [&](const Candidate& region) {
    return lines[region.row][0];
  };
  std::ranges::sort(regions, {},
                    [&](const Candidate& region) { return start(region).y; });
  for (auto first = regions.begin(); first != regions.end();) {
    auto end = first + 1;
    while (end != regions.end() &&
           start(*end).y - start(*(end - 1)).y < kLineGap)
      ++end;
    std::ranges::sort(first, end, {}, [&](const Candidate& region) {
      return std::tuple(start(region).x, start(region).y, region.row);
    });
    first = end;
  }
}

}  // namespace

absl::Status FitTextRegions(const Model& model, DetectorSpec& spec) {
  return CheckOneMap(model.outputs[spec.boxes_output].shape, spec);
}

absl::StatusOr<std::vector<Detection>> ReadTextRegions(const HeadRun& run) {
  RETURN_IF_ERROR(
      CheckOneMap(run.outputs[run.spec.boxes_output].shape(), run.spec));
  ASSIGN_OR_RETURN(const Tensor floats, run.Floats(run.spec.boxes_output, 4));
  const int64_t width = floats.shape()[run.spec.has_channels_last ? 1 : 2];
  const Size size = {static_cast<int>(width),
                     static_cast<int>(floats.size() / width)};
  const std::span<const float> map = floats.values<float>();
  const auto odd = std::ranges::find_if_not(map, IsProbability);
  if (odd != map.end())
    return Invalid("a pixel has the score ", *odd, ", which is no probability");
  std::vector<float> sums(size.height * (width + 1));
  for (int64_t y = 0; y < size.height; ++y)
    std::partial_sum(&map[y * width], &map[y * width] + width,
                     &sums[y * (width + 1) + 1]);
  ASSIGN_OR_RETURN(std::vector<std::vector<Point>> cores,
                   FindCores(map.data(), size, run.spec.pixel_threshold));

  std::vector<Candidate> regions;
  std::vector<Quadrilateral> lines;
  Pacer pacer;
  for (std::vector<Point>& points : cores) {
    RETURN_IF_ERROR(pacer.Spend(std::ssize(points) * 16));
    const Quadrilateral core = LeastRectangle(std::move(points));
    if (ShorterSide(core) < kLeastCore) continue;
    const float score = MeanIn(core, sums, size);
    if (score < run.spec.min_score) continue;
    if (const std::optional<Quadrilateral> line = LineAround(core, size, run)) {
      regions.push_back(
          {.score = score, .row = static_cast<int>(lines.size())});
      lines.push_back(*line);
    }
  }
  if (run.top_k > 0) regions = Best(regions, run.top_k);
  SortForReading(regions, lines);
  std::vector<Detection> detections;
  for (const Candidate& region : regions) {
    Detection& detection = detections.emplace_back(run.DetectionOf(region));
    detection.polygon = lines[region.row];
    detection.box = BoundsOf(lines[region.row]);
  }
  return detections;
}

}  // namespace inferry
