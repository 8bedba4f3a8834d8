#include "server/servables/network/text_source.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "engine/base/status.h"
#include "server/servables/network/tokenizing.h"

namespace inferry {
namespace {

// On a CPU, larger batches add more latency and memory than throughput.
constexpr int64_t kBatchTokens = 512;
constexpr int64_t kMostEqualTexts = 32;
// A packed text weighs as many rows as it has runs of so many tokens.
constexpr int64_t kRowTokens = 4;
// At about this length, attention doubles the cost of a token.
constexpr int64_t kDoublingTokens = 4096;

class TextSource final : public RowSource {
 public:
  TextSource(const LoadedNetwork& model, std::shared_ptr<const TextRows> texts)
      : model_(model), texts_(std::move(texts)) {}

  std::vector<RowGroup> Groups() const override {
    std::vector<RowGroup> groups;
    for (const size_t index : texts_->order) {
      RowGroup own = GroupOfOne(texts_->prepared[index].extent().tokens);
      if (!groups.empty() && groups.back().key == own.key &&
          groups.back().weight == own.weight) {
        ++groups.back().rows;
      } else {
        groups.push_back(std::move(own));
      }
    }
    return groups;
  }

  size_t ByteSize() const override {
    size_t bytes = texts_->batch.ByteSize();
    for (const PreparedText& text : texts_->prepared)
      bytes += text.framed.tokens.size() * kHeldBytesPerToken;
    return bytes;
  }

  std::optional<std::vector<Tensor>> Borrow(RowRange rows) const override {
    if (rows.count != 1) return std::nullopt;
    return texts_->prepared[texts_->order[rows.begin]].inputs;
  }

 private:
  RowGroup GroupOfOne(int64_t tokens) const {
    if (model_.packs_texts()) {
      return {.key = {.units = kRowTokens, .kind = RowKind::kTexts},
              .rows_per_batch = kBatchTokens / kRowTokens,
              .weight = CeilDiv(tokens + tokens * tokens / kDoublingTokens,
                                kRowTokens),
              .is_packed = true};
    }
    if (!model_.network().batchable())
      return {BatchKey::Alone(RowKind::kTexts, tokens)};
    const uint64_t fit =
        std::clamp<int64_t>(kBatchTokens / tokens, 1, kMostEqualTexts);
    return {.key = {.units = tokens, .kind = RowKind::kTexts},
            .rows_per_batch = static_cast<int64_t>(std::bit_floor(fit))};
  }

  const LoadedNetwork& model_;
  const std::shared_ptr<const TextRows> texts_;
};

}  // namespace

absl::StatusOr<Rows> PreparedTextRows(const NetworkCall& call, Inputs& inputs) {
  const auto texts = std::make_shared<TextRows>(
      TextRows{std::move(inputs.texts).value_or(TextBatch()),
               std::move(inputs.prepared_texts)});
  // Texts of one length then form one group.
  texts->order.resize(texts->prepared.size());
  std::iota(texts->order.begin(), texts->order.end(), 0);
  std::ranges::sort(texts->order, {}, [&](size_t index) {
    return std::pair(texts->prepared[index].framed.tokens.size(), index);
  });
  return Rows{std::make_unique<TextSource>(call.model, texts),
              {.texts = texts}};
}

}  // namespace inferry
