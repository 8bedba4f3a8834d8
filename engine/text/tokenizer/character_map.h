// SentencePiece's table of replacements: tokenizer.json's Precompiled.

#ifndef ENGINE_TEXT_TOKENIZER_CHARACTER_MAP_H_
#define ENGINE_TEXT_TOKENIZER_CHARACTER_MAP_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/text/tokenizer/letters.h"

namespace inferry {

// Thread-safe.
class CharacterMap {
 public:
  // From a 32-bit length, a double-array trie of that many bytes, and the
  // replacements, each ended by a zero byte.
  static absl::StatusOr<CharacterMap> Parse(absl::string_view bytes);

  absl::StatusOr<Letters> Apply(Word word) const;

 private:
  // The replacement for the shortest key that begins `text`.
  std::optional<absl::string_view> Find(absl::string_view text) const;

  std::vector<uint32_t> trie_;
  std::string replacements_;
};

}  // namespace inferry

#endif  // ENGINE_TEXT_TOKENIZER_CHARACTER_MAP_H_
