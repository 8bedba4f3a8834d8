#include "engine/backends/cpu/conv/row_chain.h"

#include <algorithm>
#include <numeric>

#include "absl/container/inlined_vector.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// Storing an element and its activation take about so many multiplications.
constexpr int64_t kElementCost = 8;
// Each part of the channels takes the working memory of them all.
constexpr size_t kMaxPartBytes = size_t{4} << 20;

}  // namespace

// One thread's way through a band of one map.
class RowChain::Band {
 public:
  Band(std::span<const Link> links, const MapRows& input, Range channels,
       std::byte* memory, size_t scratch_at)
      : links_(links),
        channels_(channels),
        is_whole_(channels.size() == links.back().stage->output_channels()),
        memory_(memory),
        scratch_(memory + scratch_at) {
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
      RETURN_IF_ERROR(
          stage.Run(sources_[index].rows, group,
                    is_whole_ ? Range{0, stage.output_channels()} : channels_,
                    residual.from(pixel, 0), out.from(pixel, 0), scratch_));
      RETURN_IF_ERROR(pacer_.Spend(
          CeilDiv(count * links_[index].row_cost, kProductsPerWork)));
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
  Range channels_;  // Of the last stage, and of every stage unless whole.
  bool is_whole_;
  std::byte* memory_;
  std::byte* scratch_;
  absl::InlinedVector<Source, 8> sources_;  // By the stage that reads them.
  Pacer pacer_;
};

RowChain::RowChain(std::span<const RowStagePtr> stages)
    : links_(stages.size()) {
  bool keeps_channels_apart = true;
  for (size_t i = stages.size(); i-- > 0;) {
    Link& link = links_[i];
    link.stage = stages[i];
    const RowStage& stage = *link.stage;
    link.group_rows = stage.GroupRows();
    link.row_cost = stage.across().output * stage.output_channels() *
                    (stage.Depth() + kElementCost);
    if (i + 1 < links_.size()) {
      const WindowAxis& down = stages[i + 1]->down();
      link.slots = std::clamp<int64_t>(
          (links_[i + 1].group_rows - 1) * down.stride + down.extent(), 1,
          std::max<int64_t>(down.input, 1));
      link.group_rows = std::min<int64_t>(link.group_rows, link.slots);
      link.ring_at = ring_bytes_;
      ring_bytes_ += AlignUp(link.slots * stage.across().output *
                             stage.output_channels() * sizeof(float));
      overlaps_ |= down.extent() > down.stride;
      keeps_channels_apart &= stages[i + 1]->IsChannelwise();
    }
    scratch_bytes_ =
        std::max(scratch_bytes_, stage.ScratchBytes(link.group_rows));
    if (keeps_channels_apart)
      channel_grain_ =
          std::lcm(channel_grain_, std::max<int64_t>(stage.ChannelGrain(), 1));
  }
  if (keeps_channels_apart && ring_bytes_ + scratch_bytes_ <= kMaxPartBytes) {
    most_channel_parts_ =
        std::max<int64_t>(last().output_channels() / channel_grain_, 1);
  }
}

Range RowChain::ChannelsOf(int64_t parts, int64_t index) const {
  if (parts == 1) return {0, last().output_channels()};
  const Range grains = PartOf(most_channel_parts_, parts, index);
  return {grains.begin * channel_grain_, index + 1 == parts
                                             ? last().output_channels()
                                             : grains.end * channel_grain_};
}

int64_t RowChain::CostOf(int64_t rows) const {
  int64_t cost = 0;
  for (size_t i = links_.size(); i-- > 0;) {
    cost += rows * links_[i].row_cost;
    const WindowAxis& down = links_[i].stage->down();
    rows = std::min((rows - 1) * down.stride + down.extent(), down.input);
  }
  return cost;
}

absl::Status RowChain::Run(const Piece& piece, const Operands& operands) const {
  ASSIGN_OR_RETURN(std::byte* const memory,
                   ThreadScratch(ring_bytes_ + scratch_bytes_));
  const RowStage& first = *links_.front().stage;
  const int64_t width = first.across().input;
  const MapRows input = {
      operands.input.row(piece.map * first.down().input * width), width,
      operands.input.stride};
  const int64_t pixel = (piece.map * last().down().output + piece.rows.begin) *
                        last().across().output;
  return Band(links_, input, piece.channels, memory, ring_bytes_)
      .Make(links_.size() - 1, piece.rows, operands.residual.from(pixel, 0),
            operands.output.from(pixel, 0));
}

}  // namespace inferry::cpu
