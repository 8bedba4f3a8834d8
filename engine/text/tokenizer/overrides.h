// What a folder's other files change in its tokenizer.json. A plain value.

#ifndef ENGINE_TEXT_TOKENIZER_OVERRIDES_H_
#define ENGINE_TEXT_TOKENIZER_OVERRIDES_H_

#include <optional>

namespace inferry {

struct TokenizerOverrides {
  // For a BertNormalizer.
  std::optional<bool> lowercase;
  std::optional<bool> strip_accents;
  std::optional<bool> handle_chinese_chars;
  // For a ByteLevel pre-tokenizer.
  std::optional<bool> add_prefix_space;
  // Before any normalizer, as sentence-transformers does.
  bool lowercases_first = false;
  // Every token is of type 0, also in the second text of a pair.
  bool omits_types = false;
};

}  // namespace inferry

#endif  // ENGINE_TEXT_TOKENIZER_OVERRIDES_H_
