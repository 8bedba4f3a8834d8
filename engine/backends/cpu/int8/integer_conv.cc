// An IntegerConv of any window and groups as one product. Its rows are the
// windows of the input, read in place or from a padded copy.

#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>

#include "engine/backends/cpu/int8/filters.h"
#include "engine/backends/cpu/int8/kernels.h"
#include "engine/backends/cpu/int8/output_stage.h"
#include "engine/backends/cpu/int8/packed_levels.h"
#include "engine/backends/cpu/int8/padded_map.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

using enum op::IntegerConv::Operand;
using simd::kQuad;

// Work counts vectors of multiplications, each about a cycle.
constexpr int64_t kMinTaskWork = 6 << 10;
constexpr int64_t kMaxTaskWork = 64 << 10;
// What the output stage adds to each vector of sums.
constexpr int64_t kOutputWork = 5;
// A block has enough rows to hide the reading of the weights.
constexpr int64_t kBlockRows = 112;
constexpr int64_t kMaxBlockRows = 1024;

struct Layer {
  PackedLevels weights;
  Runs runs;
  ConvTail tail;
  int64_t channels;
  int64_t outputs;
};

// Blocks of rows by groups of panels. It has no effect on the result.
struct Cut {
  int64_t tile;
  int64_t blocks;
  int64_t groups;
};

Cut ChooseCut(const Layer& layer, int64_t rows, int width) {
  const auto panels = std::ssize(layer.weights.panels());
  const int64_t work = rows * (layer.weights.work() + 2 * panels * kOutputWork);
  const int64_t threads = std::clamp<int64_t>(work / kMinTaskWork, 1, width);
  const int64_t tasks = CeilDiv(work, kMaxTaskWork * threads) * threads;
  Cut cut = {rows % simd::kOddLevelTileRows == 0 ? simd::kOddLevelTileRows
                                                 : simd::kLevelTileRows};
  cut.blocks = std::max(std::min(tasks, CeilDiv(rows, kBlockRows)),
                        CeilDiv(rows, kMaxBlockRows));
  // A thread that keeps to its own rows finds them in its cache.
  if (cut.blocks >= threads || panels < threads)
    cut.blocks = CeilDiv(cut.blocks, threads) * threads;
  cut.blocks = std::min(cut.blocks, CeilDiv(rows, cut.tile));
  cut.groups = std::min(CeilDiv(tasks, cut.blocks), panels);
  while (panels % cut.groups != 0 && panels < 8 * cut.groups) ++cut.groups;
  return cut;
}

// One layer at one size. Immutable and thread-safe.
class Product {
 public:
  Product(std::shared_ptr<const Layer> layer, PaddedMap map)
      : layer_(std::move(layer)),
        map_(std::move(map)),
        copies_(map_.has_padding() || layer_->runs.length % kQuad != 0 ||
                layer_->runs.length != layer_->channels),
        dense_offsets_(QuadOffsets(layer_->channels)) {}

  size_t bytes() const {
    return sizeof(*this) + dense_offsets_.size() * sizeof(int32_t) +
           map_.taps().size() * sizeof(int64_t);
  }

  absl::Status operator()(const RunArgs& run) const {
    const int64_t pitch = LevelsOf(run.inputs[kInput], layer_->channels).stride;
    const std::vector<int32_t> pitched_offsets =
        copies_ || pitch == layer_->channels ? std::vector<int32_t>()
                                             : QuadOffsets(pitch);
    const int32_t* offsets =
        (pitched_offsets.empty() ? dense_offsets_ : pitched_offsets).data();
    const int64_t rows = map_.outputs();
    const Cut cut = ChooseCut(*layer_, rows, run.team.width());
    return RunProductTasks(run, cut.blocks * cut.groups, [&](int64_t task) {
      const Range tiles =
          PartOf(CeilDiv(rows, cut.tile), cut.blocks, task / cut.groups);
      return RunBlock(
          run, offsets,
          {tiles.begin * cut.tile, std::min(tiles.end * cut.tile, rows)},
          PartOf(std::ssize(layer_->weights.panels()), cut.groups,
                 task % cut.groups));
    });
  }

 private:
  std::vector<int32_t> QuadOffsets(int64_t pitch) const {
    const Runs& runs = layer_->runs;
    const int64_t taps_in_run = runs.length / layer_->channels;
    std::vector<int32_t> offsets;
    for (int64_t run = 0; run < runs.count; ++run) {
      const int64_t start = map_.taps()[run * taps_in_run] * pitch;
      for (int64_t quad = 0; quad < runs.quads_in_each(); ++quad)
        offsets.push_back(static_cast<int32_t>(start + quad * kQuad));
    }
    return offsets;
  }

  void Copy(simd::Levels x, uint8_t zero, Range covered, uint8_t* copy) const {
    const int64_t channels = layer_->channels;
    map_.ForEachStretch(
        covered, [&](int64_t at, int64_t source, int64_t count) {
          uint8_t* to = copy + at * channels;
          if (source == PaddedMap::kPadding) {
            std::memset(to, zero, count * channels);
          } else if (x.stride == channels) {
            std::memcpy(to, x.row(source), count * channels);
          } else {
            for (int64_t i = 0; i < count; ++i)
              std::memcpy(to + i * channels, x.row(source + i), channels);
          }
        });
  }

