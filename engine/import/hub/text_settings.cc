#include "engine/import/hub/text_settings.h"

#include <algorithm>
#include <string>

#include "engine/base/status.h"
#include "engine/import/hub/encoder_family.h"
#include "engine/import/hub/hub_folder.h"
#include "engine/import/hub/sentence_modules.h"
#include "engine/import/hub/tokenizer_files.h"

namespace inferry {
namespace {

// Where no file states a length, transformers writes 1e30.
constexpr int64_t kMostTokens = 1 << 17;

// The first that is there counts. Early releases named it after the family.
constexpr const char* kEncoderModuleFiles[] = {
    "sentence_bert_config.json",       "sentence_roberta_config.json",
    "sentence_distilbert_config.json", "sentence_camembert_config.json",
    "sentence_albert_config.json",     "sentence_xlm-roberta_config.json",
    "sentence_xlnet_config.json"};

static_assert(config::Text::LASTTOKEN == static_cast<int>(TokenPooling::kLast));

// The files that speak of the model as a whole. Any but the first may be empty.
struct TextFiles {
  Json model;
  Json tokenizer;
  Json encoder_module;
  Json sentences;
};

absl::StatusOr<TextHead> HeadOf(const Json& config, bool has_modules) {
  const std::vector<Json> listed = config["architectures"].Items();
  const std::string name = listed.empty() ? "" : listed[0].String();
  if (name.ends_with("ForSequenceClassification"))
    return TextHead::kTextClasses;
  if (name.ends_with("ForTokenClassification")) return TextHead::kTokenClasses;
  const bool is_bare =
      name.empty() ||
      (name.ends_with("Model") && !name.ends_with("HeadModel")) ||
      name.ends_with("ForMaskedLM") || name.ends_with("ForPreTraining");
  if (is_bare || has_modules) return TextHead::kEmbedding;
  return Unsupported("config.json: the architecture \"", name,
                     "\" does not embed, rerank or classify texts or tokens");
}

absl::Status CheckSentenceOptions(const TextFiles& files) {
  const std::string kind =
      files.sentences["model_type"].String("SentenceTransformer");
  if (kind != "SentenceTransformer" && kind != "CrossEncoder")
    return Unsupported("config_sentence_transformers.json: the model_type \"",
                       kind, "\" is not supported");
  const Json& module = files.encoder_module;
  const auto refuse = [&](const char* key) {
    return Unsupported("sentence_bert_config.json: ", key, " is ",
                       module[key].Dump(), ", which is not supported");
  };
  const std::string task =
      module["transformer_task"].String("feature-extraction");
  if (task != "feature-extraction" && task != "sequence-classification")
    return refuse("transformer_task");
  const Json by_modality = module["modality_config"];
  const std::string output =
      by_modality["text"]["method_output_name"].String("last_hidden_state");
  if (!by_modality["message"].is_null() ||
      (output != "last_hidden_state" && output != "logits"))
    return refuse("modality_config");
  for (const char* key :
       {"processing_kwargs", "query_length", "document_length",
        "query_expansion", "model_args", "model_kwargs", "config_args",
        "config_kwargs", "tokenizer_args", "processor_kwargs",
        "tokenizer_name_or_path"}) {
    // No code of a model's own ever runs, so leave to run it changes nothing.
    const auto is_idle = [](const std::string& option) {
      return option == "trust_remote_code";
    };
    const Json value = module[key];
    if (value.is_object() ? !std::ranges::all_of(value.Keys(), is_idle)
                          : !value.is_null())
      return refuse(key);
  }
  return absl::OkStatus();
}

absl::Status ReadPrompts(const Json& sentences, TextSpec& spec) {
  for (const std::string& name : sentences["prompts"].Keys())
    spec.prompts[name] = sentences["prompts"][name].String();
  const Json name = sentences["default_prompt_name"];
  if (name.is_null()) return absl::OkStatus();
  const auto found = spec.prompts.find(name.String());
  if (found == spec.prompts.end())
    return Invalid("config_sentence_transformers.json: default_prompt_name ",
                   name.Dump(), " is not among the prompts");
  spec.default_prompt = found->second;
  return absl::OkStatus();
}

absl::Status ReadActivations(const TextFiles& files, TextSpec& spec) {
  const Json& model = files.model;
  const std::string problem = model["problem_type"].String();
  if (problem == "regression") {
    spec.class_activation = Activation::kNone;
  } else if (problem == "multi_label_classification") {
    spec.class_activation = Activation::kSigmoid;
  }
  const std::string function =
      LastPartOf(files.sentences["activation_fn"].String(
          model["sentence_transformers"]["activation_fn"].String(
              model["sbert_ce_default_activation_function"].String(
                  "Sigmoid"))));
  if (function != "Sigmoid" && function != "Identity")
    return Unsupported("the cross-encoder's activation \"", function,
                       "\" is not supported; Sigmoid and Identity are");
  spec.score_activation =
      function == "Sigmoid" ? Activation::kSigmoid : Activation::kNone;
  return absl::OkStatus();
}

absl::Status ReadLength(const TextFiles& files, const config::Text& stated,
                        TextSpec& spec) {
  spec.position_padding = PositionPaddingOf(files.model);
  const int64_t positions =
      std::min(files.model["max_position_embeddings"].Int(kMostTokens) -
                   (spec.position_padding.value_or(-1) + 1),
               kMostTokens);
  const Json& tokenizer = files.tokenizer;
  const double own = files.encoder_module["max_seq_length"].Number(
      tokenizer["model_max_length"].Number(
          tokenizer["max_len"].Number(kMostTokens)));
  spec.max_tokens = static_cast<int64_t>(
      std::max(std::min(own, static_cast<double>(positions)), 0.0));
  if (stated.has_max_tokens()) spec.max_tokens = stated.max_tokens();
  // A pair needs room for a token of each text.
  const auto least =
      static_cast<int64_t>(spec.tokenizer->framing().FrameSize(true)) + 2;
  if (spec.max_tokens < least || spec.max_tokens > positions) {
    return Invalid(stated.has_max_tokens() ? "text.max_tokens"
                                           : "the longest text, in tokens,",
                   " is ", spec.max_tokens, ", but must be from ", least,
                   " to ", positions);
  }
  spec.cuts_start = tokenizer["truncation_side"].String() == "left";
  return absl::OkStatus();
}

absl::Status ReadEmbedding(const TextFiles& files, const config::Text& stated,
                           TextSpec& spec) {
  if (stated.has_pooling())
    spec.pooling = {static_cast<TokenPooling>(stated.pooling())};
  if (stated.has_normalize()) spec.normalizes = stated.normalize();
  spec.pooling_is_assumed = spec.pooling.empty();
  if (spec.pooling.empty()) spec.pooling = {TokenPooling::kMean};
  spec.kept_dimensions = files.sentences["truncate_dim"].Int(0);
  if (spec.kept_dimensions < 0)
    return Invalid(
        "config_sentence_transformers.json: truncate_dim is negative");
  return absl::OkStatus();
}

absl::Status Read(HubFolder& folder, const config::Text& stated,
                  TextSpec& spec) {
  ASSIGN_OR_RETURN(const Json model, folder.ReadObject("config.json"));
  ASSIGN_OR_RETURN(const Json tokenizer,
                   folder.ReadObject("tokenizer_config.json"));
  if (folder.Has("adapter_config.json"))
    return Unsupported(
        "adapter_config.json: adapters are not supported; merge it into the "
        "weights");
  const auto* const module_file = std::ranges::find_if(
      kEncoderModuleFiles, [&](const char* name) { return folder.Has(name); });
  ASSIGN_OR_RETURN(
      const Json encoder_module,
      folder.ReadObject(module_file == std::end(kEncoderModuleFiles)
                            ? kEncoderModuleFiles[0]
                            : *module_file));
  ASSIGN_OR_RETURN(const Json sentences,
                   folder.ReadObject("config_sentence_transformers.json"));
  const TextFiles files = {model, tokenizer, encoder_module, sentences};
  ASSIGN_OR_RETURN(spec.head, HeadOf(model, folder.Has("modules.json")));
  // An embedding model may be trained from a classifier, and keep its config.
  if (folder.Has("modules.json") &&
      sentences["model_type"].String() != "CrossEncoder")
    spec.head = TextHead::kEmbedding;
  RETURN_IF_ERROR(CheckSentenceOptions(files));
  if (folder.Has("modules.json"))
    RETURN_IF_ERROR(ReadSentenceModules(folder, spec));
  ASSIGN_OR_RETURN(
      spec.tokenizer,
      ReadTokenizer(folder, tokenizer, model["model_type"].String(),
                    encoder_module["do_lower_case"].Bool(false)));
  const int64_t ids = spec.tokenizer->id_count();
  if (const int64_t rows = model["vocab_size"].Int(ids); ids > rows) {
    return Invalid("the tokenizer has ", ids,
                   " ids, but the vocab_size in config.json is ", rows,
                   "; it may be another model's");
  }
  RETURN_IF_ERROR(ReadLength(files, stated, spec));
  if (spec.head != TextHead::kTokenClasses)
    RETURN_IF_ERROR(ReadPrompts(sentences, spec));
  // Without it, sentence-transformers does not read that file.
  if (!folder.Has("modules.json")) spec.default_prompt.clear();
  if (spec.head == TextHead::kEmbedding)
    return ReadEmbedding(files, stated, spec);
  if (stated.has_pooling() || stated.has_normalize())
    return Invalid(
        "text.pooling and text.normalize have no effect, because the model is "
        "a classifier");
  return ReadActivations(files, spec);
}

}  // namespace

bool HasTextFiles(const std::filesystem::path& folder) {
  const HubFolder files(folder);
  return files.Has("config.json") &&
         (files.Has("tokenizer.json") || files.Has("vocab.txt"));
}

std::vector<std::string> TextSettingsFiles() {
  std::vector<std::string> names = {"tokenizer_config.json",
                                    "special_tokens_map.json",
                                    "added_tokens.json",
                                    "modules.json",
                                    "config_sentence_transformers.json",
                                    "adapter_config.json"};
  names.insert(names.end(), std::begin(kEncoderModuleFiles),
               std::end(kEncoderModuleFiles));
  return names;
}

absl::StatusOr<TextSpec> ReadTextSettings(const std::filesystem::path& folder,
                                          const config::Text& stated) {
  HubFolder files(folder);
  TextSpec spec = {.folder = folder};
  const absl::Status status = Read(files, stated, spec);
  // A value of the wrong type is the cause of whatever followed it.
  RETURN_IF_ERROR(files.status());
  RETURN_IF_ERROR(status);
  spec.files = files.files_read();
  return spec;
}

}  // namespace inferry
