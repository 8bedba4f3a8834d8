#include "engine/text/tokenizer/piece_trie.h"

#include <algorithm>
#include <string>

#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

// It bounds the work for each letter of a text.
constexpr size_t kMaxPieceLetters = 1024;

}  // namespace

absl::StatusOr<int32_t> ReadTokenId(const Json& id) {
  const int64_t number = id.Int(-1);
  if (number >= 0 && number <= kMaxTokenId) return static_cast<int32_t>(number);
  return Invalid(id.key_path(), " must be a token's id, from 0 to ",
                 kMaxTokenId);
}

absl::StatusOr<PieceTrie> PieceTrie::Read(const Json& vocabulary) {
  PieceTrie trie;
  Pacer pacer;
  for (const std::string& piece : vocabulary.Keys()) {
    ASSIGN_OR_RETURN(const int32_t id, ReadTokenId(vocabulary[piece]));
    RETURN_IF_ERROR(trie.Add(CodesOf(piece), id));
    RETURN_IF_ERROR(pacer.Spend(256));
  }
  if (trie.id_count() == 0)
    return Invalid(vocabulary.key_path(), " has no tokens");
  return trie;
}

absl::Status PieceTrie::Add(std::u32string_view piece, int32_t id) {
  if (piece.size() > kMaxPieceLetters)
    return Invalid("token ", id, " has ", piece.size(),
                   " characters; the limit is ", kMaxPieceLetters);
  Place place = kRoot;
  for (const char32_t code : piece) {
    const auto [edge, is_new] =
        edges_.try_emplace(EdgeOf(place, code), ids_.size());
    if (is_new) ids_.push_back(-1);
    place = edge->second;
  }
  ids_[place] = id;
  id_count_ = std::max(id_count_, id + 1);
  return absl::OkStatus();
}

std::optional<PieceTrie::Place> PieceTrie::Walk(
    std::u32string_view letters) const {
  Place place = kRoot;
  for (const char32_t code : letters) {
    const auto edge = edges_.find(EdgeOf(place, code));
    if (edge == edges_.end()) return std::nullopt;
    place = edge->second;
  }
  return place;
}

std::optional<int32_t> PieceTrie::Find(std::u32string_view piece) const {
  const std::optional<Place> place = Walk(piece);
  if (!place || ids_[*place] < 0) return std::nullopt;
  return ids_[*place];
}

}  // namespace inferry
