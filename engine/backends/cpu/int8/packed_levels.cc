#include "engine/backends/cpu/int8/packed_levels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"
#include "engine/tensor/deferred.h"
#include "engine/weights/weight_packer.h"

namespace inferry::cpu {
namespace {

using simd::kQuad;

constexpr int kMaxColumns = 32;
constexpr int kMaxWeights = kMaxColumns * kQuad;
// 255 times this is the most that 16 bits hold.
constexpr int kHalfLimit = 128;
// How many chains stay open for more steps.
constexpr size_t kMaxOpenChains = 24;

// One quad's weights, by column.
using QuadWeights = std::array<int16_t, kMaxWeights>;
// For each half of a quad, its positive and its negative weights' total.
using Reach = std::array<uint8_t, kMaxWeights>;

struct Step {
  int32_t quad;
  std::array<int8_t, kMaxWeights> weights = {};
  Reach reach = {};
};

struct Chain {
  // Whether 16 bits still hold the sum with `step`.
  bool Admits(const Step& step) const {
    uint8_t overflows = 0;
    for (size_t i = 0; i < reach.size(); ++i)
      overflows |=
          reach[i] > static_cast<uint8_t>(kHalfLimit - step.reach[i]) ? 1 : 0;
    return overflows == 0;
  }

  Reach reach = {};
  std::array<size_t, simd::kLongestChain> steps = {};
  int length = 0;
};

// Takes from `rest` as much as one step can hold.
Step TakeStep(int32_t quad, bool saturates, QuadWeights& rest) {
  Step step = {quad};
  for (size_t i = 0; i < rest.size(); i += 2) {
    const int first = std::clamp<int>(rest[i], -128, 127);
    int second = std::clamp<int>(rest[i + 1], -128, 127);
    if (saturates) {
      const int above = std::max(first, 0);
      const int below = std::max(-first, 0);
      second = std::clamp(second, below - kHalfLimit, kHalfLimit - above);
      step.reach[i] = above + std::max(second, 0);
      step.reach[i + 1] = below + std::max(-second, 0);
    }
    step.weights[i] = static_cast<int8_t>(first);
    step.weights[i + 1] = static_cast<int8_t>(second);
    rest[i] = static_cast<int16_t>(rest[i] - first);
    rest[i + 1] = static_cast<int16_t>(rest[i + 1] - second);
  }
  return step;
}

// The weights that are not zero by grouping, for some columns, quad by quad.
struct PanelWeights {
  std::vector<int32_t> quads;
  std::vector<QuadWeights> weights;
};

PanelWeights Gather(const Filters& filters, const Runs& runs, Range columns) {
  const int64_t group_outputs = filters.outputs / filters.groups;
  // What each filter has in one run, and where the panel's lie in it.
  const int64_t length = runs.length / filters.groups;
  const auto start_of = [&](int64_t column) {
    return column / group_outputs * length;
  };
  const Range quads = {start_of(columns.begin) / kQuad,
                       CeilDiv(start_of(columns.end - 1) + length, kQuad)};
  PanelWeights panel;
  panel.weights.resize(runs.count * quads.size());
  for (int64_t run = 0; run < runs.count; ++run) {
    for (int64_t quad = quads.begin; quad < quads.end; ++quad)
      panel.quads.push_back(
          static_cast<int32_t>(run * runs.quads_in_each() + quad));
    QuadWeights* const weights = &panel.weights[run * quads.size()];
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      size_t at = start_of(column) - quads.begin * kQuad;
      const size_t lane = (column - columns.begin) * kQuad;
      for (const int16_t weight :
           filters.of(column).subspan(run * length, length)) {
        weights[at / kQuad][lane + at % kQuad] = weight;
        ++at;
      }
    }
  }
  return panel;
}

std::vector<Step> StepsOf(PanelWeights panel, bool saturates) {
  std::vector<Step> steps;
  steps.reserve(panel.quads.size());
  for (size_t i = 0; i < panel.quads.size(); ++i) {
    while (panel.weights[i] != QuadWeights{})
      steps.push_back(TakeStep(panel.quads[i], saturates, panel.weights[i]));
  }
  return steps;
}

// Each step joins the oldest open chain that admits it.
std::vector<Chain> OpenChainsOf(const std::vector<Step>& steps, int longest) {
  std::vector<Chain> chains;
  std::vector<size_t> open;
  for (size_t i = 0; i < steps.size(); ++i) {
    auto found = std::ranges::find_if(
        open, [&](size_t k) { return chains[k].Admits(steps[i]); });
    if (found == open.end()) {
      if (open.size() == kMaxOpenChains) open.erase(open.begin());
      found = open.insert(open.end(), chains.size());
      chains.emplace_back();
    }
    Chain& chain = chains[*found];
    chain.steps[chain.length++] = i;
    const Reach reach = steps[i].reach;
    for (size_t k = 0; k < reach.size(); ++k) chain.reach[k] += reach[k];
    if (chain.length == longest) open.erase(found);
  }
  return chains;
}

// Chains of kLongestChain neighbouring quads of one run, and the rest alone.
std::vector<Chain> NeighbourChainsOf(const std::vector<Step>& steps,
                                     const Runs& runs) {
  std::vector<Chain> chains;
  std::vector<size_t> open;
  const auto next_quad = [&](size_t k) {
    return steps[chains[k].steps[0]].quad + chains[k].length;
  };
  for (size_t i = 0; i < steps.size(); ++i) {
    const int32_t quad = steps[i].quad;
    std::erase_if(open, [&](size_t k) {
      return chains[k].length == simd::kLongestChain || next_quad(k) < quad ||
             next_quad(k) % runs.quads_in_each() == 0;
    });
    auto found = std::ranges::find(open, quad, next_quad);
    if (found == open.end()) {
      found = open.insert(open.end(), chains.size());
      chains.emplace_back();
    }
    Chain& chain = chains[*found];
    chain.steps[chain.length++] = i;
  }
  for (size_t k = 0; k < chains.size(); ++k) {
    while (chains[k].length > 1 && chains[k].length < simd::kLongestChain) {
      const size_t last = chains[k].steps[--chains[k].length];
      chains.push_back({.steps = {last}, .length = 1});
    }
  }
  return chains;
}

std::vector<Chain> ChainsOf(const std::vector<Step>& steps, const Runs& runs,
                            simd::Chaining chaining) {
  if (chaining == simd::Chaining::kAnyTwo) return OpenChainsOf(steps, 2);
  if (chaining == simd::Chaining::kUnsaturated)
    return OpenChainsOf(steps, simd::kLongestChain);
  return NeighbourChainsOf(steps, runs);
}

// In a block, each panel has this, its weights, its sums and its quads.
struct alignas(kTensorAlignment) PanelHead {
  size_t step_bytes() const { return padded_columns * kQuad; }
  size_t sums_at() const { return AlignUp(steps * step_bytes()); }
  size_t quads_at() const {
    return sums_at() + padded_columns * sizeof(int32_t);
  }
  size_t body_bytes() const { return quads_at() + steps * sizeof(int32_t); }

