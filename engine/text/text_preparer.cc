#include "engine/text/text_preparer.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/base/checkpoint.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"
#include "engine/text/tokenizer/tokenizer.h"

namespace inferry {
namespace {

std::vector<int64_t> ValuesOf(TokenFeature feature, TokenSpan tokens,
                              std::optional<int32_t> position_padding) {
  if (feature == TokenFeature::kLengths) return {std::ssize(tokens)};
  std::vector<int64_t> values;
  values.reserve(tokens.size());
  int64_t position = position_padding.value_or(-1);
  for (const TextToken& token : tokens) {
    int64_t& value = values.emplace_back(1);
    if (feature == TokenFeature::kIds) value = token.id;
    if (feature == TokenFeature::kTypes) value = token.type;
    if (feature == TokenFeature::kPositions)
      value = token.id == position_padding ? token.id : ++position;
  }
  return values;
}

class TextPreparer {
 public:
  TextPreparer(const TextSpec& spec, const TextBatch& batch, std::string prompt)
      : spec_(spec),
        tokenizer_(*spec.tokenizer),
        batch_(batch),
        prompt_(std::move(prompt)),
        limit_{static_cast<size_t>(spec.max_tokens),
               batch.cuts_start.value_or(spec.cuts_start)} {}

  // What all items share.
  absl::Status Start() {
    if (batch_.query) {
      ASSIGN_OR_RETURN(
          query_, Annotate(tokenizer_.Split(prompt_ + *batch_.query), "query"));
    }
    if (prompt_.empty() || spec_.pools_prompt) return absl::OkStatus();
    ASSIGN_OR_RETURN(const TextTokens own, tokenizer_.Split(prompt_));
    const TextTokens framed =
        tokenizer_.framing().Frame(own, std::nullopt, limit_).tokens;
    prompt_tokens_ =
        framed.size() - (!framed.empty() && framed.back().is_of_frame ? 1 : 0);
    return absl::OkStatus();
  }

  absl::StatusOr<PreparedText> Prepare(const TextInput& item,
                                       std::span<const DType> types) const {
    if (spec_.head == TextHead::kTokenClasses && (item.ids || item.pair))
      return Invalid("a token classifier takes a single text");
    ASSIGN_OR_RETURN(FramedTokens framed,
                     item.ids ? Reframe(*item.ids) : Tokenize(item));
    if (framed.is_truncated && batch_.refuses_long_texts)
      return Invalid("it is longer than the model's ", limit_.most,
                     " tokens, and the request forbids cutting it");
    if (framed.tokens.empty()) return Invalid("it has no tokens");
    PreparedText prepared = {std::move(framed), item.ids ? 0 : prompt_tokens_};
    for (size_t i = 0; i < types.size(); ++i) {
      const std::vector<int64_t> values = ValuesOf(
          spec_.inputs[i], prepared.framed.tokens, spec_.position_padding);
      const int64_t size = std::ssize(values);
      ASSIGN_OR_RETURN(
          prepared.inputs.emplace_back(),
          MakeTensor(types[i], spec_.is_packed ? Shape{size} : Shape{1, size},
                     values));
    }
    return prepared;
  }

 private:
  // It has more than `length` tokens if the text does.
  absl::StatusOr<TextTokens> SplitPast(size_t length,
                                       absl::string_view text) const {
    return tokenizer_.Split(
        text, limit_.cuts_start ? SIZE_MAX : std::max(length, limit_.most) + 1);
  }

  // Of a pair that is too long, the longer text keeps an odd token. So one of
  // them is read whole.
  absl::StatusOr<FramedTokens> Tokenize(const TextInput& item) const {
    const Framing& framing = tokenizer_.framing();
    if (batch_.query) {
      ASSIGN_OR_RETURN(const TextTokens second,
                       SplitPast(query_.size(), item.text));
      return framing.Frame(query_, second, limit_);
    }
    ASSIGN_OR_RETURN(
        const TextTokens first,
        SplitPast(item.pair ? kMaxTextBytes : 0, prompt_ + item.text));
    if (!item.pair) return framing.Frame(first, std::nullopt, limit_);
    ASSIGN_OR_RETURN(const TextTokens second,
                     SplitPast(first.size(), *item.pair));
    return framing.Frame(first, second, limit_);
  }

  absl::StatusOr<FramedTokens> Reframe(std::span<const int64_t> ids) const {
    const auto is_id = [&](int64_t id) {
      return id >= 0 && id < tokenizer_.id_count();
    };
    TextTokens tokens;
    tokens.reserve(ids.size());
    for (const int64_t id : ids)
      tokens.push_back({.id = is_id(id) ? static_cast<int32_t>(id) : -1});
    const std::optional<TokenSpan> inside = tokenizer_.framing().Inside(tokens);
    if (!inside) {
      return Invalid(
          "a list of token ids must begin and end with this model's special "
          "tokens, or it may be another tokenizer's. Send the text itself: in "
          "LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False");
    }
    if (const auto stray = std::ranges::find_if_not(ids, is_id);
        stray != ids.end()) {
      return Invalid("token ", stray - ids.begin(),
                     " is out of range; ids go from 0 to ",
                     tokenizer_.id_count() - 1);
    }
    if (batch_.prompt_name)
      return Invalid("a prompt cannot go before a list of token ids");
    return tokenizer_.framing().Frame(*inside, std::nullopt, limit_);
  }

  const TextSpec& spec_;
  const Tokenizer& tokenizer_;
  const TextBatch& batch_;
  const std::string prompt_;
  const TokenLimit limit_;
  TextTokens query_;
  size_t prompt_tokens_ = 0;
};

}  // namespace

absl::StatusOr<std::string> PromptFor(const TextSpec& spec,
                                      const TextBatch& batch) {
  if (!batch.prompt_name) return spec.default_prompt;
  if (const auto found = spec.prompts.find(*batch.prompt_name);
      found != spec.prompts.end())
    return found->second;
  const std::string names = absl::StrJoin(
      spec.prompts, ", ",
      [](std::string* out, const auto& entry) { out->append(entry.first); });
  return Invalid("`prompt_name` is none of the model's prompts; it has ",
                 names.empty() ? "none" : names);
}

absl::StatusOr<std::vector<PreparedText>> PrepareTexts(
    const TextSpec& spec, std::span<const DType> input_types,
    const TextBatch& batch) {
  ASSIGN_OR_RETURN(std::string prompt, PromptFor(spec, batch));
  TextPreparer preparer(spec, batch, std::move(prompt));
  RETURN_IF_ERROR(preparer.Start());
  std::vector<PreparedText> prepared;
  for (const TextInput& item : batch.items) {
    RETURN_IF_ERROR(Checkpoint());
    absl::StatusOr<PreparedText> one = preparer.Prepare(item, input_types);
    if (!one.ok())
      return Annotate(one.status(),
                      absl::StrCat(batch.field, "[", prepared.size(), "]"));
    prepared.push_back(*std::move(one));
  }
  return prepared;
}

}  // namespace inferry
