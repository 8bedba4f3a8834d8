// Convolutions by Winograd's method, with up to 4 times fewer
// multiplications. A task transforms a block of tiles, multiplies it point by
// point with a panel of filters, and transforms back, all while it is in cache.
//
// A dilated window reads every so many pixels, so its tiles interleave.
//
// An infinity or a NaN in the input spreads to its whole tile, as NaN.

#include <algorithm>
#include <array>
#include <optional>

#include "engine/backends/cpu/conv/winograd_tiles.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/matmul/packed_matrix.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

using simd::kLineFloats;

struct Layer {
  simd::TileShape tile;
  simd::Transforms transforms;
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
        points_(layer_.tile.points()),
        height_(layer_.tile.down.outputs),
        width_(layer_.tile.across.outputs) {
    const Shape& output = args.outputs[0].shape;
    const WindowAxes axes = AxesOf(std::get<op::Conv>(args.op).window,
                                   args.inputs[0].shape, output);
    if (axes.size() == 2) down_ = axes[0];
    across_ = axes.back();
    // One tap reads the same pixel under any dilation.
    if (height_ == 1) down_.dilation = 1;
    if (width_ == 1) across_.dilation = 1;
    tiles_across_ = TilesAlong(across_.output, width_, across_.dilation);
    tiles_per_map_ =
        tiles_across_ * TilesAlong(down_.output, height_, down_.dilation);
    tiles_ = tiles_per_map_ * output[0];
  }

