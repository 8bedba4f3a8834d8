#include "engine/text/tokenizer/tokenizer.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"
#include "engine/text/tokenizer/added_tokens.h"
#include "engine/text/tokenizer/normalizers.h"
#include "engine/text/tokenizer/pre_tokenizers.h"
#include "engine/text/tokenizer/subwords.h"
#include "engine/text/tokenizer/unicode.h"

namespace inferry {
namespace {

// Of a long text, a start is tried first: so many bytes for each token that is
// wanted, and some more.
constexpr size_t kTextBytesPerToken = 8;
constexpr size_t kSpareBytes = 16 * AddedTokens::kMaxLetters;
// As a Pacer counts it.
constexpr int64_t kLetterWork = 32;

// Drops those tokens of a text's start that the rest of it might change: of the
// last word, and of words that an added token could reach.
void KeepSettled(Word start, TextTokens& tokens) {
  size_t reach = start.size() - 2 * AddedTokens::kMaxLetters;
  while (reach > 0 && unicode::IsSpace(start[reach - 1].code)) --reach;
  if (tokens.empty()) return;
  uint32_t first_unsettled = tokens.back().word;
  while (!tokens.empty() && (tokens.back().word >= first_unsettled ||
                             tokens.back().end > start[reach].begin)) {
    first_unsettled = tokens.back().word;
    tokens.pop_back();
  }
}

}  // namespace

struct Tokenizer::Stages {
  AddedTokens raw_tokens;
  TextNormalizer normalizer;
  AddedTokens normalized_tokens;
  PreTokenizer pre_tokenizer;
  std::unique_ptr<SubwordModel> model;
};

Tokenizer::Tokenizer() : stages_(std::make_unique<Stages>()) {}
Tokenizer::~Tokenizer() = default;

absl::StatusOr<std::shared_ptr<const Tokenizer>> Tokenizer::Read(
    const Json& json, const TokenizerOverrides& overrides) {
  std::shared_ptr<Tokenizer> made(new Tokenizer());
  Stages& stages = *made->stages_;
  const absl::Status status = [&] {
    ASSIGN_OR_RETURN(stages.normalizer,
                     TextNormalizer::Read(json["normalizer"], overrides));
    ASSIGN_OR_RETURN(stages.pre_tokenizer,
                     PreTokenizer::Read(json["pre_tokenizer"], overrides));
    ASSIGN_OR_RETURN(stages.model, ReadSubwordModel(json["model"]));
    ASSIGN_OR_RETURN(made->framing_, Framing::Read(json["post_processor"]));
    if (overrides.omits_types) made->framing_.OmitTypes();
    return made->ReadAddedTokens(json["added_tokens"]);
  }();
  // A value of the wrong type is the cause of whatever followed it.
  RETURN_IF_ERROR(json.status());
  RETURN_IF_ERROR(status);
  return made;
}

absl::Status Tokenizer::ReadAddedTokens(const Json& list) {
  const PieceTrie& pieces = stages_->model->pieces();
  id_count_ = pieces.id_count();
  for (const Json& token : list.Items()) {
    Letters content = LettersOf(token["content"].String());
    ASSIGN_OR_RETURN(const int32_t stated, ReadTokenId(token["id"]));
    const AddedTokens::Rule rule = {
        pieces.Find(CodesOf(content)).value_or(stated),
        token["single_word"].Bool(false), token["lstrip"].Bool(false),
        token["rstrip"].Bool(false)};
    id_count_ = std::max(id_count_, rule.id + 1);
    const bool is_normalized =
        token["normalized"].Bool(!token["special"].Bool(false));
    if (is_normalized) {
      ASSIGN_OR_RETURN(content, Annotate(stages_->normalizer.Apply(content),
                                         token.key_path()));
    }
    RETURN_IF_ERROR(
        (is_normalized ? stages_->normalized_tokens : stages_->raw_tokens)
            .Add(CodesOf(content), rule));
  }
  return absl::OkStatus();
}

absl::StatusOr<TextTokens> Tokenizer::Split(absl::string_view text,
                                            size_t enough,
                                            OffsetUnit unit) const {
  if (text.size() > kMaxTextBytes)
    return Invalid("it has ", text.size(), " bytes; a text may have ",
                   kMaxTextBytes);
  if (!IsUtf8(text)) return Invalid("it is not valid UTF-8");
  for (size_t size =
           std::min(enough, kMaxTextBytes) * kTextBytesPerToken + kSpareBytes;
       2 * size < text.size(); size *= 4) {
    const Letters start = LettersOf(text.substr(0, size), unit);
    ASSIGN_OR_RETURN(TextTokens tokens, SplitAll(start));
    KeepSettled(start, tokens);
    if (tokens.size() >= enough) return tokens;
  }
  return SplitAll(LettersOf(text, unit));
}

absl::StatusOr<TextTokens> Tokenizer::SplitAll(Word text) const {
  TextTokens tokens;
  std::vector<Subword> subwords;
  uint32_t words = 0;
  Pacer pacer;
  const auto add_word = [&](Word word) {
    subwords.clear();
    RETURN_IF_ERROR(stages_->model->Cut(word, subwords));
    for (const auto [id, begin, end] : subwords)
      tokens.push_back(
          TokenOf(id, word.subspan(begin, end - begin), words, tokens.empty()));
    ++words;
    return pacer.Spend(kLetterWork * std::ssize(word));
  };
  const auto add_normalized = [&](Word part, std::optional<int32_t> id) {
    if (!id) return stages_->pre_tokenizer.Cut(part, add_word);
    tokens.push_back(TokenOf(*id, part, words++, tokens.empty()));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(
      stages_->raw_tokens.Cut(text, [&](Word part, std::optional<int32_t> id) {
        if (id) return add_normalized(part, id);
        ASSIGN_OR_RETURN(const Letters normal, stages_->normalizer.Apply(part));
        return stages_->normalized_tokens.Cut(normal, add_normalized);
      }));
  return tokens;
}

TextToken Tokenizer::TokenOf(int32_t id, Word letters, uint32_t word,
                             bool is_first) const {
  TextToken token = {id, letters.front().begin, letters.back().end, word};
  if (!framing_.trims_offsets()) return token;
  const auto is_space = [&](const Letter& letter) {
    return unicode::IsSpace(letter.code) ||
           (letter.code == kByteLevelSpace &&
            stages_->pre_tokenizer.is_byte_level());
  };
  uint32_t leading =
      std::find_if_not(letters.begin(), letters.end(), is_space) -
      letters.begin();
  const uint32_t trailing =
      std::find_if_not(letters.rbegin(), letters.rend(), is_space) -
      letters.rbegin();
  if (leading == 1 && (is_first || token.begin == 0) &&
      framing_.keeps_first_space())
    leading = 0;
  token.begin = std::min(token.begin + leading, token.end);
  if (token.end >= trailing)
    token.end = std::max(token.end - trailing, token.begin);
  return token;
}

}  // namespace inferry
