// Plain values.

#ifndef ENGINE_TEXT_TOKENIZER_TEXT_TOKEN_H_
#define ENGINE_TEXT_TOKENIZER_TEXT_TOKEN_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace inferry {

struct TextToken {
  int32_t id = 0;
  // Its place in the text, and the number of its word. 0 in the frame.
  uint32_t begin = 0;
  uint32_t end = 0;
  uint32_t word = 0;
  uint8_t type = 0;
  bool is_of_frame = false;
};

using TextTokens = std::vector<TextToken>;
using TokenSpan = std::span<const TextToken>;

struct TokenLimit {
  size_t most = SIZE_MAX;  // With the frame.
  bool cuts_start = false;
};

struct FramedTokens {
  TextTokens tokens;
  bool is_truncated = false;
};

}  // namespace inferry

#endif  // ENGINE_TEXT_TOKENIZER_TEXT_TOKEN_H_
