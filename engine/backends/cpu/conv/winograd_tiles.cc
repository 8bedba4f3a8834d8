#include "engine/backends/cpu/conv/winograd_tiles.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

using simd::kLineFloats;
using simd::kMaxAxisPoints;

// With fewer, the transforms cost more than they save.
constexpr int64_t kMinChannels = 16;
// Beyond this, most of a tile lies outside a typical map.
constexpr int64_t kMaxDilation = 4;
// In multiplications: fetching a weight, and transforming an element.
constexpr double kFetchCost = 22;
constexpr double kTransformCost = 52;

// A window of one axis is one of two whose map has one row.
struct AxisOfLayer {
  bool Suits(simd::TileAxis tile) const {
    return tile.taps == taps && tile.stride == stride;
  }

  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim outputs = 1;
};

// Stands in for an open height or width.
double TypicalSide(double channels) {
  return std::max(96 * 64 / channels, 4.0);
}

double TilesOf(const AxisOfLayer& axis, int outputs, double channels) {
  if (axis.outputs.is_constant()) {
    return static_cast<double>(TilesAlong(axis.outputs.value(), outputs,
                                          outputs == 1 ? 1 : axis.dilation));
  }
  // Dilation stands in for a stride, so the map is larger by as much.
  return TypicalSide(channels) * static_cast<double>(axis.dilation) /
         static_cast<double>(axis.stride * outputs);
}

// By point and tap: what turns a filter's taps along `axis` into its points.
using FilterMatrix =
    std::array<std::array<float, kMaxAxisPoints>, kMaxAxisPoints>;

FilterMatrix FilterMatrixOf(simd::TileAxis axis) {
  const int points = axis.points();
  if (points == simd::kStridedPoints)
    return {{{1, 0, 0}, {0, 1, 0}, {1, 0, 1}, {0, 1, 0}, {0, 0, 1}}};
  FilterMatrix matrix = {};
  matrix[0][0] = static_cast<float>(1 / simd::ProductOfSquares(points)[0]);
  matrix[points - 1][axis.taps - 1] = 1;
  for (int i = 0; i < points / 2 - 1; ++i) {
    const double at = simd::PositivePoints(points)[i];
    const std::array<double, 4> others = simd::ProductOfSquares(points, i);
    double divisor = 0;
    for (int k = 0; k < std::ssize(others); ++k)
      divisor += 2 * others[k] * std::pow(at, 2 * k + 2);
    for (int tap = 0; tap < axis.taps; ++tap) {
      matrix[2 * i + 1][tap] = static_cast<float>(std::pow(at, tap) / divisor);
      matrix[2 * i + 2][tap] = static_cast<float>(std::pow(-at, tap) / divisor);
    }
  }
  return matrix;
}

// A weight of each of some filters.
using Line = std::array<float, kLineFloats>;

Line Weighted(const std::array<float, kMaxAxisPoints>& factors, int count,
              const Line* lines) {
  Line total = {};
  for (int k = 0; k < count; ++k) {
    for (int i = 0; i < kLineFloats; ++i) total[i] += factors[k] * lines[k][i];
  }
  return total;
}

}  // namespace

// Large filters on a small map wait for memory, and a larger tile makes them
// larger still.
std::optional<int> ChooseTile(const Graph& graph, const Node& node) {
  const op::Conv& op = *node.as<op::Conv>();
  const Window& window = op.window;
  const Dims& output = graph.type(node.outputs[0]).dims;
  const int64_t channels = graph.constant(node.inputs[1])->shape().back();
  if (window.rank() == 0 || window.rank() > 2 || op.groups != 1 ||
      channels < kMinChannels) {
    return std::nullopt;
  }
  std::array<AxisOfLayer, 2> axes;
  for (int i = 0; i < window.rank(); ++i) {
    if (window.dilations[i] > (window.strides[i] == 1 ? kMaxDilation : 1))
      return std::nullopt;
    axes[i + 2 - window.rank()] = {window.size[i], window.strides[i],
                                   window.dilations[i], output[i + 1]};
  }
  if (axes[0].taps > 1 && axes[1].taps > 1 &&
      axes[0].dilation != axes[1].dilation) {
    return std::nullopt;
  }
  const auto inputs = static_cast<double>(channels);
  const auto outputs = static_cast<double>(output.back().value());
  const auto tiles_of = [&](int down, int across) {
    const double tiles =
        TilesOf(axes[0], down, inputs) * TilesOf(axes[1], across, inputs);
    // The only open axis is a sequence, which is as long as a map is large.
    const bool is_sequence = (axes[0].outputs == 1 || axes[1].outputs == 1) &&
                             !Product(output, 1, output.size()).is_constant();
    return is_sequence ? tiles * TypicalSide(inputs) : tiles;
  };
  std::optional<int> best;
  double lowest = static_cast<double>(axes[0].taps * axes[1].taps) * inputs *
                  outputs * std::max(tiles_of(1, 1), kFetchCost);
  for (int i = 0; i < std::ssize(simd::kTileShapes); ++i) {
    const simd::TileShape& tile = simd::kTileShapes[i];
    if (!axes[0].Suits(tile.down) || !axes[1].Suits(tile.across)) continue;
    const double tiles = tiles_of(tile.down.outputs, tile.across.outputs);
    const double cost =
        tile.points() * (inputs * outputs * std::max(tiles, kFetchCost) +
                         kTransformCost * tiles * (inputs + outputs) / 2);
    if (cost < lowest) {
      lowest = cost;
      best = i;
    }
  }
  return best;
}

absl::StatusOr<PackedMatrix> TransformFilters(const simd::TileShape& tile,
                                              const Tensor& filters) {
  const int64_t channels = filters.shape().back();
  const auto fill = [down = tile.down, across = tile.across, channels,
                     down_matrix = FilterMatrixOf(tile.down),
                     across_matrix = FilterMatrixOf(tile.across)](
                        const float* panel, int64_t columns, simd::Matrix to) {
    const int taps = down.taps * across.taps;
    // A line of outputs at a time: the points of one filter share a cache set.
    std::array<Line, simd::kMaxTilePoints> given = {};
    std::array<Line, kMaxAxisPoints> column;
    for (int64_t first = 0; first < columns; first += kLineFloats) {
      const int64_t count = std::min(kLineFloats, columns - first);
      const float* from = panel + first * taps * channels;
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t i = 0; i < count; ++i) {
          for (int tap = 0; tap < taps; ++tap)
            given[tap][i] = from[(taps * i + tap) * channels + c];
        }
        for (int x = 0; x < across.points(); ++x) {
          for (int y = 0; y < down.taps; ++y) {
            column[y] = Weighted(across_matrix[x], across.taps,
                                 given.data() + y * across.taps);
          }
          for (int y = 0; y < down.points(); ++y) {
            const Line line =
                Weighted(down_matrix[y], down.taps, column.data());
            const int64_t point = y * across.points() + x;
            std::copy_n(line.data(), count,
                        to.row(point * channels + c) + first);
          }
        }
      }
    }
  };
  return PackedMatrix::Of(
      filters, channels * tile.points(),
      absl::StrCat("Winograd ", tile.down.outputs, "x", tile.across.outputs),
      fill);
}

}  // namespace inferry::cpu
