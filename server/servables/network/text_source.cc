#include "server/servables/network/text_source.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "engine/base/status.h"
#include "engine/text/text_preparer.h"
#include "engine/text/tokenizer/tokenizer.h"
#include "server/base/text.h"

namespace inferry {
namespace {

// On a CPU, larger batches add more latency and memory than throughput.
constexpr int64_t kBatchTokens = 512;
constexpr int64_t kMostEqualTexts = 32;
// A packed text weighs as many rows as it has runs of so many tokens.
constexpr int64_t kRowTokens = 4;
// At about this length, attention doubles the cost of a token.
constexpr int64_t kDoublingTokens = 4096;

// A token with its inputs; and at most, what tokenising takes for a while for
// each byte of one long word.
constexpr size_t kBytesPerToken = sizeof(TextToken) + 3 * sizeof(int64_t);
constexpr size_t kWorkingBytesPerByte = 64;
constexpr size_t kMaxSpelledBytes = size_t{256} << 10;

size_t LongestText(const TextBatch& batch) {
  size_t longest = batch.query ? batch.query->size() : 0;
  for (const TextInput& item : batch.items)
    longest = std::max(
        {longest, item.text.size(), item.pair ? item.pair->size() : 0});
  return longest;
}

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
      bytes += text.framed.tokens.size() * kBytesPerToken;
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
                                kRowTokens)};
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

size_t BytesToHoldTexts(const TextSpec& spec, const TextBatch& batch) {
  const size_t shared = (batch.query ? batch.query->size() : 0) +
                        spec.tokenizer->framing().FrameSize(true);
  size_t tokens = 0;
  // Hardly any text has more tokens than bytes.
  for (const auto& [text, pair, ids] : batch.items)
    tokens +=
        std::min<size_t>(shared + text.size() + (pair ? pair->size() : 0) +
                             (ids ? ids->size() : 0),
                         spec.max_tokens);
  return batch.ByteSize() + tokens * kBytesPerToken;
}

absl::StatusOr<std::vector<PreparedText>> TokenizeTexts(
    const NetworkCall& call, const TextBatch& batch) {
  const size_t longest = LongestText(batch);
  // A text past the limit is refused before it takes any.
  const size_t needed =
      longest > kMaxTextBytes ? 0 : longest * kWorkingBytesPerByte;
  MemoryBudget& budget = call.ticket.memory.budget();
  if (needed + call.ticket.memory.bytes() >= budget.size()) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "tokenising a text of ", longest, " bytes may need ", needed,
        " bytes of memory, but the server's --memory-budget is ",
        budget.size()));
  }
  std::vector<PreparedText> prepared;
  RETURN_IF_ERROR(budget.Lend(needed, [&] {
    ASSIGN_OR_RETURN(prepared, call.model.text().Prepare(batch));
    return absl::OkStatus();
  }));
  return prepared;
}

absl::StatusOr<std::vector<SpelledTokens>> SpellTokens(
    const NetworkCall& call, const TextBatch& batch,
    const TokenizeQuery& query) {
  if (batch.ByteSize() > kMaxSpelledBytes)
    return Invalid("the texts to tokenise may have ", kMaxSpelledBytes,
                   " bytes in all");
  const TextSpec& spec = *call.model.text().spec();
  ASSIGN_OR_RETURN(const std::string prompt, PromptFor(spec, batch));
  const Framing& framing = spec.tokenizer->framing();
  std::vector<SpelledTokens> all;
  for (const TextInput& item : batch.items) {
    const std::string text = prompt + item.text;
    ASSIGN_OR_RETURN(
        TextTokens tokens,
        Annotate(spec.tokenizer->Split(text, SIZE_MAX, OffsetUnit::kBytes),
                 absl::StrCat(batch.field, "[", all.size(), "]")));
    if (query.adds_special_tokens)
      tokens = framing.Frame(tokens, std::nullopt, {}).tokens;
    RETURN_IF_ERROR(
        call.ticket.HoldOutput(2 * tokens.size() * sizeof(SpelledToken)));
    SpelledTokens& spelled = all.emplace_back();
    for (const TextToken& token : tokens) {
      spelled.push_back(
          token.is_of_frame
              ? SpelledToken{token.id, framing.names().at(token.id)}
              : SpelledToken{token.id,
                             ValidUtf8(absl::ClippedSubstr(
                                 text, token.begin, token.end - token.begin)),
                             std::pair(token.begin, token.end)});
    }
  }
  return all;
}

absl::StatusOr<Rows> PreparedTextRows(const NetworkCall& call, Inputs& inputs) {
  const auto texts = std::make_shared<TextRows>(
      TextRows{std::move(inputs.texts).value_or(TextBatch()),
               std::move(inputs.prepared_texts)});
  // Texts of one length then form one group.
  texts->order.resize(texts->prepared.size());
  std::iota(texts->order.begin(), texts->order.end(), 0);
  std::ranges::stable_sort(texts->order, {}, [&](size_t index) {
    return texts->prepared[index].framed.tokens.size();
  });
  return Rows{std::make_unique<TextSource>(call.model, texts),
              {.texts = texts}};
}

}  // namespace inferry
