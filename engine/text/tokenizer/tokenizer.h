// From text to tokens, with the ids and offsets that Hugging Face's
// `tokenizers` package gives for the same tokenizer.json.

#ifndef ENGINE_TEXT_TOKENIZER_TOKENIZER_H_
#define ENGINE_TEXT_TOKENIZER_TOKENIZER_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/model/json.h"
#include "engine/text/tokenizer/framing.h"
#include "engine/text/tokenizer/letters.h"
#include "engine/text/tokenizer/overrides.h"

namespace inferry {

inline constexpr size_t kMaxTextBytes = size_t{4} << 20;

// Thread-safe.
class Tokenizer {
 public:
  // Errors name the key. The file's own truncation and padding do not count.
  static absl::StatusOr<std::shared_ptr<const Tokenizer>> Read(
      const Json& json, const TokenizerOverrides& overrides = {});
  ~Tokenizer();

  // One more than the highest id.
  int32_t id_count() const { return id_count_; }
  const Framing& framing() const { return framing_; }

  // The tokens of `text`, without a frame. It may stop once it has `enough`.
  // InvalidArgument if `text` is not UTF-8 or is past kMaxTextBytes; no error
  // quotes it. The time is linear, but for sorting within a word.
  absl::StatusOr<TextTokens> Split(
      absl::string_view text, size_t enough = SIZE_MAX,
      OffsetUnit unit = OffsetUnit::kCodePoints) const;

 private:
  struct Stages;

  Tokenizer();

  absl::Status ReadAddedTokens(const Json& list);
  absl::StatusOr<TextTokens> SplitAll(Word text) const;
  TextToken TokenOf(int32_t id, Word letters, uint32_t word,
                    bool is_first) const;

  std::unique_ptr<Stages> stages_;
  Framing framing_;
  int32_t id_count_ = 0;
};

}  // namespace inferry

#endif  // ENGINE_TEXT_TOKENIZER_TOKENIZER_H_
