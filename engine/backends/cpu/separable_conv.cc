// A depthwise convolution with the pointwise ones before and after it, a few
// rows at a time, so that the wide maps between them never leave the cache.

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/packed_matrix.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// Each group of rows reads all of the weights, so those of both pointwise
// layers must stay in cache. This bounds each.
constexpr int64_t kMaxWeights = int64_t{1} << 16;
// The pixels that one product should have.
constexpr int64_t kGroupPixels = 48;
// Bands of rows compute their shared edges twice, so none is thinner than this.
constexpr int64_t kMinBandRows = 4;

struct Layers {
  std::optional<DenseLayer> expand;
  Tensor filters;
  Tensor bias;
  simd::Tail tail;
  std::optional<DenseLayer> project;
  std::optional<int> residual;  // Among the fusion's inputs.
};

class SeparableLaunch {
 public:
  SeparableLaunch(Layers layers, const BindArgs& depthwise)
      : layers_(std::move(layers)),
        maps_(depthwise.outputs[0].shape.front()),
        channels_(depthwise.outputs[0].shape.back()) {
    const WindowAxes axes =
        AxesOf(std::get<op::Conv>(depthwise.op).window,
               depthwise.inputs[0].shape, depthwise.outputs[0].shape);
    down_ = axes[0];
    across_ = axes[1];
    group_rows_ = std::min(CeilDiv(kGroupPixels, across_.output), down_.output);
    ring_rows_ =
        std::clamp<int64_t>((group_rows_ - 1) * down_.stride + down_.extent(),
                            1, std::max<int64_t>(down_.input, 1));
  }

  absl::Status operator()(const RunArgs& run) const {
    // More bands than threads even out the work where the edges cost little.
    const int64_t each = down_.output >= 16 * kMinBandRows ? 2 : 1;
    const int64_t wanted =
        run.width == 1 ? 1 : CeilDiv(each * run.width, maps_);
    const int64_t bands = std::min(wanted, CeilDiv(down_.output, kMinBandRows));
    return RunProductTasks(run, maps_ * bands, [&](int64_t task) {
      return RunBand(task / bands, PartOf(down_.output, bands, task % bands),
                     run);
    });
  }

 private:
  int64_t input_row_size() const { return across_.input * channels_; }
  int64_t output_row_size() const { return across_.output * channels_; }

  // Row r of the expanded map lives in slot r % ring_rows_.
  void Expand(const float* x, Range rows, float* ring, float* scratch) const {
    const DenseLayer& layer = *layers_.expand;
    const int64_t depth = layer.weights.depth();
    for (int64_t row = rows.begin; row < rows.end;) {
      const int64_t slot = row % ring_rows_;
      const int64_t count = std::min(rows.end - row, ring_rows_ - slot);
      layer.Multiply(count * across_.input, {0, layer.weights.panel_count()},
                     {{x + row * across_.input * depth, depth}}, {},
                     {ring + slot * input_row_size(), channels_}, scratch);
      row += count;
    }
  }

  void Filter(const float* x, int64_t row, float* y) const {
    absl::InlinedVector<simd::SourceRow, 8> sources;
    const int64_t end = down_.TapsBefore(row, down_.input);
    for (int64_t k = down_.TapsBefore(row, 0); k < end; ++k) {
      const int64_t at = down_.start(row) + k * down_.dilation;
      sources.push_back(
          {(layers_.expand ? at % ring_rows_ : at) * input_row_size(),
           k * across_.size});
    }
    simd::Depthwise({across_, channels_, sources, 0, x, y},
                    reinterpret_cast<const float*>(layers_.filters.bytes()),
                    reinterpret_cast<const float*>(layers_.bias.bytes()),
                    layers_.tail, nullptr);
  }

  void Project(const float* filtered, int64_t first_pixel, int64_t pixels,
               float* scratch, const RunArgs& run) const {
    const DenseLayer& layer = *layers_.project;
    const simd::Matrix y = {run.outputs[0].host<float>(),
                            layer.weights.columns()};
    const simd::ConstMatrix residual = {
        layers_.residual ? run.inputs[*layers_.residual].host<float>()
                         : nullptr,
        y.stride};
    layer.Multiply(pixels, {0, layer.weights.panel_count()},
                   {{filtered, channels_}}, residual.from(first_pixel, 0),
                   y.from(first_pixel, 0), scratch);
  }

