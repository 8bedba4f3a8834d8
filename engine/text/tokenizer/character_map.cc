#include "engine/text/tokenizer/character_map.h"

#include <cstring>

#include "engine/base/status.h"
#include "engine/base/text_file.h"
#include "engine/text/tokenizer/unicode.h"

namespace inferry {
namespace {

// A longer grapheme is looked up a letter at a time.
constexpr size_t kMaxGraphemeBytes = 5;

// The fields of a unit of the trie, in Darts' layout.
bool HasLeaf(uint32_t unit) { return (unit >> 8 & 1) != 0; }
uint32_t LeafOf(uint32_t unit) { return unit & 0x7FFFFFFF; }
uint32_t LabelOf(uint32_t unit) { return unit & 0x800000FF; }
uint32_t OffsetOf(uint32_t unit) { return unit >> 10 << ((unit & 0x200) >> 6); }

void AddReplacement(size_t old_letters, absl::string_view replacement,
                    std::vector<LetterEdit>& edits) {
  size_t count = 0;
  for (const char32_t code : CodesOf(replacement))
    edits.push_back({code, ++count > old_letters ? 1 : 0});
  if (count < old_letters && !edits.empty())
    edits.back().change -= static_cast<int32_t>(old_letters - count);
}

}  // namespace

absl::StatusOr<CharacterMap> CharacterMap::Parse(absl::string_view bytes) {
  uint32_t trie_bytes = 0;
  if (bytes.size() >= sizeof(trie_bytes)) {
    std::memcpy(&trie_bytes, bytes.data(), sizeof(trie_bytes));
    bytes.remove_prefix(sizeof(trie_bytes));
  }
  if (trie_bytes == 0 || trie_bytes % sizeof(uint32_t) != 0 ||
      trie_bytes > bytes.size() || !IsUtf8(bytes.substr(trie_bytes)))
    return Invalid("it is not a trie followed by text in UTF-8");
  CharacterMap map;
  map.trie_.resize(trie_bytes / sizeof(uint32_t));
  std::memcpy(map.trie_.data(), bytes.data(), trie_bytes);
  map.replacements_ = std::string(bytes.substr(trie_bytes));
  return map;
}

std::optional<absl::string_view> CharacterMap::Find(
    absl::string_view text) const {
  size_t node = OffsetOf(trie_[0]);
  for (const uint8_t byte : text) {
    node ^= byte;
    if (byte == 0 || node >= trie_.size() || LabelOf(trie_[node]) != byte)
      break;
    const uint32_t unit = trie_[node];
    node ^= OffsetOf(unit);
    if (!HasLeaf(unit)) continue;
    if (node >= trie_.size() || LeafOf(trie_[node]) > replacements_.size())
      break;
    return replacements_.c_str() + LeafOf(trie_[node]);
  }
  return std::nullopt;
}

absl::StatusOr<Letters> CharacterMap::Apply(Word word) const {
  ASSIGN_OR_RETURN(const std::vector<size_t> ends, unicode::GraphemeEnds(word));
  std::vector<LetterEdit> edits;
  edits.reserve(word.size());
  const auto replace = [&](Word part) {
    const std::string text = Utf8Of(part);
    const auto found =
        text.size() <= kMaxGraphemeBytes ? Find(text) : std::nullopt;
    if (found) AddReplacement(part.size(), *found, edits);
    return found.has_value();
  };
  for (size_t next = 0; const size_t end : ends) {
    const Word grapheme = word.subspan(next, end - next);
    next = end;
    const bool is_done = grapheme.size() > 1 && replace(grapheme);
    for (size_t i = 0; !is_done && i < grapheme.size(); ++i) {
      if (!replace(grapheme.subspan(i, 1)))
        edits.push_back({grapheme[i].code, 0});
      RETURN_IF_ERROR(CheckGrowth(word.size(), edits.size()));
    }
    RETURN_IF_ERROR(CheckGrowth(word.size(), edits.size()));
  }
  return ApplyEdits(word, edits);
}

}  // namespace inferry
