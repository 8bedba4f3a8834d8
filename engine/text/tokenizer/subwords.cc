#include "engine/text/tokenizer/subwords.h"

#include <string>

#include "absl/strings/str_format.h"
#include "engine/base/status.h"

namespace inferry {

std::optional<std::vector<int32_t>> SubwordModel::SpellInBytes(
    Word letters) const {
  std::vector<int32_t> ids;
  for (const uint8_t byte : Utf8Of(letters)) {
    const auto id = pieces_.Find(CodesOf(absl::StrFormat("<0x%02X>", byte)));
    if (!id) return std::nullopt;
    ids.push_back(*id);
  }
  return ids;
}

MadeSubwordModel ReadSubwordModel(const Json& model) {
  // Early files state no type.
  const char* likely = "WordPiece";
  if (model["vocab"].is_list()) likely = "Unigram";
  if (model["merges"].is_list()) likely = "BPE";
  const std::string type = model["type"].String(likely);
  if (type == "WordPiece") return ReadWordPiece(model);
  if (type == "BPE") return ReadBytePairs(model);
  if (type == "Unigram") return ReadUnigram(model);
  return Unsupported("model has the type \"", type,
                     "\"; WordPiece, BPE and Unigram are supported");
}

}  // namespace inferry