  absl::Status RunBand(int64_t map, Range band, const RunArgs& run) const {
    const auto room = [](int64_t floats) {
      return AlignUp(floats * sizeof(float));
    };
    const auto scratch_of = [&](const auto& layer, int64_t rows) {
      return layer
                 ? room(layer->ScratchSize(rows, layer->weights.panel_count()))
                 : 0;
    };
    const size_t ring_bytes =
        layers_.expand ? room(ring_rows_ * input_row_size()) : 0;
    const size_t group_bytes = room(group_rows_ * output_row_size());
    ASSIGN_OR_RETURN(
        std::byte* const memory,
        ThreadScratch(
            ring_bytes + group_bytes +
            std::max(
                scratch_of(layers_.expand, ring_rows_ * across_.input),
                scratch_of(layers_.project, group_rows_ * across_.output))));
    auto* ring = reinterpret_cast<float*>(memory);
    auto* group = reinterpret_cast<float*>(memory + ring_bytes);
    auto* scratch = reinterpret_cast<float*>(memory + ring_bytes + group_bytes);

    const float* x =
        run.inputs[0].host<float>() +
        map * down_.input * across_.input *
            (layers_.expand ? layers_.expand->weights.depth() : channels_);
    const int64_t groups = CeilDiv(band.size(), group_rows_);
    int64_t expanded = 0;
    for (int64_t index = 0; index < groups; ++index) {
      const Range part = PartOf(band.size(), groups, index);
      const int64_t first = band.begin + part.begin;
      if (layers_.expand) {
        const int64_t end = std::min(
            down_.start(first + part.size() - 1) + down_.extent(), down_.input);
        Expand(x, {std::max(expanded, down_.start(first)), end}, ring, scratch);
        expanded = std::max(expanded, end);
      }
      const int64_t pixel = (map * down_.output + first) * across_.output;
      float* filtered = layers_.project
                            ? group
                            : run.outputs[0].host<float>() + pixel * channels_;
      for (int64_t i = 0; i < part.size(); ++i) {
        Filter(layers_.expand ? ring : x, first + i,
               filtered + i * output_row_size());
      }
      if (layers_.project) {
        Project(filtered, pixel, part.size() * across_.output, scratch, run);
      }
    }
    return absl::OkStatus();
  }

  Layers layers_;
  int64_t maps_;
  int64_t channels_;
  WindowAxis down_;
  WindowAxis across_;
  int64_t group_rows_;
  int64_t ring_rows_;
};

bool IsSmallPointwise(const Graph& graph, const Node* node) {
  return node != nullptr && DenseLayer::Runs(graph, *node) &&
         ElementCount(node->as<op::Conv>()->window.strides) == 1 &&
         graph.constant(node->inputs[1])->size() <= kMaxWeights;
}

bool IsPlainDepthwise(const Graph& graph, const Node* node) {
  const auto* op = node != nullptr ? node->as<op::Conv>() : nullptr;
  return op != nullptr && op->window.rank() == 2 && !op->residual &&
         HasConstantWeights(graph, *node) && IsDepthwise(graph, *node);
}

}  // namespace

Fused FuseSeparableConv(const FusionSite& site) {
  const Graph& graph = site.graph;
  const Node* project =
      IsSmallPointwise(graph, &site.last) ? &site.last : nullptr;
  const Node* depthwise =
      project != nullptr ? site.SoleProducer(project->inputs[0]) : &site.last;
  if (!IsPlainDepthwise(graph, depthwise)) return std::nullopt;
  const Node* expand = site.SoleProducer(depthwise->inputs[0]);
  // A layer between two depthwise ones goes with the first.
  if (!IsSmallPointwise(graph, expand) || expand->as<op::Conv>()->residual ||
      IsPlainDepthwise(graph, site.SoleProducer(expand->inputs[0]))) {
    expand = nullptr;
  }
  if (expand == nullptr && project == nullptr) return std::nullopt;

  Fusion fusion = {.kernel = {.method = "separable"}};
  Kernel& kernel = fusion.kernel;
  for (const Node* node : {expand, depthwise, project}) {
    if (node == nullptr) continue;
    const auto first = static_cast<int>(3 * fusion.nodes.size());
    kernel.absorbed_inputs.push_back(first + 1);
    kernel.absorbed_inputs.push_back(first + 2);
    if (node->as<op::Conv>()->residual) kernel.overwritable_input = first + 3;
    fusion.nodes.push_back(node);
  }
  Layers layers = {.bias = *graph.constant(depthwise->inputs[2]),
                   .tail = simd::Tail(*depthwise->as<op::Conv>()),
                   .residual = kernel.overwritable_input};
  ASSIGN_OR_RETURN(layers.filters,
                   PackDepthwise(*graph.constant(depthwise->inputs[1])));
  kernel.weight_bytes = layers.filters.byte_size() + layers.bias.byte_size();
  for (const auto& [node, layer] : {std::pair(expand, &layers.expand),
                                    std::pair(project, &layers.project)}) {
    if (node == nullptr) continue;
    ASSIGN_OR_RETURN(*layer, DenseLayer::Of(graph, *node));
    kernel.weight_bytes += (*layer)->bytes();
  }
  kernel.bind = [layers](const BindArgs& args) -> absl::StatusOr<Launch> {
    return Launch{SeparableLaunch(layers, args.parts[layers.expand ? 1 : 0]),
                  sizeof(SeparableLaunch)};
  };
  return fusion;
}

}  // namespace inferry::cpu
