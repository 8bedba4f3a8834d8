// 2-D convolutions as a packed product that reads its windows in place, through
// tables of offsets. The input may be channels-first, as a network's picture
// is, which saves transposing it.

#include <algorithm>
#include <array>

#include "engine/backends/cpu/conv/row_stage.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/backends/reference/evaluate.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// Wider windows and pads would make the padded copy outgrow the work.
constexpr std::array<int64_t, 2> kMaxReach = {32, 128};  // Down and across.
constexpr int64_t kMaxPlanes = 16;
constexpr int64_t kBandPixels = 256;
constexpr int64_t kGroupColumns = 256;

// Copies the rows that a band reads, with their padding, and multiplies those.
class WindowedStage final : public RowStage {
 public:
  WindowedStage(DenseLayer layer, const BindArgs& conv, bool planar)
      : RowStage(std::get<op::Conv>(conv.op).window, conv),
        layer_(std::move(layer)),
        planes_(planar ? input_channels() : 1),
        pixel_size_(planar ? 1 : input_channels()),
        is_planar_(planar),
        row_size_((across().before + across().input + across().after) *
                  pixel_size_),
        plane_size_(InputRowsFor(RowsOfAbout(kBandPixels)) * row_size_) {}

  // Call it once, before any run.
  absl::Status LayOutWindows() {
    RETURN_IF_ERROR(Annotate(CheckedElementCount({StagedSize()}).status(),
                             "the padded input"));
    const WindowAxis& tall = down();
    const WindowAxis& wide = across();
    for (int64_t y = 0; y < GroupRows(); ++y) {
      for (int64_t x = 0; x < wide.output; ++x) {
        by_pixel_.push_back(y * tall.stride * row_size_ +
                            x * wide.stride * pixel_size_);
      }
    }
    for (int64_t plane = 0; plane < planes_; ++plane) {
      for (int64_t y = 0; y < tall.size; ++y) {
        for (int64_t x = 0; x < wide.size; ++x) {
          const int64_t tap = plane * plane_size_ +
                              y * tall.dilation * row_size_ +
                              x * wide.dilation * pixel_size_;
          for (int64_t c = 0; c < ChannelsOfTap(); ++c)
            by_depth_.push_back(tap + c);
        }
      }
    }
    return absl::OkStatus();
  }

  const DenseLayer& layer() const { return layer_; }
  size_t bytes() const override {
    return sizeof(*this) +
           (by_pixel_.capacity() + by_depth_.capacity()) * sizeof(int32_t);
  }
  int64_t Depth() const override { return layer_.weights.depth(); }
  int64_t GroupRows() const override { return RowsOfAbout(kBandPixels); }

  size_t ScratchBytes(int64_t rows) const override {
    return ScratchBytes(rows, layer_.weights.panel_count());
  }
  size_t ScratchBytes(int64_t rows, int64_t panels) const {
    return StagedBytes() +
           layer_.ScratchSize(rows * across().output, panels) * sizeof(float);
  }

  absl::Status Run(const MapRows& x, Range rows, Range /*channels*/,
                   simd::ConstMatrix residual, simd::Matrix out,
                   std::byte* scratch) const override {
    return RunPanels(x, rows, {0, layer_.weights.panel_count()}, residual, out,
                     scratch);
  }
  absl::Status RunPanels(const MapRows& x, Range rows, Range panels,
                         simd::ConstMatrix residual, simd::Matrix out,
                         std::byte* scratch) const {
    auto* staged = reinterpret_cast<float*>(scratch);
    Stage(x, rows, staged);
    return layer_.MultiplyLong(
        rows.size() * across().output, panels,
        {{staged}, {by_pixel_.data(), by_depth_.data(), RunOfDepth()}},
        residual, out, reinterpret_cast<float*>(scratch + StagedBytes()));
  }

 private:
  int64_t InputRowsFor(int64_t rows) const {
    return (rows - 1) * down().stride + down().extent();
  }
  // The floats in the padded copy for one group of rows.
  int64_t StagedSize() const { return planes_ * plane_size_; }
  size_t StagedBytes() const { return AlignUp(StagedSize() * sizeof(float)); }

