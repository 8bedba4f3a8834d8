// Each stage of a chain makes rows as the next one asks for them, into a ring
// that holds only what one group of the next one's rows reads.

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "engine/backends/cpu/conv/row_stage.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// Bands of rows compute their shared edges twice, so they have a least height:
// as a rule, where threads are to spare, and where they are cut only to keep
// the tasks short.
constexpr int64_t kMinBandRows = 4;
constexpr int64_t kThinBandRows = 2;
constexpr int64_t kMinShortBandRows = 16;

struct Link {
  RowStagePtr stage;
  int64_t group_rows = 0;  // The most that it makes at once.
  int64_t row_work = 0;    // As a Pacer counts it.
  // Its ring, which the last stage lacks.
  uint32_t slots = 0;
  size_t ring_at = 0;
};

// One thread's way through a band of one map.
class Band {
 public:
  Band(std::span<const Link> links, const MapRows& input, std::byte* memory,
       size_t scratch_at)
      : links_(links), memory_(memory), scratch_(memory + scratch_at) {
    sources_.push_back({input});
    for (const Link& link : links.first(links.size() - 1)) {
      sources_.push_back({{RingOf(link), link.stage->across().output,
                           link.stage->output_channels(), 0, link.slots}});
    }
  }

  // Runs stage `index` on `rows`, a group at a time. `out` starts at the first.
  absl::Status Make(size_t index, Range rows, simd::ConstMatrix residual,
                    simd::Matrix out) {
    const RowStage& stage = *links_[index].stage;
    const WindowAxis& down = stage.down();
    const int64_t most = links_[index].group_rows;
    for (Range group = {0, rows.begin}; group.end < rows.end;) {
      // The last two share what is left, so that neither is very short.
      const int64_t left = rows.end - group.end;
      const int64_t count =
          left <= most ? left : std::min(most, (left + 1) / 2);
      group = {group.end, group.end + count};
      if (index > 0) {
        RETURN_IF_ERROR(Fill(
            index,
            {std::max<int64_t>(down.start(group.begin), 0),
             std::min(down.start(group.end - 1) + down.extent(), down.input)}));
      }
      const int64_t pixel = (group.begin - rows.begin) * stage.across().output;
      RETURN_IF_ERROR(stage.Run(sources_[index].rows, group,
                                residual.from(pixel, 0), out.from(pixel, 0),
                                scratch_));
      RETURN_IF_ERROR(pacer_.Spend(count * links_[index].row_work));
    }
    return absl::OkStatus();
  }

 private:
  struct Source {
    MapRows rows;
    int64_t end = 0;  // Of the rows made so far.
  };

  float* RingOf(const Link& link) const {
    return reinterpret_cast<float*>(memory_ + link.ring_at);
  }

  // Brings `needed` into the ring that stage `index` reads.
  absl::Status Fill(size_t index, Range needed) {
    auto& [ring, end] = sources_[index];
    // With nothing to keep, the rows need not wrap around.
    if (needed.begin >= end) end = ring.first_row = needed.begin;
    while (end < needed.end) {
      const int64_t count =
          std::min(needed.end - end, ring.slots - ring.slot(end));
      RETURN_IF_ERROR(
          Make(index - 1, {end, end + count}, {},
               {RingOf(links_[index - 1]) + ring.offset(end), ring.pitch}));
      end += count;
    }
    return absl::OkStatus();
  }

  std::span<const Link> links_;
  std::byte* memory_;
  std::byte* scratch_;
  absl::InlinedVector<Source, 8> sources_;  // By the stage that reads them.
  Pacer pacer_;
};

class ChainLaunch {
 public:
  ChainLaunch(std::vector<RowStagePtr> stages, int64_t maps,
              std::optional<int> residual)
      : links_(stages.size()), maps_(maps), residual_(residual) {
    for (size_t i = stages.size(); i-- > 0;) {
      Link& link = links_[i];
      link.stage = std::move(stages[i]);
      const RowStage& stage = *link.stage;
      link.group_rows = stage.GroupRows();
      link.row_work = stage.across().output * stage.output_channels() *
                      CeilDiv(stage.Depth(), kProductsPerWork);
      map_work_ += stage.down().output * link.row_work;
      if (i + 1 < links_.size()) {
        const WindowAxis& down = links_[i + 1].stage->down();
        link.slots = std::clamp<int64_t>(
            (links_[i + 1].group_rows - 1) * down.stride + down.extent(), 1,
            std::max<int64_t>(down.input, 1));
        link.group_rows = std::min<int64_t>(link.group_rows, link.slots);
        link.ring_at = ring_bytes_;
        ring_bytes_ += AlignUp(link.slots * stage.across().output *
                               stage.output_channels() * sizeof(float));
        overlaps_ |= down.extent() > down.stride;
      }
      scratch_bytes_ =
          std::max(scratch_bytes_, stage.ScratchBytes(link.group_rows));
    }
  }

  absl::Status operator()(const RunArgs& run) const {
    const int64_t rows = links_.back().stage->down().output;
    const int64_t width = run.team.width();
    // More bands than threads even out the work where the edges cost little.
    const int64_t each = !overlaps_ ? 4 : rows >= 16 * kMinBandRows ? 2 : 1;
    const int64_t wanted = width == 1 ? 1 : CeilDiv(each * width, maps_);
    int64_t bands = std::min(wanted, CeilDiv(rows, kMinBandRows));
    // Repeating work is better than leaving most of a wide team idle.
    if (2 * bands * maps_ <= width)
      bands = std::min(width / maps_, CeilDiv(rows, kThinBandRows));
    if (width > 1) {
      bands = std::max(
          bands, std::min(map_work_ / (kMaxTaskProducts / kProductsPerWork),
                          rows / kMinShortBandRows));
    }
    if (maps_ == 1 && bands > width) bands -= bands % width;
    return RunProductTasks(run, maps_ * bands, [&](int64_t task) {
      return RunBand(task / bands, PartOf(rows, bands, task % bands), run);
    });
  }

 private:
  absl::Status RunBand(int64_t map, Range rows, const RunArgs& run) const {
    ASSIGN_OR_RETURN(std::byte* const memory,
                     ThreadScratch(ring_bytes_ + scratch_bytes_));
    const RowStage& first = *links_.front().stage;
    const RowStage& last = *links_.back().stage;
    const simd::ConstMatrix x = LinesOf(run.inputs[0], first.input_channels());
    const int64_t width = first.across().input;
    const int64_t channels = last.output_channels();
    const int64_t pixel =
        (map * last.down().output + rows.begin) * last.across().output;
    const simd::ConstMatrix residual =
        residual_ ? LinesOf(run.inputs[*residual_], channels)
                  : simd::ConstMatrix{};
    return Band(links_,
                {x.row(map * first.down().input * width), width, x.stride},
                memory, ring_bytes_)
        .Make(links_.size() - 1, rows, residual.from(pixel, 0),
              OutputLines(run, channels).from(pixel, 0));
  }

  std::vector<Link> links_;
  int64_t maps_;
  std::optional<int> residual_;
  int64_t map_work_ = 0;
  size_t ring_bytes_ = 0;
  size_t scratch_bytes_ = 0;
  bool overlaps_ = false;  // Whether neighbouring bands repeat some work.
};

}  // namespace

Launch RowChainLaunch(std::vector<RowStagePtr> stages, int64_t maps,
                      std::optional<int> residual) {
  size_t bytes = 0;
  for (const RowStagePtr& stage : stages) bytes += stage->bytes();
  return {ChainLaunch(std::move(stages), maps, residual), bytes};
}

}  // namespace inferry::cpu
