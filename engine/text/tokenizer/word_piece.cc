// BERT's subwords: the longest piece that fits, again and again.

#include <string>

#include "engine/base/status.h"
#include "engine/text/tokenizer/subwords.h"

namespace inferry {
namespace {

class WordPiece final : public SubwordModel {
 public:
  WordPiece(PieceTrie vocabulary, int32_t unknown, const Json& model)
      : SubwordModel(std::move(vocabulary)),
        unknown_(unknown),
        max_letters_(model["max_input_chars_per_word"].Int(100)),
        continuing_(pieces().Walk(
            CodesOf(model["continuing_subword_prefix"].String("##")))) {}

  absl::Status Cut(Word word, std::vector<Subword>& subwords) const override {
    if (std::ssize(word) > max_letters_ || !CutWhole(word, subwords))
      subwords = {{unknown_, 0, static_cast<uint32_t>(word.size())}};
    return absl::OkStatus();
  }

 private:
  bool CutWhole(Word word, std::vector<Subword>& subwords) const {
    std::optional<PieceTrie::Place> from = PieceTrie::kRoot;
    for (uint32_t begin = 0; begin < word.size(); from = continuing_) {
      if (!from) return false;
      Subword longest = {0, begin, begin};
      const auto take = [&](size_t length, int32_t id) {
        longest = {id, begin, begin + static_cast<uint32_t>(length)};
      };
      pieces().ForEachPrefix(word.subspan(begin), take, *from);
      if (longest.end == begin) return false;
      subwords.push_back(longest);
      begin = longest.end;
    }
    return true;
  }

  int32_t unknown_;
  int64_t max_letters_;
  std::optional<PieceTrie::Place> continuing_;
};

}  // namespace

MadeSubwordModel ReadWordPiece(const Json& model) {
  ASSIGN_OR_RETURN(PieceTrie pieces, PieceTrie::Read(model["vocab"]));
  const std::string name = model["unk_token"].String("[UNK]");
  const std::optional<int32_t> unknown = pieces.Find(CodesOf(name));
  if (!unknown)
    return Invalid("the vocabulary lacks its unknown token, \"", name, "\"");
  return std::make_unique<WordPiece>(std::move(pieces), *unknown, model);
}

}  // namespace inferry
