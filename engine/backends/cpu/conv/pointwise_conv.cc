// Dense layers and 1x1 convolutions on our own packed product. The number of
// rows is a run-time value, so a new batch or sequence length compiles nothing.

#include <algorithm>

#include "engine/backends/cpu/conv/subsample.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/matmul/packed_matrix.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// Weights up to this size stay in cache from one block of rows to the next.
constexpr size_t kResidentBytes = size_t{288} << 10;
// With those, a block's outputs are few enough to be written while in cache.
constexpr int64_t kResidentRows = 8 * simd::kTileRows;
// Larger weights are read again for each block, so its rows are many.
constexpr int64_t kStreamedRows = 44 * simd::kTileRows;
constexpr int64_t kStreamedColumns = 256;
constexpr int64_t kMinTaskProducts = int64_t{1} << 17;

// Blocks of rows by groups of panels. It has no effect on the result.
struct Cut {
  int64_t blocks;
  int64_t groups;
};

Cut ChooseCut(const PackedMatrix& weights, int64_t rows, int width) {
  const int64_t products = rows * weights.depth() * weights.columns();
  const int64_t threads =
      std::clamp<int64_t>(products / kMinTaskProducts, 1, width);
  const int64_t tiles = CeilDiv(rows, simd::kTileRows);
  const int64_t panels = weights.panel_count();
  Cut cut = {CeilDiv(rows, kStreamedRows),
             CeilDiv(weights.columns(), kStreamedColumns)};
  if (weights.bytes() <= kResidentBytes && rows >= threads * kResidentRows) {
    cut = {CeilDiv(rows, kResidentRows), 1};
  }
  // Until the threads have equal shares, or so many tasks that it is no matter.
  while (cut.blocks * cut.groups % threads != 0 &&
         cut.blocks * cut.groups < 8 * threads) {
    if (cut.groups < panels && cut.blocks < threads) {
      ++cut.groups;
    } else if (cut.blocks < tiles) {
      ++cut.blocks;
    } else {
      break;
    }
  }
  return cut;
}

// What multiplies the input's channels: a row for each map.
struct Gates {
  const float* data = nullptr;  // Null if nothing does.
  int64_t map_pixels = 0;
};

// Writes `rows` of `x` times their gates, densely.
void ApplyGates(simd::ConstMatrix x, const Gates& gates, Range rows,
                int64_t depth, float* gated) {
  const auto lines = [](const float* data, int64_t stride) {
    return Strided{reinterpret_cast<std::byte*>(const_cast<float*>(data)),
                   stride, 1};
  };
  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t map = row / gates.map_pixels;
    const int64_t end = std::min((map + 1) * gates.map_pixels, rows.end);
    simd::Binary(
        BinaryKind::kMul, DType::kF32,
        {end - row,
         depth,
         lines(gated + (row - rows.begin) * depth, depth),
         {lines(x.row(row), x.stride), lines(gates.data + map * depth, 0)}});
    row = end;
  }
}

absl::Status RunLayer(const DenseLayer& layer, int64_t rows, Buffer input,
                      const Gates& gates, const RunArgs& run) {
  const PackedMatrix& weights = layer.weights;
  const int64_t depth = weights.depth();
  const simd::ConstMatrix x = LinesOf(input, depth);
  const simd::Matrix y = OutputLines(run, weights.columns());
  const simd::ConstMatrix residual =
      layer.has_residual ? LinesOf(run.inputs.back(), weights.columns())
                         : simd::ConstMatrix{};
  const Cut cut = ChooseCut(weights, rows, run.team.width());
  return RunProductTasks(run, cut.blocks * cut.groups, [&](int64_t task) {
    const Range tiles =
        PartOf(CeilDiv(rows, simd::kTileRows), cut.blocks, task / cut.groups);
    const int64_t first = tiles.begin * simd::kTileRows;
    const int64_t count = std::min(tiles.end * simd::kTileRows, rows) - first;
    const Range panels =
        PartOf(weights.panel_count(), cut.groups, task % cut.groups);
    const size_t gated_at =
        AlignUp(layer.ScratchSize(count, panels.size()) * sizeof(float));
    const int64_t gated_size = gates.data != nullptr ? count * depth : 0;
    ASSIGN_OR_RETURN(std::byte* const scratch,
                     ThreadScratch(gated_at + gated_size * sizeof(float)));
    simd::ConstMatrix left = x.from(first, 0);
    if (gates.data != nullptr) {
      auto* gated = reinterpret_cast<float*>(scratch + gated_at);
      ApplyGates(x, gates, {first, first + count}, depth, gated);
      left = {gated, depth};
    }
    layer.Multiply(count, panels, {left}, residual.from(first, 0),
                   y.from(first, 0), reinterpret_cast<float*>(scratch));
    return absl::OkStatus();
  });
}

}  // namespace

