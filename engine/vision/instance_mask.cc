#include "engine/vision/instance_mask.h"

#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/model/head_shapes.h"

namespace inferry {
namespace {

float Between(float a, float b, float share) { return a + (b - a) * share; }

Rect CellsOf(const MapAxis& across, const MapAxis& down) {
  const int left = across.gaps.front().first;
  const int top = down.gaps.front().first;
  return {left,
          top,
          {across.gaps.back().second + 1 - left,
           down.gaps.back().second + 1 - top}};
}

// The sums of the cells in `window`, row by row. A map is `width` cells wide.
std::vector<float> SumsIn(Rect window, const Tensor& prototypes, int64_t width,
                          bool has_channels_last,
                          std::span<const float> weights) {
  const int64_t channels = std::ssize(weights);
  const int64_t area = prototypes.size() / channels;
  std::vector<float> sums(window.size.area());
  for (int64_t y = 0; y < window.size.height; ++y) {
    float* const row = &sums[y * window.size.width];
    const int64_t cell = (window.top + y) * width + window.left;
    if (has_channels_last) {
      const float* from = prototypes.values<float>().data() + cell * channels;
      for (int x = 0; x < window.size.width; ++x, from += channels)
        row[x] = std::inner_product(weights.begin(), weights.end(), from, 0.F);
      continue;
    }
    for (int64_t c = 0; c < channels; ++c) {
      const float* from = prototypes.values<float>().data() + c * area + cell;
      for (int x = 0; x < window.size.width; ++x)
        row[x] += weights[c] * from[x];
    }
  }
  return sums;
}

// Ultralytics first enlarges the maps until the padding is whole cells.
int EnlargementOf(Size map, const Geometry& geometry) {
  const int stride = geometry.input.width / map.width;
  if (geometry.input != Size{stride * map.width, stride * map.height}) return 1;
  int step = stride;
  for (const int length : {geometry.left, geometry.top, geometry.resized.width,
                           geometry.resized.height})
    step = std::gcd(step, length);
  return stride / step;
}

// The same, where `window` is of the maps enlarged bilinearly by `factor`.
std::vector<float> EnlargedSumsIn(Rect window, int factor,
                                  const Tensor& prototypes, Size map,
                                  bool has_channels_last,
                                  std::span<const float> weights) {
  const Size enlarged = {factor * map.width, factor * map.height};
  const Geometry whole = {enlarged, enlarged, enlarged};
  const MapAxis across =
      SampleAlong(&Size::width, whole, map.width, window.left,
                  window.left + window.size.width);
  const MapAxis down = SampleAlong(&Size::height, whole, map.height, window.top,
                                   window.top + window.size.height);
  const Rect cells = CellsOf(across, down);
  const std::vector<float> sums =
      SumsIn(cells, prototypes, map.width, has_channels_last, weights);
  std::vector<float> fine;
  fine.reserve(window.size.area());
  for (const CellGap& rows : down.gaps) {
    const float* upper =
        &sums[int64_t{rows.first - cells.top} * cells.size.width];
    const float* lower =
        &sums[int64_t{rows.second - cells.top} * cells.size.width];
    for (int y = rows.begin; y < rows.end; ++y) {
      const auto at = [&](int cell) {
        return Between(upper[cell - cells.left], lower[cell - cells.left],
                       down.ShareAt(y));
      };
      for (const CellGap& gap : across.gaps) {
        for (int x = gap.begin; x < gap.end; ++x)
          fine.push_back(
              Between(at(gap.first), at(gap.second), across.ShareAt(x)));
      }
    }
  }
  return fine;
}

// Between two cells the sum is linear, so most gaps are all in or all out.
void AddColumn(int x, const MapAxis& down, std::span<const float> sums,
               MaskWriter& mask) {
  const int first = down.gaps.front().first;
  for (const CellGap& gap : down.gaps) {
    const float upper = sums[gap.first - first];
    const float lower = sums[gap.second - first];
    if (upper > 0 && lower > 0) {
      mask.Add({x, gap.begin, gap.end});
    } else if (upper > 0 || lower > 0) {
      for (int y = gap.begin; y < gap.end; ++y) {
        if (Between(upper, lower, down.ShareAt(y)) > 0) mask.Add({x, y, y + 1});
      }
    }
  }
}

}  // namespace

absl::StatusOr<Tensor> ReadPrototypes(const HeadRun& run) {
  ASSIGN_OR_RETURN(Tensor maps, run.Floats(run.spec.prototypes_output, 4));
  if (maps.rank() == 3 && maps.size() > 0 &&
      maps.shape()[run.spec.has_channels_last ? 2 : 0] == run.spec.extra_values)
    return maps;
  return MisfitOutput(maps.shape(),
                      "a prototype map for each of a box's extra values");
}

absl::StatusOr<std::optional<Mask>> MaskInBox(const HeadRun& run,
                                              const Tensor& prototypes,
                                              std::span<const float> weights,
                                              const Box& box) {
  const bool has_channels_last = run.spec.has_channels_last;
  const Shape& shape = prototypes.shape();
  const Size map = {static_cast<int>(shape[has_channels_last ? 1 : 2]),
                    static_cast<int>(shape[has_channels_last ? 0 : 1])};
  const int factor = EnlargementOf(map, run.geometry);
  const auto up = [](float at) { return static_cast<int>(std::ceil(at)); };
  const MapAxis across =
      SampleAlong(&Size::width, run.geometry, int64_t{factor} * map.width,
                  up(box.x_min), up(box.x_max));
  const MapAxis down =
      SampleAlong(&Size::height, run.geometry, int64_t{factor} * map.height,
                  up(box.y_min), up(box.y_max));
  if (across.gaps.empty() || down.gaps.empty()) return std::nullopt;
  const Rect window = CellsOf(across, down);
  const std::vector<float> sums = EnlargedSumsIn(
      window, factor, prototypes, map, has_channels_last, weights);

  Pacer pacer;
  RETURN_IF_ERROR(pacer.Spend(window.size.area() * std::ssize(weights)));
  MaskWriter mask(run.geometry.picture);
  std::vector<float> column(window.size.height);
  for (const CellGap& gap : across.gaps) {
    for (int x = gap.begin; x < gap.end; ++x) {
      for (size_t y = 0; y < column.size(); ++y) {
        const float* row = &sums[y * window.size.width];
        column[y] = Between(row[gap.first - window.left],
                            row[gap.second - window.left], across.ShareAt(x));
      }
      AddColumn(x, down, column, mask);
      RETURN_IF_ERROR(pacer.Spend(std::ssize(down.shares)));
    }
  }
  if (mask.empty()) return std::nullopt;
  return std::move(mask).Finish();
}

}  // namespace inferry