  int64_t ChannelsOfTap() const {
    return layer_.group_panels > 0 ? layer_.group_channels : pixel_size_;
  }

  int64_t RunOfDepth() const {
    if (layer_.group_panels > 0) return layer_.group_channels;
    return pixel_size_ * (across().dilation == 1 ? across().size : 1);
  }

  void CopyRow(const MapRows& x, int64_t plane, int64_t row, float* to) const {
    if (is_planar_) {
      std::copy_n(x.data + (plane * down().input + row) * x.width, x.width, to);
      return;
    }
    const float* from = x.data + x.offset(row);
    if (x.pitch == pixel_size_) {
      std::copy_n(from, x.width * pixel_size_, to);
      return;
    }
    for (int64_t i = 0; i < x.width; ++i) {
      std::copy_n(from + i * x.pitch, pixel_size_, to + i * pixel_size_);
    }
  }

  void Stage(const MapRows& x, Range rows, float* staged) const {
    const int64_t before = across().before * pixel_size_;
    const int64_t inside = across().input * pixel_size_;
    for (int64_t plane = 0; plane < planes_; ++plane) {
      float* to = staged + plane * plane_size_;
      for (int64_t i = 0; i < InputRowsFor(rows.size()); ++i, to += row_size_) {
        const int64_t row = down().start(rows.begin) + i;
        if (row < 0 || row >= down().input) {
          std::fill_n(to, row_size_, 0);
          continue;
        }
        std::fill_n(to, before, 0);
        CopyRow(x, plane, row, to + before);
        std::fill(to + before + inside, to + row_size_, 0);
      }
    }
  }

  DenseLayer layer_;
  // One of these is the channels, and the other 1.
  int64_t planes_;
  int64_t pixel_size_;
  bool is_planar_;
  int64_t row_size_;  // With its padding.
  int64_t plane_size_;
  std::vector<int32_t> by_pixel_;
  std::vector<int32_t> by_depth_;
};

using StagePtr = std::shared_ptr<const WindowedStage>;

absl::StatusOr<StagePtr> BindStage(const DenseLayer& layer,
                                   const BindArgs& args, bool planar) {
  auto stage = std::make_shared<WindowedStage>(layer, args, planar);
  RETURN_IF_ERROR(stage->LayOutWindows());
  return stage;
}

// By itself, a layer is also cut across its output channels.
absl::Status RunAlone(const WindowedStage& stage, int64_t maps,
                      const RunArgs& run) {
  const DenseLayer& layer = stage.layer();
  const int64_t height = stage.down().output;
  const int64_t columns = layer.weights.columns();
  const int64_t panel_count = layer.weights.panel_count();
  int64_t bands = CeilDiv(height, stage.GroupRows());
  const int64_t groups =
      std::clamp(CeilDiv(run.team.width(), maps * bands),
                 CeilDiv(columns, kGroupColumns), panel_count);
  bands = std::min(CeilDiv(bands * groups * maps, run.team.width()) *
                       run.team.width() / (groups * maps),
                   height);
  const simd::ConstMatrix x = LinesOf(run.inputs[0], stage.input_channels());
  const simd::ConstMatrix residual = layer.has_residual
                                         ? LinesOf(run.inputs.back(), columns)
                                         : simd::ConstMatrix{};
  return RunProductTasks(run, maps * bands * groups, [&](int64_t task) {
    const int64_t map = task / groups / bands;
    const Range rows = PartOf(height, bands, task / groups % bands);
    const Range panels = PartOf(panel_count, groups, task % groups);
    ASSIGN_OR_RETURN(
        std::byte* const scratch,
        ThreadScratch(stage.ScratchBytes(rows.size(), panels.size())));
    const int64_t width = stage.across().input;
    const int64_t pixel = (map * height + rows.begin) * stage.across().output;
    return stage.RunPanels(
        {x.row(map * stage.down().input * width), width, x.stride}, rows,
        panels, residual.from(pixel, 0),
        OutputLines(run, columns).from(pixel, 0), scratch);
  });
}

