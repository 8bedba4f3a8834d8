#include "engine/import/hub/plain_vocabulary.h"

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"

namespace inferry {
namespace {

using nlohmann::json;

// What a tokenizer.json would say of a vocab.txt and its companions.
class PlainVocabulary {
 public:
  explicit PlainVocabulary(absl::string_view lines) {
    for (int id = 0; const absl::string_view line : absl::StrSplit(lines, '\n'))
      pieces_[std::string(absl::StripSuffix(line, "\r"))] = id++;
    pieces_.erase("");
  }

  // With an ordinary token, unless Add says otherwise of it.
  void Extend(const std::string& content, int64_t id) { extra_[content] = id; }

  // `token` is its text, or an object with that and its options.
  std::string Add(const Json& token, const std::string& usual,
                  std::optional<int64_t> id, bool is_special) {
    const bool has_options = token.is_object();
    std::string content =
        (has_options ? token["content"] : token).String(usual);
    if (extra_.contains(content)) id = extra_[content];
    if (pieces_.contains(content)) id = pieces_[content];
    if (!id) return content;
    json entry = {{"id", *id},
                  {"content", content},
                  {"special", is_special},
                  {"lstrip", content == "<mask>"}};
    for (const char* key :
         {"special", "single_word", "lstrip", "rstrip", "normalized"}) {
      if (has_options && !token[key].is_null())
        entry[key] = token[key].Bool(false);
    }
    added_.push_back(std::move(entry));
    ids_.emplace(content, *id);
    return content;
  }

  absl::StatusOr<Json> Finish(const std::string& unknown,
                              const std::string& start, const std::string& end,
                              bool is_mpnet) && {
    for (const std::string& token : {start, end}) {
      if (!ids_.contains(token))
        return Invalid("it lacks the special token \"", token, "\"");
    }
    for (const auto& [content, id] : extra_) {
      if (!ids_.contains(content))
        added_.push_back({{"id", id}, {"content", content}});
    }
    const json whole = {
        {"added_tokens", std::move(added_)},
        {"normalizer", {{"type", "BertNormalizer"}}},
        {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
        {"model",
         {{"type", "WordPiece"},
          {"unk_token", unknown},
          {"vocab", std::move(pieces_)}}},
        {"post_processor",
         {{"type", is_mpnet ? "RobertaProcessing" : "BertProcessing"},
          {"add_prefix_space", false},
          {"cls", json::array({start, ids_[start]})},
          {"sep", json::array({end, ids_[end]})}}}};
    return Json::Parse(whole.dump());
  }

 private:
  std::map<std::string, int64_t> pieces_;
  std::map<std::string, int64_t> extra_;
  std::map<std::string, int64_t> ids_;  // Of the added tokens.
  json added_ = json::array();
};

}  // namespace

absl::StatusOr<Json> ReadPlainVocabulary(HubFolder& folder, const Json& config,
                                         bool is_mpnet) {
  ASSIGN_OR_RETURN(const std::string lines, folder.ReadText("vocab.txt"));
  if (!IsUtf8(lines)) return Invalid("it is not in UTF-8");
  ASSIGN_OR_RETURN(const Json specials,
                   folder.ReadObject("special_tokens_map.json"));
  ASSIGN_OR_RETURN(const Json added, folder.ReadObject("added_tokens.json"));
  PlainVocabulary vocabulary(lines);
  // Of two entries for a token, the first counts.
  const Json by_id = config["added_tokens_decoder"];
  for (const std::string& key : by_id.Keys()) {
    int64_t id = 0;
    if (!absl::SimpleAtoi(key, &id))
      return Invalid(by_id[key].key_path(), " is not under a token's id");
    vocabulary.Add(by_id[key], "", id, /*is_special=*/false);
  }
  const auto stated = [&](const char* key) {
    return specials[key].is_null() ? config[key] : specials[key];
  };
  const auto special = [&](const char* key, const char* of_bert,
                           const char* of_mpnet) {
    return vocabulary.Add(stated(key), is_mpnet ? of_mpnet : of_bert,
                          std::nullopt, /*is_special=*/true);
  };
  for (const std::string& content : added.Keys())
    vocabulary.Extend(content, added[content].Int(-1));
  for (const Json& token : stated("additional_special_tokens").Items())
    vocabulary.Add(token, "", std::nullopt, /*is_special=*/true);
  special("pad_token", "[PAD]", "<pad>");
  special("mask_token", "[MASK]", "<mask>");
  const std::string unknown = special("unk_token", "[UNK]", "[UNK]");
  const std::string start = special("cls_token", "[CLS]", "<s>");
  const std::string end = special("sep_token", "[SEP]", "</s>");
  return std::move(vocabulary).Finish(unknown, start, end, is_mpnet);
}

}  // namespace inferry
