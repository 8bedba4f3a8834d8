// Byte-pair encoding: neighbours merge, in the order of the model's list.

#include <functional>
#include <queue>
#include <string>

#include "absl/strings/str_split.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/text/tokenizer/subwords.h"

namespace inferry {
namespace {

// As a Pacer counts it: a few misses of the cache.
constexpr int64_t kMergeWork = 64;

class BytePairs final : public SubwordModel {
 public:
  BytePairs(PieceTrie vocabulary, const Json& model)
      : SubwordModel(std::move(vocabulary)),
        prefix_(CodesOf(model["continuing_subword_prefix"].String())),
        suffix_(CodesOf(model["end_of_word_suffix"].String())),
        fuses_unknowns_(model["fuse_unk"].Bool(false)),
        falls_back_on_bytes_(model["byte_fallback"].Bool(false)),
        prefers_whole_words_(model["ignore_merges"].Bool(false)) {}

  // Call it once, before any Cut.
  absl::Status ReadMerges(const Json& model) {
    if (const Json name = model["unk_token"]; !name.is_null()) {
      unknown_ = pieces().Find(CodesOf(name.String()));
      if (!unknown_)
        return Invalid("the vocabulary lacks its unknown token, ", name.Dump());
    }
    Pacer pacer;
    for (uint32_t rank = 0; const Json& merge : model["merges"].Items()) {
      RETURN_IF_ERROR(AddMerge(merge, rank++));
      RETURN_IF_ERROR(pacer.Spend(8 * kMergeWork));
    }
    return absl::OkStatus();
  }

  absl::Status Cut(Word word, std::vector<Subword>& subwords) const override {
    if (const auto id = prefers_whole_words_ ? pieces().Find(CodesOf(word))
                                             : std::nullopt) {
      subwords.push_back({*id, 0, static_cast<uint32_t>(word.size())});
      return absl::OkStatus();
    }
    Spell(word, subwords);
    return MergeAll(subwords);
  }

 private:
  struct PairMerge {
    uint32_t rank;
    int32_t id;
  };

  absl::Status AddMerge(const Json& merge, uint32_t rank) {
    std::vector<std::string> halves;
    if (merge.is_string()) {
      halves = absl::StrSplit(merge.String(), ' ');
    } else {
      for (const Json& half : merge.Items()) halves.push_back(half.String());
    }
    if (halves.size() != 2)
      return Invalid(merge.key_path(), " must be two tokens");
    const std::u32string left = CodesOf(halves[0]);
    const std::u32string right = CodesOf(halves[1]);
    const auto first = pieces().Find(left);
    const auto second = pieces().Find(right);
    const auto both = pieces().Find(
        left + right.substr(std::min(prefix_.size(), right.size())));
    if (!first || !second || !both)
      return Invalid(merge.key_path(),
                     " has a token that the vocabulary lacks");
    merges_[{*first, *second}] = {rank, *both};
    return absl::OkStatus();
  }

  // A letter that the vocabulary lacks is dropped, if it has no unknown token.
  void Spell(Word word, std::vector<Subword>& subwords) const {
    bool follows_unknown = false;
    std::u32string piece;
    for (uint32_t i = 0; i < word.size(); ++i) {
      piece.assign(i > 0 ? prefix_ : U"").append(1, word[i].code);
      if (i + 1 == word.size()) piece += suffix_;
      const bool fuses =
          std::exchange(follows_unknown, false) && fuses_unknowns_;
      if (const auto id = pieces().Find(piece)) {
        subwords.push_back({*id, i, i + 1});
      } else if (const auto bytes = falls_back_on_bytes_
                                        ? SpellInBytes(word.subspan(i, 1))
                                        : std::nullopt) {
        for (const int32_t byte : *bytes) subwords.push_back({byte, i, i + 1});
      } else if (unknown_) {
        if (!fuses) subwords.push_back({*unknown_, i});
        subwords.back().end = i + 1;
        follows_unknown = true;
      }
    }
  }

  // The subwords form a list, in which one that has been merged away has id -1.
  absl::Status MergeAll(std::vector<Subword>& subwords) const {
    const auto size = static_cast<uint32_t>(subwords.size());
    std::vector<uint32_t> before(size + 1);
    std::vector<uint32_t> after(size);
    const auto merge_at = [&](uint32_t at) -> const PairMerge* {
      if (at >= size || after[at] == size) return nullptr;
      const auto found =
          merges_.find({subwords[at].id, subwords[after[at]].id});
      return found == merges_.end() ? nullptr : &found->second;
    };
    using Candidate = std::pair<uint32_t, uint32_t>;  // Its rank and its place.
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>>
        waiting;
    const auto offer = [&](uint32_t at) {
      if (const PairMerge* merge = merge_at(at))
        waiting.emplace(merge->rank, at);
    };
    for (uint32_t at = 0; at < size; ++at) {
      before[at] = at == 0 ? size : at - 1;
      after[at] = at + 1;
      offer(at);
    }
    for (Pacer pacer; !waiting.empty();) {
      RETURN_IF_ERROR(pacer.Spend(kMergeWork));
      const auto [rank, at] = waiting.top();
      waiting.pop();
      const PairMerge* const merge = merge_at(at);
      if (merge == nullptr || merge->rank != rank) continue;
      Subword& right = subwords[after[at]];
      subwords[at] = {merge->id, subwords[at].begin, right.end};
      right.id = -1;
      after[at] = after[after[at]];
      before[after[at]] = at;
      offer(before[at]);
      offer(at);
    }
    std::erase_if(subwords,
                  [](const Subword& subword) { return subword.id < 0; });
    return absl::OkStatus();
  }

  std::u32string prefix_;
  std::u32string suffix_;
  bool fuses_unknowns_;
  bool falls_back_on_bytes_;
  bool prefers_whole_words_;
  std::optional<int32_t> unknown_;
  absl::flat_hash_map<std::pair<int32_t, int32_t>, PairMerge> merges_;
};

}  // namespace

MadeSubwordModel ReadBytePairs(const Json& model) {
  if (model["dropout"].Number(0) != 0)
    return Unsupported(
        "model.dropout is set, which would make the tokens random");
  ASSIGN_OR_RETURN(PieceTrie pieces, PieceTrie::Read(model["vocab"]));
  auto made = std::make_unique<BytePairs>(std::move(pieces), model);
  RETURN_IF_ERROR(made->ReadMerges(model));
  return made;
}

}  // namespace inferry
