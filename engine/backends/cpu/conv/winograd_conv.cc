// 3x3 convolutions of stride 1 by Winograd's method, with 2.25 or 4 times fewer
// multiplications. A task transforms a block of tiles, multiplies it point by
// point with a panel of filters, and transforms back, all while it is in cache.
//
// A dilated window reads every so many pixels, so its tiles interleave.
//
// An infinity or a NaN in the input spreads to its whole tile, as NaN.

#include <algorithm>
#include <array>
#include <vector>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/matmul/packed_matrix.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

using simd::kLineFloats;

constexpr int kMaxSide = 6;

// With fewer, the transforms cost more than they save.
constexpr int64_t kMinChannels = 16;
// Beyond this, most of a tile lies outside a typical map.
constexpr int64_t kMaxDilation = 4;
// Stands in for an open height or width, at 64 channels.
constexpr double kTypicalSide = 96;

// The tiles along `size` outputs. Some of a dilated window's may be empty.
int64_t TilesAlong(int64_t size, int m, int64_t dilation) {
  return CeilDiv(size, m * dilation) * dilation;
}

// The transformed filter of one axis, from its three taps.
std::array<float, kMaxSide> FilterPoints(int m, float a, float b, float c) {
  if (m == 2) return {a, (a + b + c) / 2, (a - b + c) / 2, c};
  constexpr float kNear = simd::kNearPoint;
  constexpr float kFar = simd::kFarPoint;
  const auto at = [&](float point, float other) {
    return (a + point * (b + point * c)) *
           (1 / (2 * point * point * (point * point - other * other)));
  };
  return {a * (1 / (kNear * kNear * kFar * kFar)),
          at(kNear, kFar),
          at(-kNear, kFar),
          at(kFar, kNear),
          at(-kFar, kNear),
          c};
}

// The points lie one after another along the depth.
absl::StatusOr<PackedMatrix> TransformFilters(int m, const Tensor& filters) {
  const int side = m + 2;
  const int64_t channels = filters.shape().back();
  ASSIGN_OR_RETURN(
      PackedMatrix points,
      PackedMatrix::Zeros(channels * side * side, filters.shape().front()));
  // A line of outputs at a time: the points of one filter share a cache set.
  std::array<std::array<float, kLineFloats>, kMaxSide * kMaxSide> lines;
  for (int64_t panel = 0; panel < points.panel_count(); ++panel) {
    const Range columns = points.ColumnsOf(panel);
    const simd::Matrix to = points.MutablePanel(panel);
    for (int64_t first = 0; first < columns.size(); first += kLineFloats) {
      const int64_t count = std::min(kLineFloats, columns.size() - first);
      const float* from = filters.values<float>().data() +
                          (columns.begin + first) * 9 * channels;
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t i = 0; i < count; ++i) {
          const auto row = [&](int y) {
            const float* tap = from + (9 * i + 3 * y) * channels + c;
            return FilterPoints(m, tap[0], tap[channels], tap[2 * channels]);
          };
          const std::array rows = {row(0), row(1), row(2)};
          for (int x = 0; x < side; ++x) {
            const auto column =
                FilterPoints(m, rows[0][x], rows[1][x], rows[2][x]);
            for (int y = 0; y < side; ++y) lines[y * side + x][i] = column[y];
          }
        }
        for (int point = 0; point < side * side; ++point) {
          std::copy_n(lines[point].data(), count,
                      to.row(point * channels + c) + first);
        }
      }
    }
  }
  return points;
}

// The size of tile that should run one map fastest; 0 for direct convolution.
// Large filters on a small map wait for memory, and a larger tile makes them
// larger still.
int ChooseTile(const Dims& output, int64_t channels, int64_t dilation) {
  // In multiplications: fetching a weight, and transforming an element.
  constexpr double kFetchCost = 22;
  constexpr double kTransformCost = 52;
  const auto inputs = static_cast<double>(channels);
  const auto outputs = static_cast<double>(output[3].value());
  const auto tiles_along = [&](int axis, int m) {
    if (output[axis].is_constant()) {
      return static_cast<double>(
          TilesAlong(output[axis].value(), m, m == 1 ? 1 : dilation));
    }
    // Dilation stands in for a stride, so the map is larger by as much.
    return std::max(kTypicalSide * 64 / inputs, 4.0) *
           static_cast<double>(dilation) / m;
  };
  int best = 0;
  double lowest = 9 * inputs * outputs *
                  std::max(tiles_along(1, 1) * tiles_along(2, 1), kFetchCost);
  for (const int m : {2, 4}) {
    const double tiles = tiles_along(1, m) * tiles_along(2, m);
    const double cost = (m + 2) * (m + 2) *
                        (inputs * outputs * std::max(tiles, kFetchCost) +
                         kTransformCost * tiles * (inputs + outputs) / 2);
    if (cost < lowest) {
      lowest = cost;
      best = m;
    }
  }
  return best;
}

struct Layer {
  int m;
  PackedMatrix filters;
  PackedMatrix bias;
  PackedMatrix zeros;  // A pixel of padding.
  simd::Tail tail;
};

