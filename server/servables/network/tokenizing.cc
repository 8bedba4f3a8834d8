#include "server/servables/network/tokenizing.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "engine/base/status.h"
#include "engine/text/text_preparer.h"
#include "engine/text/tokenizer/tokenizer.h"
#include "server/base/text.h"

namespace inferry {
namespace {

// What tokenising may take for a while, in one long word.
constexpr size_t kWorkingBytesPerLetter = 64;
// A ligature of 3 bytes may be normalised into 18 letters.
constexpr size_t kMostLettersPerByte = 6;
constexpr size_t kMaxSpelledBytes = size_t{256} << 10;

size_t MostLetters(absl::string_view text) {
  // A text past the limit is refused before it takes any memory.
  if (text.size() > kMaxTextBytes) return 0;
  const size_t plain = std::ranges::count_if(text, absl::ascii_isascii);
  return std::min(plain + (text.size() - plain) * kMostLettersPerByte,
                  kMaxTextBytes);
}

size_t WorkingBytes(const TextBatch& batch) {
  size_t letters = batch.query ? MostLetters(*batch.query) : 0;
  for (const TextInput& item : batch.items)
    letters = std::max({letters, MostLetters(item.text),
                        item.pair ? MostLetters(*item.pair) : 0});
  return letters * kWorkingBytesPerLetter;
}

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
  return batch.ByteSize() + tokens * kHeldBytesPerToken;
}

absl::StatusOr<std::vector<PreparedText>> TokenizeTexts(
    const NetworkCall& call, const TextBatch& batch) {
  const size_t needed = WorkingBytes(batch);
  MemoryBudget& budget = call.ticket.memory.budget();
  if (needed + call.ticket.memory.bytes() >= budget.size()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("tokenising the longest text may need ", needed,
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

}  // namespace inferry
