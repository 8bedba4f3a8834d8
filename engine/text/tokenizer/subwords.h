// The `model` of tokenizer.json, which cuts a word into tokens. Thread-safe.

#ifndef ENGINE_TEXT_TOKENIZER_SUBWORDS_H_
#define ENGINE_TEXT_TOKENIZER_SUBWORDS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/json.h"
#include "engine/text/tokenizer/piece_trie.h"

namespace inferry {

// Letters [begin, end) of a word.
struct Subword {
  int32_t id = 0;
  uint32_t begin = 0;
  uint32_t end = 0;
};

class SubwordModel {
 public:
  explicit SubwordModel(PieceTrie pieces) : pieces_(std::move(pieces)) {}
  virtual ~SubwordModel() = default;

  const PieceTrie& pieces() const { return pieces_; }

  // Fills `subwords`, which is empty. `word` is not.
  virtual absl::Status Cut(Word word, std::vector<Subword>& subwords) const = 0;

 protected:
  // The tokens such as <0x0A> for the bytes of `letters`, if it has them all.
  std::optional<std::vector<int32_t>> SpellInBytes(Word letters) const;

 private:
  PieceTrie pieces_;
};

using MadeSubwordModel = absl::StatusOr<std::unique_ptr<SubwordModel>>;

MadeSubwordModel ReadSubwordModel(const Json& model);

// Each in the file of its name.
MadeSubwordModel ReadWordPiece(const Json& model);
MadeSubwordModel ReadBytePairs(const Json& model);
MadeSubwordModel ReadUnigram(const Json& model);

}  // namespace inferry

#endif  // ENGINE_TEXT_TOKENIZER_SUBWORDS_H_
