// The `normalizer` of tokenizer.json. Thread-safe.

#ifndef ENGINE_TEXT_TOKENIZER_NORMALIZERS_H_
#define ENGINE_TEXT_TOKENIZER_NORMALIZERS_H_

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/json.h"
#include "engine/text/tokenizer/letters.h"
#include "engine/text/tokenizer/overrides.h"

namespace inferry {

class TextNormalizer {
 public:
  using Step = std::function<absl::StatusOr<Letters>(Word)>;

  // Null does nothing. A type that is not supported is refused by name.
  static absl::StatusOr<TextNormalizer> Read(
      const Json& json, const TokenizerOverrides& overrides);

  absl::StatusOr<Letters> Apply(Word word) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace inferry

#endif  // ENGINE_TEXT_TOKENIZER_NORMALIZERS_H_
