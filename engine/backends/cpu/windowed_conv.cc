// 2-D convolutions as a packed product that reads its windows in place, through
// tables of offsets. The input may be channels-first, as a network's picture
// is, which saves transposing it.

#include <algorithm>
#include <array>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/packed_matrix.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// Wider windows and pads would make the padded copy outgrow the work.
constexpr int64_t kMaxReach = 32;
constexpr int64_t kMaxPlanes = 16;
constexpr int64_t kBandPixels = 256;
constexpr int64_t kGroupColumns = 256;

class WindowedLaunch {
 public:
  WindowedLaunch(DenseLayer layer, const BindArgs& conv, bool planar)
      : layer_(std::move(layer)),
        maps_(conv.outputs[0].shape.front()),
        planes_(planar ? conv.inputs[0].shape.back() : 1),
        pixel_size_(planar ? 1 : conv.inputs[0].shape.back()) {
    const WindowAxes axes = AxesOf(std::get<op::Conv>(conv.op).window,
                                   conv.inputs[0].shape, conv.outputs[0].shape);
    down_ = axes[0];
    across_ = axes[1];
    row_size_ = (across_.before + across_.input + across_.after) * pixel_size_;
    band_rows_ = std::min(CeilDiv(kBandPixels, across_.output), down_.output);
  }

  // The floats in the padded copy of one band.
  int64_t StagedSize() const { return planes_ * PlaneSize(); }

  absl::Status operator()(const RunArgs& run) const {
    const int64_t panels = layer_.weights.panel_count();
    int64_t bands = CeilDiv(down_.output, band_rows_);
    const int64_t groups =
        std::clamp(CeilDiv(run.width, maps_ * bands),
                   CeilDiv(layer_.weights.columns(), kGroupColumns), panels);
    bands = std::min(CeilDiv(bands * groups * maps_, run.width) * run.width /
                         (groups * maps_),
                     down_.output);
    return RunProductTasks(run, maps_ * bands * groups, [&](int64_t task) {
      const int64_t band = task / groups;
      return RunBand(band / bands, PartOf(down_.output, bands, band % bands),
                     PartOf(panels, groups, task % groups), run);
    });
  }

 private:
  int64_t InputRowsFor(int64_t rows) const {
    return (rows - 1) * down_.stride + down_.extent();
  }
  int64_t PlaneSize() const { return InputRowsFor(band_rows_) * row_size_; }

  void Stage(const float* map, Range band, float* staged) const {
    const int64_t before = across_.before * pixel_size_;
    const int64_t inside = across_.input * pixel_size_;
    for (int64_t plane = 0; plane < planes_; ++plane) {
      for (int64_t i = 0; i < InputRowsFor(band.size()); ++i) {
        const int64_t row = down_.start(band.begin) + i;
        float* to = staged + plane * PlaneSize() + i * row_size_;
        if (row < 0 || row >= down_.input) {
          std::fill_n(to, row_size_, 0);
          continue;
        }
        std::fill_n(to, before, 0);
        std::copy_n(map + (plane * down_.input + row) * inside, inside,
                    to + before);
        std::fill(to + before + inside, to + row_size_, 0);
      }
    }
  }

  void FillOffsets(int64_t rows, int32_t* by_pixel, int32_t* by_depth) const {
    for (int64_t y = 0; y < rows; ++y) {
      for (int64_t x = 0; x < across_.output; ++x) {
        *by_pixel++ =
            y * down_.stride * row_size_ + x * across_.stride * pixel_size_;
      }
    }
    const int64_t channel_step = planes_ > 1 ? PlaneSize() : 1;
    for (int64_t y = 0; y < down_.size; ++y) {
      for (int64_t x = 0; x < across_.size; ++x) {
        const int64_t tap =
            y * down_.dilation * row_size_ + x * across_.dilation * pixel_size_;
        for (int64_t c = 0; c < planes_ * pixel_size_; ++c) {
          *by_depth++ = tap + c * channel_step;
        }
      }
    }
  }

