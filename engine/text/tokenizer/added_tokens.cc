#include "engine/text/tokenizer/added_tokens.h"

#include "engine/base/status.h"
#include "engine/text/tokenizer/unicode.h"

namespace inferry {

absl::Status AddedTokens::Add(std::u32string_view content, const Rule& rule) {
  if (content.size() > kMaxLetters)
    return Invalid("added token ", rule.id, " has more than ", kMaxLetters,
                   " characters");
  if (contents_.Find(content)) return absl::OkStatus();
  rules_.push_back(rule);
  return contents_.Add(content, static_cast<int32_t>(rules_.size() - 1));
}

absl::Status AddedTokens::Cut(
    Word text,
    absl::FunctionRef<absl::Status(Word, std::optional<int32_t>)> sink) const {
  const auto is_at = [&](bool (*has)(char32_t), size_t index) {
    return index < text.size() && has(text[index].code);
  };
  size_t done = 0;
  for (size_t next = 0; next < text.size() && !rules_.empty();) {
    size_t begin = next++;
    const Rule* rule = nullptr;
    contents_.ForEachPrefix(text.subspan(begin),
                            [&](size_t length, int32_t place) {
                              next = begin + length;
                              rule = &rules_[place];
                            });
    if (rule == nullptr ||
        (rule->is_whole_word && (is_at(unicode::IsOfWord, begin - 1) ||
                                 is_at(unicode::IsOfWord, next))))
      continue;
    while (rule->strips_left && begin > done &&
           is_at(unicode::IsSpace, begin - 1))
      --begin;
    while (rule->strips_right && is_at(unicode::IsSpace, next)) ++next;
    if (begin > done)
      RETURN_IF_ERROR(sink(text.subspan(done, begin - done), std::nullopt));
    RETURN_IF_ERROR(sink(text.subspan(begin, next - begin), rule->id));
    done = next;
  }
  return done < text.size() ? sink(text.subspan(done), std::nullopt)
                            : absl::OkStatus();
}

}  // namespace inferry