class WinogradLaunch {
 public:
  WinogradLaunch(Layer layer, const BindArgs& args)
      : layer_(std::move(layer)),
        channels_(args.inputs[0].shape.back()),
        outputs_(layer_.filters.columns()),
        points_((layer_.m + 2) * (layer_.m + 2)) {
    const Shape& output = args.outputs[0].shape;
    const WindowAxes axes = AxesOf(std::get<op::Conv>(args.op).window,
                                   args.inputs[0].shape, output);
    down_ = axes[0];
    across_ = axes[1];
    tiles_across_ = TilesAlong(across_.output, layer_.m, across_.dilation);
    tiles_per_map_ =
        tiles_across_ * TilesAlong(down_.output, layer_.m, down_.dilation);
    tiles_ = tiles_per_map_ * output[0];
  }

  absl::Status operator()(const RunArgs& run) const {
    const int64_t panels = layer_.filters.panel_count();
    int64_t blocks = CeilDiv(tiles_, BlockTiles());
    // Each group transforms the block again, so there are as few as may be.
    const int64_t groups = std::clamp<int64_t>(run.width / blocks, 1, panels);
    if (groups == 1) {
      blocks = std::min(CeilDiv(blocks, run.width) * run.width,
                        CeilDiv(tiles_, simd::kTileRows));
    }
    return RunProductTasks(run, blocks * groups, [&](int64_t task) {
      return RunTask(PartOf(tiles_, blocks, task / groups),
                     PartOf(panels, groups, task % groups), run);
    });
  }

 private:
  struct Corner {
    int64_t map;
    int64_t y;
    int64_t x;
  };

  Corner CornerOf(int64_t tile) const {
    const int64_t step = down_.dilation;
    const auto start = [&](int64_t i) {
      return i / step * step * layer_.m + i % step;
    };
    const int64_t within = tile % tiles_per_map_;
    return {tile / tiles_per_map_, start(within / tiles_across_),
            start(within % tiles_across_)};
  }

  // The next tile's start on one axis, or 0 after the last.
  int64_t NextStart(int64_t start, const WindowAxis& axis) const {
    const int64_t step = axis.dilation;
    if (step > 1 && (start + 1) % step != 0) return start + 1;
    const int64_t next = start + 1 + (layer_.m - 1) * step;
    return next < axis.output ? next : 0;
  }

  // Spares each tile the divisions above.
  Corner After(Corner corner) const {
    const int64_t x = NextStart(corner.x, across_);
    if (x > 0) return {corner.map, corner.y, x};
    const int64_t y = NextStart(corner.y, down_);
    return {y > 0 ? corner.map : corner.map + 1, y, 0};
  }

  // How many of a tile's outputs lie in the next `pixels` of an axis.
  int64_t OutputsWithin(int64_t pixels) const {
    return pixels >= layer_.m * down_.dilation
               ? layer_.m
               : CeilDiv(pixels, down_.dilation);
  }

  // Filters that fit the cache leave room for few tiles. Others are fetched
  // again for each block, and need more tiles to pay for that.
  int64_t BlockTiles() const {
    constexpr size_t kResidentBytes = size_t{640} << 10;
    if (channels_ + outputs_ <= 64) return 4 * simd::kTileRows;
    if (layer_.filters.bytes() <= kResidentBytes) return 2 * simd::kTileRows;
    return (layer_.m == 4 ? 5 : 9) * simd::kTileRows;
  }

  void TransformInputs(Range tiles, simd::ConstMatrix x, int64_t tile_stride,
                       simd::Matrix points) const {
    const int side = layer_.m + 2;
    std::array<const float*, kMaxSide * kMaxSide> pixels;
    const float* zeros = layer_.zeros.Panel(0).data;
    Corner corner = CornerOf(tiles.begin);
    for (int64_t i = 0; i < tiles.size(); ++i, corner = After(corner)) {
      const int64_t left = across_.start(corner.x);
      const int64_t step = down_.dilation;
      for (int dy = 0; dy < side; ++dy) {
        const int64_t row = down_.start(corner.y) + dy * step;
        const int64_t width = row >= 0 && row < down_.input ? across_.input : 0;
        const int64_t first = (corner.map * down_.input + row) * width;
        for (int dx = 0; dx < side; ++dx) {
          const int64_t column = left + dx * step;
          pixels[dy * side + dx] =
              column >= 0 && column < width ? x.row(first + column) : zeros;
        }
      }
      simd::TransformInput(layer_.m, {channels_, pixels.data(),
                                      points.from(0, i * tile_stride)});
    }
  }

