// Tokens that are found in a text before it is cut into words.

#ifndef ENGINE_TEXT_TOKENIZER_ADDED_TOKENS_H_
#define ENGINE_TEXT_TOKENIZER_ADDED_TOKENS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "engine/text/tokenizer/piece_trie.h"

namespace inferry {

// Thread-compatible.
class AddedTokens {
 public:
  static constexpr size_t kMaxLetters = 256;

  struct Rule {
    int32_t id = 0;
    bool is_whole_word = false;
    // Whether it takes the spaces beside it.
    bool strips_left = false;
    bool strips_right = false;
  };

  absl::Status Add(std::u32string_view content, const Rule& rule);

  // Covers `text` in order with calls of `sink`, which gets an id for a token,
  // and none for what lies between. The leftmost and longest token wins.
  absl::Status Cut(
      Word text,
      absl::FunctionRef<absl::Status(Word, std::optional<int32_t>)> sink) const;

 private:
  PieceTrie contents_;  // Its ids are places in `rules_`.
  std::vector<Rule> rules_;
};

}  // namespace inferry

#endif  // ENGINE_TEXT_TOKENIZER_ADDED_TOKENS_H_