  Range columns;
  int64_t padded_columns = 0;
  int64_t steps = 0;
  std::array<int64_t, simd::kLongestChain> chains = {};
};

void AppendPanel(const Filters& filters, PanelHead head,
                 const std::vector<Step>& steps,
                 const std::vector<Chain>& chains, bool zips,
                 std::vector<std::byte>& block) {
  head.steps = std::ssize(steps);
  const size_t start = block.size();
  block.resize(start + sizeof(head) + AlignUp(head.body_bytes()));
  std::byte* const body = block.data() + start + sizeof(head);
  auto* const sums = reinterpret_cast<int32_t*>(body + head.sums_at());
  auto* const quads = reinterpret_cast<int32_t*>(body + head.quads_at());
  size_t placed = 0;
  for (int length = simd::kLongestChain; length > 0; --length) {
    for (const Chain& chain : chains) {
      if (chain.length != length) continue;
      ++head.chains[length - 1];
      for (const size_t i : std::span(chain.steps).first(length)) {
        if (zips && length > 1) {
          std::byte* const to =
              body + placed / 2 * 2 * head.step_bytes() + placed % 2 * kQuad;
          for (size_t at = 0; at < head.step_bytes(); at += kQuad)
            std::memcpy(to + 2 * at, &steps[i].weights[at], kQuad);
        } else {
          std::memcpy(body + placed * head.step_bytes(),
                      steps[i].weights.data(), head.step_bytes());
        }
        quads[placed++] = steps[i].quad;
      }
    }
  }
  for (int64_t i = 0; i < head.columns.size(); ++i) {
    const std::span<const int16_t> filter = filters.of(head.columns.begin + i);
    sums[i] = std::accumulate(filter.begin(), filter.end(), 0);
  }
  std::memcpy(block.data() + start, &head, sizeof(head));
}

std::vector<std::byte> PackPanels(const Filters& filters, const Runs& runs,
                                  const simd::LevelProducts& products) {
  // More vectors would multiply the zeros between small groups.
  const int64_t width =
      products.lanes *
      std::min(products.panel_vectors,
               CeilDiv(filters.outputs / filters.groups, products.lanes));
  std::vector<std::byte> block;
  for (int64_t first = 0; first < filters.outputs; first += width) {
    const Range columns = {first, std::min(first + width, filters.outputs)};
    const std::vector<Step> steps =
        StepsOf(Gather(filters, runs, columns), products.saturates());
    AppendPanel(
        filters,
        {columns, CeilDiv(columns.size(), products.lanes) * products.lanes},
        steps, ChainsOf(steps, runs, products.chaining),
        products.chaining == simd::Chaining::kZippedNeighbours, block);
  }
  return block;
}

}  // namespace

absl::StatusOr<PackedLevels> PackedLevels::Of(
    Filters& filters, const Runs& runs, const simd::LevelProducts& products) {
  const auto name = [&] {
    return Hasher()
        .AddText("levels")
        .Add(DigestOf(filters.levels))
        .Add(DigestOf(filters.zeros))
        .Add(filters.groups)
        .Add(runs)
        .Finish();
  };
  PackedLevels packed;
  const auto pack = [&]() -> absl::StatusOr<std::vector<std::byte>> {
    RETURN_IF_ERROR(filters.ReadWeights());
    return PackPanels(filters, runs, products);
  };
  ASSIGN_OR_RETURN(packed.block_, WeightPacker::Now(name, pack));
  packed.bytes_ = packed.block_->bytes;
  int64_t lead_of_chains = 0;
  for (size_t at = 0; at < packed.bytes_;) {
    const auto& head =
        *reinterpret_cast<const PanelHead*>(packed.block_->data.get() + at);
    const auto* const body = reinterpret_cast<const int8_t*>(&head + 1);
    packed.panels_.push_back(
        {head.columns,
         {body, reinterpret_cast<const int32_t*>(body + head.quads_at()),
          reinterpret_cast<const int32_t*>(body + head.sums_at()), head.steps,
          head.chains},
         {body, head.body_bytes()}});
    packed.work_ += head.padded_columns / products.lanes * head.steps;
    lead_of_chains += head.steps - 2 * head.chains[0];
    at += sizeof(head) + AlignUp(head.body_bytes());
  }
  packed.method_ = products.method;
  if (products.saturates() && lead_of_chains > 0) packed.method_ = "chained";
  return packed;
}

}  // namespace inferry::cpu