// The depth goes in the order of the input, so that neighbours stay together.
absl::StatusOr<DenseLayer> LayerOf(const Graph& graph, const Node& node,
                                   bool planar, DType factors = DType::kF32) {
  const Tensor& filters = *graph.constant(node.inputs[1]);
  if (!planar) return DenseLayer::Of(graph, node, factors);
  ASSIGN_OR_RETURN(
      const std::vector<Tensor> turned,
      reference::Evaluate(op::Transpose{{0, 3, 1, 2}}, {&filters, 1}));
  return DenseLayer::Of(graph, node, factors, turned[0]);
}

// With `planar`, the first input is that of a transposition before `node`.
absl::StatusOr<Kernel> KernelFor(const Graph& graph, const Node& node,
                                 bool planar, DType factors = DType::kF32) {
  ASSIGN_OR_RETURN(const DenseLayer layer,
                   LayerOf(graph, node, planar, factors));
  const int first = planar ? 1 : 0;
  return Kernel{
      .bind = [layer, planar](const BindArgs& args) -> absl::StatusOr<Launch> {
        ASSIGN_OR_RETURN(const StagePtr stage, BindStage(layer, args, planar));
        return Launch{
            [stage, maps = args.outputs[0].shape.front()](const RunArgs& run) {
              return RunAlone(*stage, maps, run);
            },
            stage->bytes()};
      },
      .absorbed_inputs = {first + 1, first + 2},
      .weight_bytes = layer.bytes(),
      .overwritable_input =
          layer.has_residual ? std::optional(first + 3) : std::nullopt,
      .method = layer.MethodOr("windowed"),
      .reads_pitched = !planar,
      .writes_pitched = true};
}

// Each map is a product of its own, so a tiny one is better left to oneDNN.
bool SuitsGroups(const Graph& graph, const Node& node) {
  const Dims& output = graph.type(node.outputs[0]).dims;
  const int64_t each = output.back().value() / node.as<op::Conv>()->groups;
  return each % simd::RegistersInUse().panel_columns == 0 &&
         (output[1] * output[2]).highest() >= 2 * simd::kTileRows;
}

bool SuitsWindow(const Window& window) {
  if (window.rank() != 2) return false;
  return std::ranges::all_of(std::array{0, 1}, [&](int axis) {
    return window.extent(axis) <= kMaxReach[axis] &&
           window.strides[axis] <= window.extent(axis) &&
           window.pad_before[axis].highest() <= kMaxReach[axis] &&
           window.pad_after[axis].highest() <= kMaxReach[axis];
  });
}

}  // namespace

bool SuitsWindowedConv(const op::Conv& op) {
  return op.groups == 1 && SuitsWindow(op.window);
}

absl::StatusOr<RowLayer> WindowedRows(const Graph& graph, const Node& node,
                                      bool planar) {
  ASSIGN_OR_RETURN(const DenseLayer layer, LayerOf(graph, node, planar));
  return RowLayer{
      [layer, planar](const BindArgs& args) {
        return absl::StatusOr<RowStagePtr>(BindStage(layer, args, planar));
      },
      layer.bytes()};
}

const Node* PlanarSource(const FusionSite& site, const Node& conv) {
  const Node* before = site.SoleProducer(conv.inputs[0]);
  const bool suits =
      before != nullptr && before->op == Op(op::Transpose{{0, 2, 3, 1}}) &&
      HasConstantWeights(site.graph, conv) &&
      SuitsWindowedConv(*conv.as<op::Conv>()) &&
      site.graph.constant(conv.inputs[1])->shape().back() <= kMaxPlanes;
  return suits ? before : nullptr;
}

Prepared PrepareWindowedConv(const Graph& graph, const Node& node,
                             DType factors) {
  const op::Conv& op = *node.as<op::Conv>();
  if (!SuitsWindow(op.window) || (op.groups > 1 && !SuitsGroups(graph, node)))
    return std::nullopt;
  return KernelFor(graph, node, false, factors);
}

Fused FusePlanarConv(const FusionSite& site) {
  const Node* before = PlanarSource(site, site.last);
  if (before == nullptr) return std::nullopt;
  ASSIGN_OR_RETURN(Kernel kernel, KernelFor(site.graph, site.last, true));
  return Fusion{{before, &site.last}, std::move(kernel)};
}

}  // namespace inferry::cpu
