// A vocabulary that finds every piece which begins a word, in one pass.

#ifndef ENGINE_TEXT_TOKENIZER_PIECE_TRIE_H_
#define ENGINE_TEXT_TOKENIZER_PIECE_TRIE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "engine/model/json.h"
#include "engine/text/tokenizer/letters.h"

namespace inferry {

inline constexpr int64_t kMaxTokenId = (1 << 24) - 1;

// InvalidArgument, naming the key, unless it is from 0 to kMaxTokenId.
absl::StatusOr<int32_t> ReadTokenId(const Json& id);

// Thread-compatible.
class PieceTrie {
 public:
  // Stands for the letters that lead to it from kRoot.
  using Place = uint32_t;
  static constexpr Place kRoot = 0;

  // From an object of pieces and their ids.
  static absl::StatusOr<PieceTrie> Read(const Json& vocabulary);

  // Replaces the id of an equal piece. InvalidArgument for a very long one.
  absl::Status Add(std::u32string_view piece, int32_t id);

  // One more than the highest id.
  int32_t id_count() const { return id_count_; }

  std::optional<Place> Walk(std::u32string_view letters) const;
  std::optional<int32_t> Find(std::u32string_view piece) const;

  // Calls visit(length, id) for each piece that `from` and a start of `word`
  // spell, the shortest first.
  template <typename Visit>
  void ForEachPrefix(Word word, const Visit& visit, Place from = kRoot) const {
    for (size_t length = 1; length <= word.size(); ++length) {
      const auto edge = edges_.find(EdgeOf(from, word[length - 1].code));
      if (edge == edges_.end()) return;
      from = edge->second;
      if (ids_[from] >= 0) visit(length, ids_[from]);
    }
  }

 private:
  static uint64_t EdgeOf(Place from, char32_t code) {
    return uint64_t{from} << 32 | code;
  }

  absl::flat_hash_map<uint64_t, Place> edges_;
  std::vector<int32_t> ids_ = {-1};  // By place; -1 where no piece ends.
  int32_t id_count_ = 0;
};

}  // namespace inferry

#endif  // ENGINE_TEXT_TOKENIZER_PIECE_TRIE_H_
