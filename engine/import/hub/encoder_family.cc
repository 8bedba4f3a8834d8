#include "engine/import/hub/encoder_family.h"

#include <algorithm>
#include <array>
#include <string>

namespace inferry {
namespace {

using enum EncoderFamily::Positions;

constexpr EncoderLayerNames kBertLayer = {
    "encoder.layer.",         "attention.self.query",
    "attention.self.key",     "attention.self.value",
    "attention.output.dense", "attention.output.LayerNorm",
    "intermediate.dense",     "output.dense",
    "output.LayerNorm"};
constexpr EncoderLayerNames kMpnetLayer = {
    "encoder.layer.",     "attention.attn.q", "attention.attn.k",
    "attention.attn.v",   "attention.attn.o", "attention.LayerNorm",
    "intermediate.dense", "output.dense",     "output.LayerNorm"};
constexpr EncoderLayerNames kDistilbertLayer = {
    "transformer.layer.", "attention.q_lin",   "attention.k_lin",
    "attention.v_lin",    "attention.out_lin", "sa_layer_norm",
    "ffn.lin1",           "ffn.lin2",          "output_layer_norm"};
constexpr EncoderLayerNames kModernbertLayer = {
    "layers.",   "attn.Wqkv", "attn.Wqkv", "attn.Wqkv", "attn.Wo",
    "attn_norm", "mlp.Wi",    "mlp.Wo",    "mlp_norm"};

constexpr EncoderHeadNames kRobertaHead = {false, "classifier.dense", "tanh",
                                           "classifier.out_proj"};

constexpr EncoderFamily LikeBert(const char* model_type, const char* prefix,
                                 EncoderFamily::Positions positions,
                                 EncoderLayerNames layer,
                                 EncoderHeadNames head) {
  return {model_type,
          prefix,
          positions,
          "num_hidden_layers",
          "num_attention_heads",
          "hidden_act",
          "layer_norm_eps",
          1e-12,
          layer,
          head};
}

constexpr auto kFamilies = std::to_array<EncoderFamily>({
    LikeBert("bert", "bert.", kLearnt, kBertLayer,
             {true, "pooler.dense", "tanh", "classifier"}),
    LikeBert("roberta", "roberta.", kLearntAfterPadding, kBertLayer,
             kRobertaHead),
    LikeBert("xlm-roberta", "roberta.", kLearntAfterPadding, kBertLayer,
             kRobertaHead),
    LikeBert("camembert", "roberta.", kLearntAfterPadding, kBertLayer,
             kRobertaHead),
    LikeBert("mpnet", "mpnet.", kLearntAndRelative, kMpnetLayer, kRobertaHead),
    // Its epsilon is fixed.
    {"distilbert",
     "distilbert.",
     kLearnt,
     "n_layers",
     "n_heads",
     "activation",
     "",
     1e-12,
     kDistilbertLayer,
     {false, "pre_classifier", "relu", "classifier"}},
    {"modernbert",
     "model.",
     kRotary,
     "num_hidden_layers",
     "num_attention_heads",
     "hidden_activation",
     "norm_eps",
     1e-5,
     kModernbertLayer,
     {false, "head.dense", nullptr, "classifier"}},
});

}  // namespace

const EncoderFamily* EncoderFamilyOf(const Json& config) {
  const auto* const found = std::ranges::find(
      kFamilies, config["model_type"].String(), &EncoderFamily::model_type);
  return found == kFamilies.end() ? nullptr : found;
}

std::optional<int32_t> PositionPaddingOf(const Json& config) {
  const EncoderFamily* const family = EncoderFamilyOf(config);
  if (family == nullptr || family->positions == kLearnt ||
      family->positions == kRotary)
    return std::nullopt;
  // MPNet's code does not read its config's.
  const int64_t id = family->positions == kLearntAndRelative
                         ? 1
                         : config["pad_token_id"].Int(1);
  return static_cast<int32_t>(std::clamp<int64_t>(id, 0, 1 << 24));
}

}  // namespace inferry
