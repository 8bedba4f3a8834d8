#include "engine/import/hub/tokenizer_files.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "engine/base/status.h"
#include "engine/import/hub/plain_vocabulary.h"

namespace inferry {
namespace {

// Families whose vocab.txt is all that there is to their tokenizer.
constexpr std::array kPlainWordPieces = {"bert", "distilbert", "electra",
                                         "mpnet"};

// Families that give the network no token types, unless their config says so.
constexpr std::array kWithoutTypes = {"distilbert", "roberta",
                                      "xlmroberta", "mpnet",
                                      "pretrained", "tokenizersbackend"};

// "BertTokenizerFast" gives "bert".
std::string FamilyOf(const Json& config, const std::string& model_type) {
  const std::string name =
      absl::AsciiStrToLower(config["tokenizer_class"].String(model_type));
  return std::string(
      absl::StripSuffix(absl::StripSuffix(name, "fast"), "tokenizer"));
}

std::optional<bool> Stated(const Json& value) {
  return value.is_null() ? std::nullopt : std::optional(value.Bool(false));
}

TokenizerOverrides OverridesOf(const Json& config, const std::string& family) {
  if (family == "roberta")
    return {.add_prefix_space = Stated(config["add_prefix_space"])};
  if (std::ranges::count(kPlainWordPieces, family) == 0) return {};
  return {.lowercase = Stated(config["do_lower_case"]),
          .strip_accents = Stated(config["strip_accents"]),
          .handle_chinese_chars = Stated(config["tokenize_chinese_chars"])};
}

bool OmitsTypes(const Json& config, const std::string& family) {
  const std::vector<Json> inputs = config["model_input_names"].Items();
  if (inputs.empty()) return std::ranges::count(kWithoutTypes, family) > 0;
  return std::ranges::none_of(inputs, [](const Json& input) {
    return input.String() == "token_type_ids";
  });
}

// transformers would add such tokens to those of `whole`, a tokenizer.json.
absl::Status CheckNoFurtherTokens(HubFolder& folder, const Json& config,
                                  const Json& whole) {
  ASSIGN_OR_RETURN(const Json specials,
                   folder.ReadObject("special_tokens_map.json"));
  ASSIGN_OR_RETURN(const Json added, folder.ReadObject("added_tokens.json"));
  std::vector<std::string> stated = added.Keys();
  const auto add = [&](const Json& token) {
    stated.push_back((token.is_object() ? token["content"] : token).String());
  };
  for (const Json& tokens :
       {config["added_tokens_decoder"], config["extra_special_tokens"],
        config["additional_special_tokens"],
        specials["additional_special_tokens"]}) {
    if (tokens.is_object()) {
      for (const std::string& key : tokens.Keys()) add(tokens[key]);
    } else {
      std::ranges::for_each(tokens.Items(), add);
    }
  }
  for (const Json& file : {config, specials}) {
    for (const std::string& key : file.Keys()) {
      if (key.ends_with("_token") &&
          (file[key].is_string() || file[key].is_object()))
        add(file[key]);
    }
  }
  std::set<std::string> known;
  for (const Json& token : whole["added_tokens"].Items())
    known.insert(token["content"].String());
  for (const std::string& token : stated) {
    if (!known.contains(token))
      return Invalid("it lacks the token \"", token,
                     "\", which the files beside it add; load the tokenizer in "
                     "transformers, and save it again");
  }
  return absl::OkStatus();
}

// transformers builds these families anew, whatever `whole` says.
absl::Status CheckFitsFamily(const Json& config, const std::string& family,
                             const Json& whole) {
  const bool is_plain = std::ranges::count(kPlainWordPieces, family) > 0;
  if (whole["post_processor"].is_null() &&
      (is_plain || family.ends_with("roberta")))
    return Invalid(
        "it has no post_processor, but its tokenizer_class adds special "
        "tokens");
  if (is_plain && config["do_lower_case"].is_null() &&
      !whole["normalizer"]["lowercase"].Bool(true))
    return Invalid(
        "it keeps letter case, but its tokenizer_class by default does not; "
        "state do_lower_case in tokenizer_config.json");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Tokenizer>> ReadTokenizer(
    HubFolder& folder, const Json& config, const std::string& model_type,
    bool lowercases_first) {
  const std::string family = FamilyOf(config, model_type);
  TokenizerOverrides overrides = OverridesOf(config, family);
  overrides.lowercases_first = lowercases_first;
  overrides.omits_types = OmitsTypes(config, family);
  if (!config["auto_map"].is_null() ||
      config["split_special_tokens"].Bool(false))
    return Unsupported(
        "tokenizer_config.json: auto_map and split_special_tokens are not "
        "supported");
  if (folder.Has("tokenizer.json")) {
    ASSIGN_OR_RETURN(const Json json, folder.ReadObject("tokenizer.json"));
    ASSIGN_OR_RETURN(auto tokenizer, Annotate(Tokenizer::Read(json, overrides),
                                              "tokenizer.json"));
    RETURN_IF_ERROR(
        Annotate(CheckNoFurtherTokens(folder, config, json), "tokenizer.json"));
    RETURN_IF_ERROR(
        Annotate(CheckFitsFamily(config, family, json), "tokenizer.json"));
    return tokenizer;
  }
  if (!folder.Has("vocab.txt"))
    return absl::NotFoundError(
        "the folder has neither tokenizer.json nor vocab.txt; save the "
        "tokenizer into it");
  if (std::ranges::count(kPlainWordPieces, family) == 0) {
    return Unsupported("vocab.txt: a tokenizer of the family \"", family,
                       "\" needs a tokenizer.json");
  }
  ASSIGN_OR_RETURN(
      const Json json,
      Annotate(ReadPlainVocabulary(folder, config, family == "mpnet"),
               "vocab.txt"));
  return Annotate(Tokenizer::Read(json, overrides), "vocab.txt");
}

}  // namespace inferry
