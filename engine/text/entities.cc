#include "engine/text/entities.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "engine/text/tokenizer/letters.h"
#include "engine/text/tokenizer/unicode.h"

namespace inferry {
namespace {

constexpr size_t kMostBytesPerLetter = 4;

// A label in the IOB, BIOES or BILOU scheme.
struct EntityTag {
  explicit EntityTag(absl::string_view label) : type(label) {
    if (label.size() < 2 || label[1] != '-' ||
        !absl::StrContains("BIESLU", label[0]))
      return;
    type.remove_prefix(2);
    const bool is_alone = label[0] == 'S' || label[0] == 'U';
    begins = is_alone || label[0] == 'B';
    ends = is_alone || label[0] == 'E' || label[0] == 'L';
  }

  absl::string_view type;
  bool begins = false;
  bool ends = false;
};

// Some tokenizers cut words only at spaces, which leaves in them punctuation,
// and whole sentences of Chinese.
bool ContinuesWord(Word text, const TextToken& before, const TextToken& token) {
  if (before.is_of_frame || before.word != token.word) return false;
  if (token.begin < before.end || token.begin == 0 ||
      token.begin >= text.size())
    return true;
  const auto stands_alone = [](const Letter& letter) {
    return unicode::IsPunctuation(letter.code) ||
           unicode::IsUnspaced(letter.code);
  };
  return !stands_alone(text[token.begin - 1]) &&
         !stands_alone(text[token.begin]);
}

void TakeText(Word text, TextEntity& entity) {
  entity.end = std::min(entity.end, static_cast<uint32_t>(text.size()));
  entity.start = std::min(entity.start, entity.end);
  while (entity.start < entity.end && unicode::IsSpace(text[entity.start].code))
    ++entity.start;
  entity.text = Utf8Of(text.subspan(entity.start, entity.end - entity.start));
}

}  // namespace

std::vector<TextEntity> FindEntities(absl::string_view text, TokenSpan tokens,
                                     std::span<const float> scores,
                                     std::span<const std::string> labels) {
  const Letters letters = LettersOf(text.substr(
      0,
      kMostBytesPerLetter * std::ranges::max(tokens, {}, &TextToken::end).end));
  std::vector<TextEntity> entities;
  int words = 0;  // Of the last entity.
  bool is_open = false;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const TextToken& token = tokens[i];
    if (token.is_of_frame) continue;
    if (i == 0 || !ContinuesWord(letters, tokens[i - 1], token)) {
      const std::span<const float> own =
          scores.subspan(i * labels.size(), labels.size());
      const auto best =
          static_cast<int>(std::ranges::max_element(own) - own.begin());
      const EntityTag tag(labels[best]);
      if (!is_open || tag.begins ||
          tag.type != entities.back().type.class_name) {
        entities.push_back({{best, std::string(tag.type)}, token.begin});
        words = 0;
      }
      float& mean = entities.back().type.probability;
      mean += (own[best] - mean) / static_cast<float>(++words);
      is_open = !tag.ends;
    }
    entities.back().end = token.end;
  }
  for (TextEntity& entity : entities) TakeText(letters, entity);
  std::erase_if(entities, [](const TextEntity& entity) {
    return entity.type.class_name == "O" || entity.text.empty();
  });
  return entities;
}

}  // namespace inferry
