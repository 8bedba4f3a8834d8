// Unicode as the `tokenizers` package sees it. Its tables for BERT's classes
// and for the normal forms are years old, and models were trained with them, so
// later characters count as unassigned there. Thread-safe.

#ifndef ENGINE_TEXT_TOKENIZER_UNICODE_H_
#define ENGINE_TEXT_TOKENIZER_UNICODE_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/text/tokenizer/letters.h"

namespace inferry::unicode {

// By ICU's own version of Unicode.
bool IsSpace(char32_t code);
bool IsLetter(char32_t code);
bool IsNumber(char32_t code);
bool IsOfWord(char32_t code);  // As \w.
// Whether its script puts no spaces between words.
bool IsUnspaced(char32_t code);

// By the old tables.
bool IsControl(char32_t code);
bool IsPunctuation(char32_t code);  // ASCII's symbols too.
bool IsNonspacingMark(char32_t code);
bool IsMark(char32_t code);

// Each letter by itself, so a last sigma is like any other.
Letters Lowercase(Word word);

struct NormalForm {
  bool composes = false;
  bool is_compatible = false;
};
absl::StatusOr<Letters> Normalize(Word word, NormalForm form);

// Where each extended grapheme cluster ends.
absl::StatusOr<std::vector<size_t>> GraphemeEnds(Word word);

}  // namespace inferry::unicode

#endif  // ENGINE_TEXT_TOKENIZER_UNICODE_H_
