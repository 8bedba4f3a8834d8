// Shares a chain among a team: by bands of rows as a rule, and by channels too
// where rows are few. A stage that mixes channels needs them all, so the chain
// is then run in phases, with a new one before each such stage.

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "engine/backends/cpu/conv/row_chain.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// Bands of rows compute their shared edges twice, so they have a least height:
// as a rule, and where they are cut only to keep the tasks short.
constexpr int64_t kMinBandRows = 4;
constexpr int64_t kMinShortBandRows = 16;
// In multiplications: a meeting of the team, and an element of a map that comes
// from another core's cache.
constexpr int64_t kMeetingCost = int64_t{1} << 16;
constexpr int64_t kHandoverCost = 8;

// How each map is cut into pieces. It has no effect on the result.
struct Cut {
  int64_t bands = 1;
  int64_t channel_parts = 1;
  int64_t cost = 0;  // Of the thread that takes longest.
};

Cut Priced(const RowChain& chain, int64_t maps, int64_t width, int64_t bands,
           int64_t parts) {
  const int64_t tasks = maps * bands * parts;
  const int64_t band = chain.CostOf(CeilDiv(chain.last().down().output, bands));
  const int64_t grains = chain.most_channel_parts();
  return {bands, parts,
          CeilDiv(tasks, width) * (band / grains * CeilDiv(grains, parts)) +
              (tasks > 1 ? kMeetingCost : 0)};
}

int64_t UsualBands(const RowChain& chain, int64_t maps, int64_t width) {
  const int64_t rows = chain.last().down().output;
  // More bands than threads even out the work where the edges cost little.
  const int64_t each = !chain.overlaps()           ? 4
                       : rows >= 16 * kMinBandRows ? 2
                                                   : 1;
  const int64_t bands = std::max(
      std::min(CeilDiv(each * width, maps), CeilDiv(rows, kMinBandRows)),
      std::min(chain.CostOf(rows) / kMaxTaskProducts,
               rows / kMinShortBandRows));
  return maps == 1 && bands > width ? bands - bands % width : bands;
}

Cut ChooseCut(const RowChain& chain, int64_t maps, int64_t width) {
  Cut best = Priced(chain, maps, width, UsualBands(chain, maps, width), 1);
  if (maps * best.bands > width) return best;
  // Bands find their rows in their own cache, which the costs leave out.
  int64_t to_beat = best.cost - best.cost / 16;
  const int64_t threads = width / maps;
  for (int64_t bands = std::min(threads, chain.last().down().output); bands > 0;
       bands /= 2) {
    const Cut other =
        Priced(chain, maps, width, bands,
               std::min(threads / bands, chain.most_channel_parts()));
    if (other.cost >= to_beat) continue;
    best = other;
    to_beat = other.cost;
  }
  return best;
}

int64_t MapSize(const RowStage& stage) {
  return stage.down().output * stage.across().output * stage.output_channels();
}

class ChainLaunch {
 public:
  ChainLaunch(std::span<const RowStagePtr> stages, int64_t maps,
              std::optional<int> residual)
      : whole_(stages),
        input_channels_(stages.front()->input_channels()),
        maps_(maps),
        residual_(residual) {
    size_t begin = 0;
    for (size_t i = 1; i < stages.size(); ++i) {
      if (stages[i]->IsChannelwise()) continue;
      phases_.emplace_back(stages.subspan(begin, i - begin));
      handed_over_ += maps * MapSize(*stages[i - 1]);
      begin = i;
    }
    if (begin > 0) phases_.emplace_back(stages.subspan(begin));
  }

  absl::Status operator()(const RunArgs& run) const {
    const int64_t channels = whole_.last().output_channels();
    const RowChain::Operands operands = {
        LinesOf(run.inputs[0], input_channels_),
        residual_ ? LinesOf(run.inputs[*residual_], channels)
                  : simd::ConstMatrix{},
        OutputLines(run, channels)};
    const int64_t width = run.team.width();
    if (width == 1) return RunCut(whole_, {}, operands, run);
    const Cut cut = ChooseCut(whole_, maps_, width);
    if (phases_.empty() || maps_ * cut.bands > width)
      return RunCut(whole_, cut, operands, run);

    absl::InlinedVector<Cut, 4> by_phase;
    int64_t cost = handed_over_ * kHandoverCost / width;
    for (const RowChain& phase : phases_)
      cost += by_phase.emplace_back(ChooseCut(phase, maps_, width)).cost;
    if (cost >= cut.cost) return RunCut(whole_, cut, operands, run);
    return WithLaunchScratch(
        handed_over_ * sizeof(float) + phases_.size() * kTensorAlignment,
        [&](std::byte* memory) {
          return RunPhases(by_phase, operands, memory, run);
        });
  }

 private:
  absl::Status RunCut(const RowChain& chain, const Cut& cut,
                      const RowChain::Operands& operands,
                      const RunArgs& run) const {
    const int64_t rows = chain.last().down().output;
    const int64_t parts = cut.channel_parts;
    return RunProductTasks(run, maps_ * cut.bands * parts, [&](int64_t task) {
      const int64_t band = task / parts;
      return chain.Run(
          {band / cut.bands, PartOf(rows, cut.bands, band % cut.bands),
           chain.ChannelsOf(parts, task % parts)},
          operands);
    });
  }

  // `memory` takes the maps between the phases.
  absl::Status RunPhases(std::span<const Cut> cuts, RowChain::Operands operands,
                         std::byte* memory, const RunArgs& run) const {
    for (size_t i = 0; i + 1 < phases_.size(); ++i) {
      const RowStage& last = phases_[i].last();
      const simd::Matrix between = {reinterpret_cast<float*>(memory),
                                    last.output_channels()};
      RETURN_IF_ERROR(
          RunCut(phases_[i], cuts[i], {operands.input, {}, between}, run));
      operands.input = {between.data, between.stride};
      memory += AlignUp(maps_ * MapSize(last) * sizeof(float));
    }
    return RunCut(phases_.back(), cuts.back(), operands, run);
  }

  RowChain whole_;
  std::vector<RowChain> phases_;  // Empty if there would be only one.
  int64_t handed_over_ = 0;       // Elements, from one phase to the next.
  int64_t input_channels_;
  int64_t maps_;
  std::optional<int> residual_;
};

}  // namespace

Launch RowChainLaunch(std::span<const RowStagePtr> stages, int64_t maps,
                      std::optional<int> residual) {
  size_t bytes = 0;
  for (const RowStagePtr& stage : stages) bytes += stage->bytes();
  return {ChainLaunch(stages, maps, residual), bytes};
}

}  // namespace inferry::cpu