  absl::Status operator()(const RunArgs& run) const {
    const int64_t panels = layer_.filters.panel_count();
    int64_t blocks = CeilDiv(tiles_, BlockTiles());
    // Each group transforms the block again, so there are as few as may be.
    const int64_t groups =
        std::clamp<int64_t>(run.team.width() / blocks, 1, panels);
    if (groups == 1) {
      blocks = std::min(CeilDiv(blocks, run.team.width()) * run.team.width(),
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
    const auto start = [](int64_t i, int64_t step, int outputs) {
      return i / step * step * outputs + i % step;
    };
    const int64_t within = tile % tiles_per_map_;
    return {tile / tiles_per_map_,
            start(within / tiles_across_, down_.dilation, height_),
            start(within % tiles_across_, across_.dilation, width_)};
  }

  // The next tile's start on one axis, or 0 after the last.
  static int64_t NextStart(int64_t start, const WindowAxis& axis, int outputs) {
    const int64_t step = axis.dilation;
    if (step > 1 && (start + 1) % step != 0) return start + 1;
    const int64_t next = start + 1 + (outputs - 1) * step;
    return next < axis.output ? next : 0;
  }

  // Spares each tile the divisions above.
  Corner After(Corner corner) const {
    const int64_t x = NextStart(corner.x, across_, width_);
    if (x > 0) return {corner.map, corner.y, x};
    const int64_t y = NextStart(corner.y, down_, height_);
    return {y > 0 ? corner.map : corner.map + 1, y, 0};
  }

  // How many of the `outputs` of a tile at `start` lie inside the map.
  static int64_t OutputsWithin(int64_t start, const WindowAxis& axis,
                               int outputs) {
    const int64_t pixels = axis.output - start;
    return pixels >= outputs * axis.dilation ? outputs
                                             : CeilDiv(pixels, axis.dilation);
  }

  // Filters that fit the cache leave room for few tiles. Others are fetched
  // again for each block, and need more tiles to pay for that.
  int64_t BlockTiles() const {
    constexpr size_t kResidentBytes = size_t{640} << 10;
    if (channels_ + outputs_ <= 64) return 4 * simd::kTileRows;
    if (layer_.filters.bytes() <= kResidentBytes)
      return (points_ > simd::kMaxAxisPoints ? 2 : 6) * simd::kTileRows;
    return (points_ == simd::kMaxTilePoints ? 5 : 9) * simd::kTileRows;
  }

  void TransformInputs(Range tiles, simd::ConstMatrix x, int64_t tile_stride,
                       simd::Matrix points) const {
    const int height = layer_.tile.down.points();
    const int side = layer_.tile.across.points();
    std::array<const float*, simd::kMaxTilePoints> pixels;
    const float* zeros = layer_.zeros.Panel(0).data;
    Corner corner = CornerOf(tiles.begin);
    for (int64_t i = 0; i < tiles.size(); ++i, corner = After(corner)) {
      const int64_t left = across_.start(corner.x);
      const int64_t step = across_.dilation;
      for (int dy = 0; dy < height; ++dy) {
        const int64_t row = down_.start(corner.y) + dy * down_.dilation;
        const int64_t width = row >= 0 && row < down_.input ? across_.input : 0;
        const int64_t first = (corner.map * down_.input + row) * width;
        for (int dx = 0; dx < side; ++dx) {
          const int64_t column = left + dx * step;
          pixels[dy * side + dx] =
              column >= 0 && column < width ? x.row(first + column) : zeros;
        }
      }
      layer_.transforms.input(
          {channels_, pixels.data(), points.from(0, i * tile_stride)});
    }
  }

  void TransformOutput(Corner corner, int64_t panel, simd::ConstMatrix points,
                       const RunArgs& run) const {
    if (corner.y >= down_.output || corner.x >= across_.output) return;
    const Range columns = layer_.filters.ColumnsOf(panel);
    const int64_t pixel =
        (corner.map * down_.output + corner.y) * across_.output + corner.x;
    simd::Matrix out = OutputLines(run, outputs_).from(pixel, columns.begin);
    simd::ConstMatrix residual =
        run.inputs.size() > 3
            ? LinesOf(run.inputs[3], outputs_).from(pixel, columns.begin)
            : simd::ConstMatrix{};
    // In steps of the tile's own pixels, across or else down.
    const int64_t step =
        width_ > 1 ? across_.dilation : down_.dilation * across_.output;
    const int64_t map_width = width_ > 1 ? across_.output : 1;
    out.stride *= step;
    residual.stride *= step;
    simd::OutputTile job = {columns.size(), points,
                            layer_.bias.Panel(panel).data,
                            OutputsWithin(corner.y, down_, height_),
                            OutputsWithin(corner.x, across_, width_)};
    if (layer_.tail.FitsInRegisters()) {
      job.map_width = map_width;
      job.out = out;
      job.residual = residual;
      job.first = layer_.tail.First(columns.begin);
      job.last = layer_.tail.Last();
      layer_.transforms.output(job);
      return;
    }
    std::array<float, simd::kMaxPanelColumns * simd::kMaxTileOutputs> sums;
    job.map_width = job.width;
    job.out = {sums.data(), job.channels};
    layer_.transforms.output(job);
    if (width_ == 1) std::swap(job.height, job.width);
    for (int64_t y = 0; y < job.height; ++y) {
      simd::ApplyTail(layer_.tail,
                      {job.width, job.channels, job.out.from(y * job.width, 0),
                       residual.from(y * map_width, 0),
                       out.from(y * map_width, 0), columns.begin});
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
  // A tile's outputs.
  int height_;
  int width_;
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
  const std::optional<int> shape = ChooseTile(graph, node);
  if (!shape) return std::nullopt;
  Layer layer = {.tile = simd::kTileShapes[*shape],
                 .transforms = simd::TransformsOf(*shape),
                 .tail = simd::Tail(op)};
  ASSIGN_OR_RETURN(layer.filters, TransformFilters(layer.tile, filters));
  ASSIGN_OR_RETURN(layer.bias, PackedMatrix::OfFilters(bias));
  ASSIGN_OR_RETURN(const Tensor zeros, Tensor::Zeros(DType::kF32, {channels}));
  ASSIGN_OR_RETURN(layer.zeros, PackedMatrix::OfFilters(zeros));
  return Kernel{
      .bind = [layer](const BindArgs& args) -> absl::StatusOr<Launch> {
        return Launch{WinogradLaunch(layer, args), sizeof(WinogradLaunch)};
      },
      .absorbed_inputs = {1, 2},
      .weight_bytes = layer.filters.bytes() + layer.bias.bytes(),
      .overwritable_input = op.residual ? std::optional(3) : std::nullopt,
      .method = layer.tile.name,
      .reads_pitched = true,
      .writes_pitched = true};
}

}  // namespace inferry::cpu
