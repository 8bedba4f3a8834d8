// op::Attention: a task for each head of each sequence, or for some of its
// queries. A sequence's bits do not depend on the others.

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/matmul/panels.h"
#include "engine/backends/cpu/range.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/graph/sequence_offsets.h"

namespace inferry::cpu {
namespace {

using enum op::Attention::Operand;

constexpr int64_t kBlockQueries = 4 * simd::kTileRows;
// Each part packs its keys again. Under a reach it packs only those that it
// sees, and multiplies by some that it does not.
constexpr int64_t kPartQueries = 16 * kBlockQueries;
constexpr int64_t kPartQueriesUnderReach = 2 * kBlockQueries;

// Some queries of a sequence, and the keys that they see, by position.
struct SequencePart {
  int64_t first_query_row;  // Of the sequence.
  int64_t first_key_row;
  Range queries;
  Range keys;
};

class PackedAttention {
 public:
  explicit PackedAttention(const BindArgs& args)
      : op_(std::get<op::Attention>(args.op)),
        query_rows_(args.inputs[kQueries].shape[0]),
        key_rows_(args.inputs[kKeys].shape[0]),
        offset_count_(args.inputs[kKeyOffsets].shape[0]),
        width_(args.inputs[kQueries].shape[1]),
        depth_(width_ / op_.heads),
        distances_(args.inputs.size() > kBias ? args.inputs[kBias].shape[1]
                                              : 0) {}

  absl::Status operator()(const RunArgs& run) const {
    const std::span<const int64_t> queries(
        run.inputs[kQueryOffsets].host<int64_t>(), offset_count_);
    const std::span<const int64_t> keys(run.inputs[kKeyOffsets].host<int64_t>(),
                                        offset_count_);
    RETURN_IF_ERROR(
        CheckSequenceOffsets(queries, query_rows_, keys, key_rows_));
    std::vector<SequencePart> parts;
    for (size_t s = 0; s + 1 < offset_count_; ++s) {
      const int64_t count = queries[s + 1] - queries[s];
      const int64_t length = keys[s + 1] - keys[s];
      const int64_t step = op_.reach + kPartQueriesUnderReach < length
                               ? kPartQueriesUnderReach
                               : kPartQueries;
      for (int64_t first = 0; first < count; first += step) {
        const int64_t end = std::min(first + step, count);
        parts.push_back({queries[s],
                         keys[s],
                         {first, end},
                         {std::max<int64_t>(first - op_.reach, 0),
                          std::min(end + op_.reach, length)}});
      }
    }
    return RunProductTasks(
        run, std::ssize(parts) * op_.heads, [&](int64_t task) {
          return RunHead(parts[task / op_.heads], task % op_.heads, run);
        });
  }

 private:
  // What the scores gain, by distance, as a matrix whose rows overlap in
  // `line`. Null if that is nothing.
  simd::ConstMatrix Added(const SequencePart& part, int64_t head,
                          const RunArgs& run, float* line) const {
    const int64_t least = part.keys.begin - (part.queries.end - 1);
    const int64_t most = part.keys.end - 1 - part.queries.begin;
    if (distances_ == 0 && std::max(-least, most) <= op_.reach) return {};
    const int64_t farthest = distances_ / 2;
    const float* bias = distances_ > 0 ? run.inputs[kBias].host<float>() +
                                             head * distances_ + farthest
                                       : nullptr;
    for (int64_t distance = least; distance <= most; ++distance) {
      float& added = line[distance - least];
      added =
          bias != nullptr ? bias[std::clamp(distance, -farthest, farthest)] : 0;
      if (std::abs(distance) > op_.reach)
        added = -std::numeric_limits<float>::infinity();
    }
    return {line + part.queries.size() - 1, -1};
  }

  absl::Status RunHead(const SequencePart& part, int64_t head,
                       const RunArgs& run) const {
    const int64_t count = part.keys.size();
    Panels keys(depth_, count);
    Panels values(count, depth_);
    const int64_t packed = keys.size() + values.size();
    ASSIGN_OR_RETURN(
        std::byte* const scratch,
        ThreadScratch(sizeof(float) * (packed + (kBlockQueries + 1) * count +
                                       part.queries.size())));
    auto* memory = reinterpret_cast<float*>(scratch);
    const auto from = [&](const Buffer& buffer, int64_t row) {
      return buffer.host<float>() + row * width_ + head * depth_;
    };
    const int64_t key_row = part.first_key_row + part.keys.begin;
    keys.Pack({from(run.inputs[kKeys], key_row), 1}, width_,
              static_cast<float>(1 / std::sqrt(depth_)), memory);
    values.Pack({from(run.inputs[kValues], key_row), width_}, 1, 1,
                memory + keys.size());
    const simd::Matrix scores = {memory + packed, count};
    const simd::ConstMatrix added =
        Added(part, head, run, scores.row(kBlockQueries));

    Pacer pacer;
    for (int64_t done = 0; done < part.queries.size(); done += kBlockQueries) {
      const int64_t rows = std::min(kBlockQueries, part.queries.size() - done);
      const int64_t row = part.first_query_row + part.queries.begin + done;
      keys.Multiply(rows, {from(run.inputs[kQueries], row), width_},
                    added.from(done, 0), scores);
      simd::Softmax(false, {rows, count, 1}, scores.data, scores.data);
      values.Multiply(rows, {scores.data, count}, {},
                      {from(run.outputs[0], row), width_});
      RETURN_IF_ERROR(
          pacer.Spend(2 * rows * count * depth_ / kProductsPerWork));
    }
    return absl::OkStatus();
  }

  op::Attention op_;
  int64_t query_rows_;
  int64_t key_rows_;
  size_t offset_count_;
  int64_t width_;
  int64_t depth_;
  int64_t distances_;  // Of the bias, or 0.
};

}  // namespace

Prepared PrepareAttention(const Graph& graph, const Node& node) {
  if (graph.type(node.outputs[0]).dtype != DType::kF32) return std::nullopt;
  return Kernel{.bind = [](const BindArgs& args) -> absl::StatusOr<Launch> {
                  return Launch{PackedAttention(args), sizeof(PackedAttention)};
                },
                .method = "attention"};
}

}  // namespace inferry::cpu
