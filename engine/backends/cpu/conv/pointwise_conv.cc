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

absl::Status RunLayer(const DenseLayer& layer, int64_t rows,
                      const RunArgs& run) {
  const PackedMatrix& weights = layer.weights;
  const simd::ConstMatrix x = LinesOf(run.inputs[0], weights.depth());
  const simd::Matrix y = OutputLines(run, weights.columns());
  const simd::ConstMatrix residual =
      layer.has_residual ? LinesOf(run.inputs[3], weights.columns())
                         : simd::ConstMatrix{};
  const Cut cut = ChooseCut(weights, rows, run.width);
  return RunProductTasks(run, cut.blocks * cut.groups, [&](int64_t task) {
    const Range tiles =
        PartOf(CeilDiv(rows, simd::kTileRows), cut.blocks, task / cut.groups);
    const int64_t first = tiles.begin * simd::kTileRows;
    const int64_t count = std::min(tiles.end * simd::kTileRows, rows) - first;
    const Range panels =
        PartOf(weights.panel_count(), cut.groups, task % cut.groups);
    ASSIGN_OR_RETURN(
        std::byte* const scratch,
        ThreadScratch(layer.ScratchSize(count, panels.size()) * sizeof(float)));
    layer.Multiply(count, panels, {x.from(first, 0)}, residual.from(first, 0),
                   y.from(first, 0), reinterpret_cast<float*>(scratch));
    return absl::OkStatus();
  });
}

}  // namespace

Prepared PreparePointwiseConv(const Graph& graph, const Node& node) {
  const op::Conv& op = *node.as<op::Conv>();
  if (!DenseLayer::Runs(graph, node)) return std::nullopt;
  ASSIGN_OR_RETURN(const DenseLayer layer, DenseLayer::Of(graph, node));
  return Kernel{
      .bind =
          [layer](const BindArgs& args) {
            const int64_t rows =
                ElementCount(args.outputs[0].shape) / layer.weights.columns();
            return WithSubsampledInput({[layer, rows](const RunArgs& run) {
                                          return RunLayer(layer, rows, run);
                                        },
                                        sizeof(layer)},
                                       args);
          },
      .absorbed_inputs = {1, 2},
      .weight_bytes = layer.bytes(),
      .overwritable_input = op.residual ? std::optional(3) : std::nullopt,
      .method = "packed",
      .reads_pitched = ElementCount(op.window.strides) == 1,
      .writes_pitched = true};
}

}  // namespace inferry::cpu
