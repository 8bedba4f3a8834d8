// Text as code points that remember where they came from, so that a token can
// be traced back through every rewrite. Plain values; the functions are
// thread-safe.

#ifndef ENGINE_TEXT_TOKENIZER_LETTERS_H_
#define ENGINE_TEXT_TOKENIZER_LETTERS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace inferry {

enum class OffsetUnit : uint8_t { kCodePoints, kBytes };

struct Letter {
  char32_t code = 0;
  // Its place in the user's text.
  uint32_t begin = 0;
  uint32_t end = 0;
};

using Letters = std::vector<Letter>;
using Word = std::span<const Letter>;

// `text` is UTF-8.
Letters LettersOf(absl::string_view text,
                  OffsetUnit unit = OffsetUnit::kCodePoints);
std::u32string CodesOf(absl::string_view text);
std::u32string CodesOf(Word word);
std::string Utf8Of(Word word);

// One letter of a rewritten text, in the terms of the `tokenizers` package,
// whose offsets must come out.
struct LetterEdit {
  char32_t code = 0;
  // 1 if it is new, and takes the place of the old letter before it. Otherwise
  // it replaces the next old letter, and -change more are dropped after that.
  int32_t change = 0;
};

Letters ApplyEdits(Word old, std::span<const LetterEdit> edits);

// InvalidArgument if a rewrite has grown far more than any of Unicode's does.
absl::Status CheckGrowth(size_t before, size_t after);

}  // namespace inferry

#endif  // ENGINE_TEXT_TOKENIZER_LETTERS_H_