  absl::Status RunBlock(const RunArgs& run, const int32_t* offsets, Range rows,
                        Range panels) const {
    const Layer& layer = *layer_;
    const std::vector<PackedLevels::Panel>& all = layer.weights.panels();
    const Range covered = copies_ ? map_.Covered(rows) : Range{};
    const size_t tail_at = AlignUp(rows.size() * sizeof(uint8_t*));
    const size_t copy_at =
        tail_at +
        AlignUp(layer.tail.ScratchBytes(rows.size() * all[0].columns.size()));
    // The last quad may reach past the copy, where its weights are zero.
    ASSIGN_OR_RETURN(
        std::byte* const scratch,
        ThreadScratch(copy_at + covered.size() * layer.channels + kQuad));
    const uint8_t zero = *run.inputs[kInputZero].host<uint8_t>();
    simd::Levels x = LevelsOf(run.inputs[kInput], layer.channels);
    if (copies_) {
      auto* const copy = reinterpret_cast<uint8_t*>(scratch + copy_at);
      Copy(x, zero, covered, copy);
      x = {copy, layer.channels};
    }
    const std::span windows(reinterpret_cast<const uint8_t**>(scratch),
                            rows.size());
    map_.Locate<uint8_t>(rows.begin, 1, covered.begin, 1, x.data, x.stride,
                         windows);

    const simd::OutputColumns output = layer.tail.Locate(run, layer.outputs);
    for (int64_t i = panels.begin; i < panels.end; ++i) {
      const simd::LevelProduct product = {windows, offsets, zero, all[i].steps,
                                          all[(i + 1) % all.size()].weights};
      layer.tail.Run(output, rows, all[i].columns, scratch + tail_at,
                     [&](const simd::OutputStage& stage,
                         const simd::OutputColumns& columns) {
                       simd::MultiplyLevels(product, stage, columns);
                     });
    }
    return absl::OkStatus();
  }

  std::shared_ptr<const Layer> layer_;
  PaddedMap map_;
  bool copies_;
  std::vector<int32_t> dense_offsets_;
};

// Neighbouring taps share a run where each would leave a quad part empty.
Runs RunsOf(const Filters& filters, const Window& window) {
  const int64_t channels = filters.depth * filters.groups;
  const bool joins = channels % kQuad != 0 && filters.groups == 1 &&
                     window.rank() > 0 && window.dilations.back() == 1;
  const int64_t taps = joins ? window.size.back() : 1;
  return {filters.taps / taps, channels * taps};
}

Prepared PrepareProduct(Filters& filters, const Window& window,
                        const ConvTail& tail) {
  constexpr int64_t kMostSum = std::numeric_limits<int32_t>::max();
  if (filters.taps * filters.depth * UINT8_MAX * UINT8_MAX > kMostSum) {
    RETURN_IF_ERROR(filters.ReadWeights());
    if (filters.LargestSum() > kMostSum) return std::nullopt;
  }
  const Runs runs = RunsOf(filters, window);
  ASSIGN_OR_RETURN(PackedLevels weights,
                   PackedLevels::Of(filters, runs, simd::LevelProductsInUse()));
  const auto layer = std::make_shared<const Layer>(
      Layer{std::move(weights), runs, tail, filters.depth * filters.groups,
            filters.outputs});
  const auto bind = [layer](const BindArgs& args) -> absl::StatusOr<Launch> {
    ASSIGN_OR_RETURN(
        PaddedMap map,
        PaddedMap::Of(std::get<op::IntegerConv>(args.op).conv.window,
                      args.inputs[kInput].shape, args.outputs[0].shape));
    Product product(layer, std::move(map));
    const size_t bytes = product.bytes();
    return Launch{std::move(product), bytes};
  };
  return Kernel{.bind = bind,
                .weight_bytes = layer->weights.bytes(),
                .method = layer->weights.method(),
                .reads_pitched = true,
                .writes_pitched = true};
}

}  // namespace

Prepared PrepareIntegerConv(const Graph& graph, const Node& node) {
  const op::IntegerConv& op = *node.as<op::IntegerConv>();
  std::optional<Filters> filters = Filters::Of(graph, node);
  const std::optional<ConvTail> tail = ConvTail::Of(graph, node);
  if (!filters || !tail || graph.type(node.inputs[kInput]).dtype != DType::kU8)
    return std::nullopt;
  std::optional<Kernel> kernel;
  if (filters->depth == 1 && filters->groups == filters->outputs) {
    RETURN_IF_ERROR(filters->ReadWeights());
    ASSIGN_OR_RETURN(kernel, PrepareIntegerDepthwise(*filters, *tail));
  }
  if (!kernel) {
    ASSIGN_OR_RETURN(kernel, PrepareProduct(*filters, op.conv.window, *tail));
  }
  if (!kernel) return std::nullopt;
  kernel->absorbed_inputs = {kFilters, kFilterZeros};
  if (op.conv.residual && node.inputs[kResidual] != node.inputs[kInput] &&
      graph.type(node.inputs[kResidual]) == graph.type(node.outputs[0])) {
    kernel->overwritable_input = kResidual;
  }
  return kernel;
}

}  // namespace inferry::cpu
