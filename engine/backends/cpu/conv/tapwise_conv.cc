// 2-D convolutions whose dilation puts many taps in the padding, as in
// DeepLab's pyramid. The map is cut into rectangles whose pixels all have the
// same taps inside it, and only those are multiplied.

#include <algorithm>
#include <array>
#include <numeric>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/matmul/packed_matrix.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

constexpr int64_t kMinDilation = 5;
constexpr int64_t kMaxTaps = 7;  // On each axis.
// The weights are read again for each block, so its pixels are many.
constexpr int64_t kBlockPixels = 32 * simd::kTileRows;
constexpr int64_t kSliceDepth = 256;

// Outputs along one axis that have the same taps inside the map.
struct Stretch {
  Range outputs;
  Range taps;
};

std::vector<Stretch> StretchesOf(const WindowAxis& axis) {
  std::vector<Stretch> stretches;
  for (int64_t at = 0; at < axis.output; ++at) {
    const Range taps = {axis.TapsBefore(at, 0),
                        axis.TapsBefore(at, axis.input)};
    if (stretches.empty() || stretches.back().taps.begin != taps.begin ||
        stretches.back().taps.end != taps.end) {
      stretches.push_back({{at, at}, taps});
    }
    ++stretches.back().outputs.end;
  }
  return stretches;
}

// Some of a rectangle's pixels, counted in reading order.
struct PixelBlock {
  Stretch down;
  Stretch across;
  Range pixels;
};

class TapwiseLaunch {
 public:
  TapwiseLaunch(DenseLayer layer, const BindArgs& args)
      : layer_(std::move(layer)),
        maps_(args.outputs[0].shape.front()),
        channels_(args.inputs[0].shape.back()) {
    const WindowAxes axes = AxesOf(std::get<op::Conv>(args.op).window,
                                   args.inputs[0].shape, args.outputs[0].shape);
    down_ = axes[0];
    across_ = axes[1];
    const std::vector<Stretch> columns = StretchesOf(across_);
    for (const Stretch& down : StretchesOf(down_)) {
      for (const Stretch& across : columns) {
        const int64_t pixels = down.outputs.size() * across.outputs.size();
        const int64_t count = CeilDiv(pixels, kBlockPixels);
        for (int64_t i = 0; i < count; ++i) {
          blocks_.push_back({down, across, PartOf(pixels, count, i)});
        }
      }
    }
  }

  size_t bytes() const {
    return sizeof(*this) + blocks_.capacity() * sizeof(PixelBlock);
  }

  absl::Status operator()(const RunArgs& run) const {
    const int64_t panels = layer_.weights.panel_count();
    const int64_t blocks = std::ssize(blocks_);
    return RunProductTasks(run, maps_ * blocks * panels, [&](int64_t task) {
      return RunBlock(task / panels / blocks, blocks_[task / panels % blocks],
                      task % panels, run);
    });
  }

 private:
  absl::Status RunBlock(int64_t map, const PixelBlock& block, int64_t panel,
                        const RunArgs& run) const {
    const int64_t width = layer_.weights.Panel(panel).stride;
    ASSIGN_OR_RETURN(std::byte* const scratch,
                     ThreadScratch(kBlockPixels * width * sizeof(float)));
    const simd::Matrix sums = {reinterpret_cast<float*>(scratch), width};
    Multiply(run.inputs[0].host<float>() +
                 map * down_.input * across_.input * channels_,
             block, panel, sums);

    const int64_t outputs = layer_.weights.columns();
    const Range columns = layer_.weights.ColumnsOf(panel);
    const simd::ConstMatrix residual = layer_.has_residual
                                           ? LinesOf(run.inputs[3], outputs)
                                           : simd::ConstMatrix{};
    const Range across = block.across.outputs;
    for (int64_t i = block.pixels.begin; i < block.pixels.end;) {
      const int64_t y = block.down.outputs.begin + i / across.size();
      const int64_t x = across.begin + i % across.size();
      const int64_t count = std::min(across.end - x, block.pixels.end - i);
      const int64_t pixel = (map * down_.output + y) * across_.output + x;
      simd::ApplyTail(
          layer_.tail,
          {count, columns.size(), sums.from(i - block.pixels.begin, 0),
           residual.from(pixel, columns.begin),
           OutputLines(run, outputs).from(pixel, columns.begin),
           columns.begin});
      i += count;
    }
    return absl::OkStatus();
  }

  void Multiply(const float* map, const PixelBlock& block, int64_t panel,
                simd::Matrix sums) const {
    const auto& [down, across, pixels] = block;
    for (int64_t i = 0; i < pixels.size(); ++i) {
      std::copy_n(layer_.bias.Panel(panel).data, sums.stride, sums.row(i));
    }
    std::array<int32_t, kSliceDepth> by_depth;
    std::iota(by_depth.begin(), by_depth.end(), 0);
    std::array<int32_t, kBlockPixels> by_pixel;
    for (int64_t ky = down.taps.begin; ky < down.taps.end; ++ky) {
      for (int64_t kx = across.taps.begin; kx < across.taps.end; ++kx) {
        for (int64_t i = pixels.begin; i < pixels.end; ++i) {
          const int64_t y = down.outputs.begin + i / across.outputs.size();
          const int64_t x = across.outputs.begin + i % across.outputs.size();
          by_pixel[i - pixels.begin] =
              ((down_.start(y) + ky * down_.dilation) * across_.input +
               across_.start(x) + kx * across_.dilation) *
              channels_;
        }
        const simd::ConstMatrix weights = layer_.weights.Panel(panel).from(
            (ky * across_.size + kx) * channels_, 0);
        for (int64_t first = 0; first < channels_; first += kSliceDepth) {
          const int64_t depth = std::min(kSliceDepth, channels_ - first);
          simd::MultiplyPanel(
              {.rows = pixels.size(),
               .columns = sums.stride,
               .depth = depth,
               .left = {map + first},
               .right = weights.row(first),
               .start = {sums.data, sums.stride},
               .out = sums,
               .upcoming = weights.row(first + depth),
               .scatter = {by_pixel.data(), by_depth.data(), depth}});
        }
      }
    }
  }

  DenseLayer layer_;
  int64_t maps_;
  int64_t channels_;
  WindowAxis down_;
  WindowAxis across_;
  std::vector<PixelBlock> blocks_;
};

}  // namespace

Prepared PrepareTapwiseConv(const Graph& graph, const Node& node) {
  const op::Conv& op = *node.as<op::Conv>();
  const Window& window = op.window;
  // Each tap is a product of its own, which few channels would not repay.
  constexpr int64_t kMinChannels = 32;
  if (window.rank() != 2 || op.groups != 1 ||
      std::ranges::min(window.dilations) < kMinDilation ||
      std::ranges::max(window.size) > kMaxTaps ||
      graph.constant(node.inputs[1])->shape().back() < kMinChannels) {
    return std::nullopt;
  }
  ASSIGN_OR_RETURN(const DenseLayer layer, DenseLayer::Of(graph, node));
  return Kernel{
      .bind = [layer](const BindArgs& args) -> absl::StatusOr<Launch> {
        TapwiseLaunch launch(layer, args);
        const size_t bytes = launch.bytes();
        return Launch{std::move(launch), bytes};
      },
      .absorbed_inputs = {1, 2},
      .weight_bytes = layer.bytes(),
      .overwritable_input = op.residual ? std::optional(3) : std::nullopt,
      .method = "tap by tap",
      .writes_pitched = true};
}

}  // namespace inferry::cpu