  void TransformOutput(Corner corner, int64_t panel, simd::ConstMatrix points,
                       const RunArgs& run) const {
    if (corner.y >= down_.output || corner.x >= across_.output) return;
    const int64_t step = down_.dilation;
    const Range columns = layer_.filters.ColumnsOf(panel);
    const int64_t pixel =
        (corner.map * down_.output + corner.y) * across_.output + corner.x;
    simd::Matrix out = OutputLines(run, outputs_).from(pixel, columns.begin);
    simd::ConstMatrix residual =
        run.inputs.size() > 3
            ? LinesOf(run.inputs[3], outputs_).from(pixel, columns.begin)
            : simd::ConstMatrix{};
    out.stride *= step;
    residual.stride *= step;
    simd::OutputTile job = {columns.size(), points,
                            layer_.bias.Panel(panel).data,
                            OutputsWithin(down_.output - corner.y),
                            OutputsWithin(across_.output - corner.x)};
    if (layer_.tail.FitsInRegisters(residual.data != nullptr)) {
      job.map_width = across_.output;
      job.out = out;
      job.residual = residual;
      job.first = simd::Clamp::Of(layer_.tail.activation);
      job.last = simd::Clamp::Of(layer_.tail.final_activation);
      simd::TransformOutput(layer_.m, job);
      return;
    }
    std::array<float, simd::kMaxPanelColumns * 4 * 4> sums;
    job.map_width = job.width;
    job.out = {sums.data(), job.channels};
    simd::TransformOutput(layer_.m, job);
    for (int64_t y = 0; y < job.height; ++y) {
      simd::ApplyTail(layer_.tail,
                      {job.width, job.channels, job.out.from(y * job.width, 0),
                       residual.from(y * across_.output, 0),
                       out.from(y * across_.output, 0)});
    }
  }

  absl::Status RunTask(Range tiles, Range panels, const RunArgs& run) const {
    // An extra line keeps a tile's points out of one set of the cache.
    const int64_t input_width = CeilDiv(channels_, kLineFloats) * kLineFloats;
    const int64_t input_stride = (tiles.size() * input_width) | kLineFloats;
    const int64_t sum_width =
        CeilDiv(layer_.filters.Panel(0).stride, kLineFloats) * kLineFloats;
    const int64_t sum_stride = (tiles.size() * sum_width) | kLineFloats;
    ASSIGN_OR_RETURN(
        std::byte* const scratch,
        ThreadScratch(points_ * (input_stride + sum_stride) * sizeof(float)));
    const simd::Matrix inputs = {reinterpret_cast<float*>(scratch),
                                 input_stride};
    const simd::Matrix sums = {inputs.row(points_), sum_stride};

    TransformInputs(tiles, LinesOf(run.inputs[0], channels_), input_width,
                    inputs);
    Pacer pacer;
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const simd::ConstMatrix filters = layer_.filters.Panel(panel);
      for (int64_t point = 0; point < points_; ++point) {
        simd::MultiplyPanel({.rows = tiles.size(),
                             .columns = filters.stride,
                             .depth = channels_,
                             .left = {inputs.row(point), input_width},
                             .right = filters.row(point * channels_),
                             .out = {sums.row(point), sum_width},
                             .upcoming = filters.row((point + 1) * channels_)});
      }
      Corner corner = CornerOf(tiles.begin);
      for (int64_t i = 0; i < tiles.size(); ++i, corner = After(corner)) {
        TransformOutput(corner, panel, {sums.data + i * sum_width, sums.stride},
                        run);
      }
      RETURN_IF_ERROR(pacer.Spend(points_ * tiles.size() * channels_ *
                                  filters.stride / kProductsPerWork));
    }
    return absl::OkStatus();
  }

  Layer layer_;
  int64_t channels_;
  int64_t outputs_;
  int64_t points_;
  WindowAxis down_;
  WindowAxis across_;
  int64_t tiles_across_;
  int64_t tiles_per_map_;
  int64_t tiles_;
};

}  // namespace

Prepared PrepareWinogradConv(const Graph& graph, const Node& node) {
  const op::Conv& op = *node.as<op::Conv>();
  const Tensor& filters = *graph.constant(node.inputs[1]);
  const Tensor& bias = *graph.constant(node.inputs[2]);
  const int64_t channels = filters.shape().back();
  const int64_t dilation = op.window.rank() > 0 ? op.window.dilations[0] : 0;
  if (op.window.size != Shape{3, 3} || op.window.strides != Shape{1, 1} ||
      op.window.dilations != Shape{dilation, dilation} ||
      dilation > kMaxDilation || op.groups != 1 || channels < kMinChannels) {
    return std::nullopt;
  }
  Layer layer = {
      .m = ChooseTile(graph.type(node.outputs[0]).dims, channels, dilation),
      .tail = simd::Tail(op)};
  if (layer.m == 0) return std::nullopt;
  ASSIGN_OR_RETURN(layer.filters, TransformFilters(layer.m, filters));
  ASSIGN_OR_RETURN(layer.bias, PackedMatrix::OfFilters(bias));
  ASSIGN_OR_RETURN(layer.zeros, PackedMatrix::Zeros(1, channels));
  return Kernel{
      .bind = [layer](const BindArgs& args) -> absl::StatusOr<Launch> {
        return Launch{WinogradLaunch(layer, args), sizeof(WinogradLaunch)};
      },
      .absorbed_inputs = {1, 2},
      .weight_bytes = layer.filters.bytes() + layer.bias.bytes(),
      .overwritable_input = op.residual ? std::optional(3) : std::nullopt,
      .method = layer.m == 2 ? "Winograd 2x2" : "Winograd 4x4",
      .reads_pitched = true,
      .writes_pitched = true};
}

}  // namespace inferry::cpu