Prepared PreparePointwiseConv(const Graph& graph, const Node& node,
                              DType factors) {
  const op::Conv& op = *node.as<op::Conv>();
  if (!DenseLayer::Runs(graph, node)) return std::nullopt;
  ASSIGN_OR_RETURN(const DenseLayer layer,
                   DenseLayer::Of(graph, node, factors));
  return Kernel{
      .bind =
          [layer](const BindArgs& args) {
            const int64_t rows =
                ElementCount(args.outputs[0].shape) / layer.weights.columns();
            return WithSubsampledInput(
                {[layer, rows](const RunArgs& run) {
                   return RunLayer(layer, rows, run.inputs[0], {}, run);
                 },
                 sizeof(layer)},
                args);
          },
      .absorbed_inputs = {1, 2},
      .weight_bytes = layer.bytes(),
      .overwritable_input = op.residual ? std::optional(3) : std::nullopt,
      .method = layer.MethodOr("packed"),
      .reads_pitched = ElementCount(op.window.strides) == 1,
      .writes_pitched = true};
}

Fused FuseGatedConv(const FusionSite& site) {
  const Graph& graph = site.graph;
  const Node& conv = site.last;
  const op::Conv& op = *conv.as<op::Conv>();
  const Node* scaling = site.SoleProducer(conv.inputs[0]);
  const Dims& maps = graph.type(conv.inputs[0]).dims;
  if (scaling == nullptr || scaling->op != Op(op::Binary{BinaryKind::kMul}) ||
      maps.size() != 4 || !DenseLayer::Runs(graph, conv) ||
      ElementCount(op.window.strides) != 1) {
    return std::nullopt;
  }
  const Dims by_map = {maps[0], 1, 1, maps[3]};
  const int gate = graph.type(scaling->inputs[0]).dims == by_map ? 0 : 1;
  if (maps == by_map || graph.type(scaling->inputs[gate]).dims != by_map ||
      graph.type(scaling->inputs[1 - gate]).dims != maps) {
    return std::nullopt;
  }
  ASSIGN_OR_RETURN(const DenseLayer layer, DenseLayer::Of(graph, conv));
  const auto bind = [layer,
                     gate](const BindArgs& args) -> absl::StatusOr<Launch> {
    const Shape& shape = args.outputs[0].shape;
    return Launch{[layer, gate, rows = Product(shape, 0, 3),
                   pixels = Product(shape, 1, 3)](const RunArgs& run) {
                    return RunLayer(layer, rows, run.inputs[1 - gate],
                                    {run.inputs[gate].host<float>(), pixels},
                                    run);
                  },
                  sizeof(layer)};
  };
  return Fusion{
      {scaling, &conv},
      {.bind = bind,
       .absorbed_inputs = {3, 4},
       .weight_bytes = layer.bytes(),
       .overwritable_input = op.residual ? std::optional(5) : std::nullopt,
       .method = "packed",
       .writes_pitched = true}};
}

}  // namespace inferry::cpu
