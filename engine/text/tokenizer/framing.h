// The `post_processor` of tokenizer.json: the special tokens around a text or a
// pair, and the cutting of those that are too long. Thread-safe.

#ifndef ENGINE_TEXT_TOKENIZER_FRAMING_H_
#define ENGINE_TEXT_TOKENIZER_FRAMING_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/json.h"
#include "engine/text/tokenizer/text_token.h"

namespace inferry {

class Framing {
 public:
  // Null adds nothing. A type that is not supported is refused by name.
  static absl::StatusOr<Framing> Read(const Json& json);

  void OmitTypes() {
    for (Template* slots : {&single_, &pair_}) {
      for (Slot& slot : *slots) slot.type = 0;
    }
  }

  // Whether a token's place leaves out its spaces, and whether that spares a
  // single one at the start of the text.
  bool trims_offsets() const { return trims_offsets_; }
  bool keeps_first_space() const { return keeps_first_space_; }

  size_t FrameSize(bool of_pair) const;
  // By id, as the frame's tokens are written.
  const std::map<int32_t, std::string>& names() const { return names_; }

  // Of a pair that is too long, the longer text loses tokens first.
  FramedTokens Frame(TokenSpan first, std::optional<TokenSpan> second,
                     const TokenLimit& limit) const;

  // What lies inside the frame of one text. Nothing if `tokens` have no such
  // frame, or it is empty.
  std::optional<TokenSpan> Inside(TokenSpan tokens) const;

 private:
  struct Slot {
    enum Kind : uint8_t { kSpecial, kFirst, kSecond };
    Kind kind = kSpecial;
    uint8_t type = 0;
    int32_t id = 0;
  };
  using Template = std::vector<Slot>;

  absl::Status Add(const Json& json);
  absl::Status ReadClassic(const Json& json, bool is_roberta);
  absl::StatusOr<Template> ReadTemplate(const Json& slots, const Json& specials,
                                        bool of_pair);

  Template single_ = {{Slot::kFirst}};
  Template pair_ = {{Slot::kFirst}, {Slot::kSecond, 1}};
  std::map<int32_t, std::string> names_;
  bool trims_offsets_ = false;
  bool keeps_first_space_ = false;
};

}  // namespace inferry

#endif  // ENGINE_TEXT_TOKENIZER_FRAMING_H_