  absl::Status RunBand(int64_t map, Range band, Range panels,
                       const RunArgs& run) const {
    const int64_t pixels = band.size() * across_.output;
    const size_t staged_at =
        AlignUp(layer_.ScratchSize(pixels, panels.size()) * sizeof(float));
    const size_t offsets_at = staged_at + StagedSize() * sizeof(float);
    ASSIGN_OR_RETURN(
        std::byte* const memory,
        ThreadScratch(offsets_at +
                      (pixels + layer_.weights.depth()) * sizeof(int32_t)));
    auto* staged = reinterpret_cast<float*>(memory + staged_at);
    auto* offsets = reinterpret_cast<int32_t*>(memory + offsets_at);
    Stage(run.inputs[0].host<float>() +
              map * planes_ * down_.input * across_.input * pixel_size_,
          band, staged);
    FillOffsets(band.size(), offsets, offsets + pixels);

    const int64_t first = (map * down_.output + band.begin) * across_.output;
    const simd::Matrix y = {run.outputs[0].host<float>(),
                            layer_.weights.columns()};
    const simd::ConstMatrix residual = {
        layer_.has_residual ? run.inputs.back().host<float>() : nullptr,
        y.stride};
    layer_.Multiply(pixels, panels, {{staged}, offsets, offsets + pixels},
                    residual.from(first, 0), y.from(first, 0),
                    reinterpret_cast<float*>(memory));
    return absl::OkStatus();
  }

  DenseLayer layer_;
  int64_t maps_;
  // One of these is the channels, and the other 1.
  int64_t planes_;
  int64_t pixel_size_;
  WindowAxis down_;
  WindowAxis across_;
  int64_t row_size_;  // With its padding.
  int64_t band_rows_;
};

bool Suits(const op::Conv& op) {
  const Window& window = op.window;
  if (window.rank() != 2 || op.groups != 1) return false;
  return std::ranges::all_of(std::array{0, 1}, [&](int axis) {
    return window.extent(axis) <= kMaxReach &&
           window.strides[axis] <= window.extent(axis) &&
           window.pad_before[axis].highest() <= kMaxReach &&
           window.pad_after[axis].highest() <= kMaxReach;
  });
}

// With `planar`, the first input is that of a transposition before `node`.
absl::StatusOr<Kernel> KernelFor(const Graph& graph, const Node& node,
                                 bool planar) {
  ASSIGN_OR_RETURN(const DenseLayer layer, DenseLayer::Of(graph, node));
  const int first = planar ? 1 : 0;
  return Kernel{
      .bind = [layer, planar](const BindArgs& args) -> absl::StatusOr<Launch> {
        WindowedLaunch launch(layer, args, planar);
        RETURN_IF_ERROR(
            Annotate(CheckedElementCount({launch.StagedSize()}).status(),
                     "the padded input"));
        return Launch{std::move(launch), sizeof(launch)};
      },
      .absorbed_inputs = {first + 1, first + 2},
      .weight_bytes = layer.bytes(),
      .overwritable_input =
          layer.has_residual ? std::optional(first + 3) : std::nullopt,
      .method = "windowed"};
}

}  // namespace

Prepared PrepareWindowedConv(const Graph& graph, const Node& node) {
  if (!Suits(*node.as<op::Conv>())) return std::nullopt;
  return KernelFor(graph, node, false);
}

Fused FusePlanarConv(const FusionSite& site) {
  const Node& conv = site.last;
  const Node* before = site.SoleProducer(conv.inputs[0]);
  if (before == nullptr || before->op != Op(op::Transpose{{0, 2, 3, 1}}) ||
      !HasConstantWeights(site.graph, conv) || !Suits(*conv.as<op::Conv>()) ||
      site.graph.constant(conv.inputs[1])->shape().back() > kMaxPlanes) {
    return std::nullopt;
  }
  ASSIGN_OR_RETURN(Kernel kernel, KernelFor(site.graph, conv, true));
  return Fusion{{before, &conv}, std::move(kernel)};
}

}  // namespace inferry::cpu
