// The `pre_tokenizer` of tokenizer.json, which cuts a text into words.
// Thread-safe.

#ifndef ENGINE_TEXT_TOKENIZER_PRE_TOKENIZERS_H_
#define ENGINE_TEXT_TOKENIZER_PRE_TOKENIZERS_H_

#include <cstddef>
#include <functional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/model/json.h"
#include "engine/text/tokenizer/letters.h"
#include "engine/text/tokenizer/overrides.h"

namespace inferry {

// What a space becomes in a byte-level word.
inline constexpr char32_t kByteLevelSpace = 0x120;

// The word lives only during the call. An error ends the cutting.
using WordSink = absl::FunctionRef<absl::Status(Word)>;

class PreTokenizer {
 public:
  using Step = std::function<absl::Status(Word, WordSink)>;

  // Null makes one word. A type that is not supported is refused by name.
  static absl::StatusOr<PreTokenizer> Read(const Json& json,
                                           const TokenizerOverrides& overrides);

  bool is_byte_level() const { return is_byte_level_; }

  // Gives no empty word.
  absl::Status Cut(Word text, WordSink sink) const {
    return CutFrom(0, text, sink);
  }

 private:
  absl::Status CutFrom(size_t step, Word text, WordSink sink) const;

  std::vector<Step> steps_;
  bool is_byte_level_ = false;
};

}  // namespace inferry

#endif  // ENGINE_TEXT_TOKENIZER_PRE_TOKENIZERS_H_
