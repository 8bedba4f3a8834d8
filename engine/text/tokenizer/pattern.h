// The `pattern` of a Replace or a Split in tokenizer.json.

#ifndef ENGINE_TEXT_TOKENIZER_PATTERN_H_
#define ENGINE_TEXT_TOKENIZER_PATTERN_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/json.h"
#include "engine/text/tokenizer/letters.h"

namespace inferry {

// Letters [begin, end) of a word.
struct LetterRun {
  Word Of(Word word) const { return word.subspan(begin, end - begin); }

  uint32_t begin = 0;
  uint32_t end = 0;
  bool is_match = false;
};

// Thread-safe, and cheap to copy.
class TextPattern {
 public:
  // From {"String": ...} or {"Regex": ...}.
  static absl::StatusOr<TextPattern> Read(const Json& pattern);

  // The matches and what lies between them, in order. InvalidArgument in place
  // of work that grows faster than the word.
  absl::StatusOr<std::vector<LetterRun>> Cut(Word word) const;

 private:
  std::shared_ptr<const void> code_;
};

}  // namespace inferry

#endif  // ENGINE_TEXT_TOKENIZER_PATTERN_H_
