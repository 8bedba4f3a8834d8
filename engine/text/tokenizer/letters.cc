#include "engine/text/tokenizer/letters.h"

#include <unicode/utf8.h>

#include <algorithm>
#include <array>

#include "engine/base/status.h"

namespace inferry {

Letters LettersOf(absl::string_view text, OffsetUnit unit) {
  Letters letters;
  letters.reserve(text.size());
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  const auto size = static_cast<int32_t>(text.size());
  for (int32_t next = 0; next < size;) {
    const uint32_t begin = next;
    UChar32 code = 0;
    // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): inside ICU's macro
    U8_NEXT_OR_FFFD(bytes, next, size, code);
    const auto index = static_cast<uint32_t>(letters.size());
    letters.push_back(
        unit == OffsetUnit::kBytes
            ? Letter{static_cast<char32_t>(code), begin,
                     static_cast<uint32_t>(next)}
            : Letter{static_cast<char32_t>(code), index, index + 1});
  }
  return letters;
}

std::u32string CodesOf(absl::string_view text) {
  return CodesOf(LettersOf(text));
}

std::u32string CodesOf(Word word) {
  std::u32string codes(word.size(), 0);
  std::ranges::transform(word, codes.begin(), &Letter::code);
  return codes;
}

std::string Utf8Of(Word word) {
  std::string text;
  for (const Letter& letter : word) {
    std::array<uint8_t, U8_MAX_LENGTH> bytes = {};
    size_t size = 0;
    U8_APPEND_UNSAFE(bytes, size, letter.code);
    text.append(bytes.begin(), bytes.begin() + size);
  }
  return text;
}

Letters ApplyEdits(Word old, std::span<const LetterEdit> edits) {
  Letters made;
  if (old.empty()) return made;
  made.reserve(edits.size());
  size_t next = 0;
  for (const auto [code, change] : edits) {
    Letter place = {0, old[0].begin, old[0].begin};
    if (change <= 0) {
      place = old[std::min(next, old.size() - 1)];
      next += 1 - change;
    } else if (next > 0) {
      place = old[std::min(next, old.size()) - 1];
    }
    made.push_back({code, place.begin, place.end});
  }
  return made;
}

absl::Status CheckGrowth(size_t before, size_t after) {
  // One Arabic ligature decomposes into 18 letters.
  constexpr size_t kMostGrowth = 20;
  constexpr size_t kSlack = 256;
  constexpr size_t kMostLetters = (size_t{1} << 22) + (size_t{1} << 16);
  const size_t most = std::min(before * kMostGrowth + kSlack, kMostLetters);
  if (after <= most) return absl::OkStatus();
  return Invalid("the tokenizer's normalizer makes more than ", most,
                 " characters of it");
}

}  // namespace inferry
