#include "engine/import/hub/text_encoder.h"

#include <string>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/import/hub/relative_positions.h"

namespace inferry {
namespace {

absl::Status CheckOptions(const Json& config) {
  const auto refuse = [&](const char* key) {
    return Unsupported("config.json: ", key, " is ", config[key].Dump(),
                       ", which is not supported from safetensors; put an ONNX "
                       "export in the folder");
  };
  if (config["position_embedding_type"].String("absolute") != "absolute" &&
      config["model_type"].String() != "modernbert")
    return refuse("position_embedding_type");
  for (const char* key : {"is_decoder", "is_causal"}) {
    if (config[key].Bool(false)) return refuse(key);
  }
  for (const char* key : {"auto_map", "pruned_heads", "quantization_config"}) {
    if (!config[key].Keys().empty()) return refuse(key);
  }
  return absl::OkStatus();
}

class TextEncoder {
 public:
  TextEncoder(Layers& layers, const Json& config, const EncoderFamily& family)
      : layers_(layers),
        b_(layers.builder()),
        config_(config),
        family_(family),
        is_modern_(family.positions == EncoderFamily::kRotary),
        words_(is_modern_ ? "embeddings.tok_embeddings"
                          : "embeddings.word_embeddings"),
        prefix_(layers.Has(family.prefix + words_) ? family.prefix : ""),
        heads_(config[family.heads_key].Int(0)),
        epsilon_(config[family.epsilon_key].Number(family.usual_epsilon)) {}

  void Build(const TextSpec& spec) {
    const int64_t count = config_[family_.layers_key].Int(0);
    if (count < 1 || heads_ < 1) {
      b_.Fail(Invalid("config.json must state ", family_.layers_key, " and ",
                      family_.heads_key));
      return;
    }
    const bool classifies_texts = spec.head == TextHead::kTextClasses;
    const bool takes_mean =
        classifies_texts && is_modern_ &&
        config_["classifier_pooling"].String("cls") == "mean";
    const bool reads_first =
        spec.ReadsOnlyFirstToken() || (classifies_texts && !takes_mean);
    Value x = Embed();
    for (int64_t i = 0; i < count && layers_.ok(); ++i)
      x = Layer(x, i, reads_first && i + 1 == count);
    if (is_modern_) x = Norm(x, prefix_ + "final_norm");
    if (takes_mean) x = MeanOfEachText(x);
    if (spec.head == TextHead::kEmbedding) {
      b_.Output(reads_first ? "first_hidden_state" : "last_hidden_state", x);
    } else {
      b_.Output("logits", Classes(x, classifies_texts));
    }
    if (!reads_first && !takes_mean) b_.Output("offsets", offsets_);
  }

 private:
  Value Input(TokenFeature feature, const Dim& size) {
    return b_.Input(kTokenFeatureNames[static_cast<int>(feature)],
                    {DType::kI64, {size}});
  }

  Value Table(const std::string& name) {
    const Value table = layers_.Weight(prefix_ + name);
    return b_.rank(table) == 2
               ? table
               : b_.Fail(Invalid(prefix_, name, ".weight is no matrix"));
  }

  Value Norm(Value x, const std::string& name) {
    if (!is_modern_ || config_["norm_bias"].Bool(false))
      return layers_.LayerNorm(x, name, epsilon_);
    const Value scale = layers_.Weight(name);
    return LayerNorm(b_, x, scale,
                     Expand(b_, b_.ScalarLike(scale, 0), b_.dims(scale)),
                     epsilon_);
  }

  Value Embed() {
    const Dim tokens = Dim::Symbol("tokens");
    const std::string types = "embeddings.token_type_embeddings";
    const bool has_types = layers_.Has(prefix_ + types);
    const Value ids = Input(TokenFeature::kIds, tokens);
    // RoBERTa's tokenizer gives no types, so its model takes the first.
    const Value type_ids =
        has_types && family_.positions == EncoderFamily::kLearnt
            ? Input(TokenFeature::kTypes, tokens)
            : b_.Scalar(DType::kI64, 0);
    positions_ = Input(TokenFeature::kPositions, tokens);
    const Value lengths = Input(TokenFeature::kLengths, texts_);
    b_.SetName("offsets");
    offsets_ =
        PadWith(b_, b_.Emit(op::CumulativeSum{0}, {lengths}), {1}, {0}, 0);

    Value x = Gather(b_, Table(words_), ids, 0);
    if (is_modern_) return Norm(x, prefix_ + "embeddings.norm");
    if (has_types) x = b_.Add(x, Gather(b_, Table(types), type_ids, 0));
    x = b_.Add(
        x, Gather(b_, Table("embeddings.position_embeddings"), positions_, 0));
    if (family_.positions == EncoderFamily::kLearntAndRelative)
      bias_ = BiasByDistance(b_, Table("encoder.relative_attention_bias"));
    return Norm(x, prefix_ + "embeddings.LayerNorm");
  }

  Value FirstTokens(Value x) {
    return Gather(b_, x, SliceAxis(b_, offsets_, 0, 0, texts_), 0);
  }
  Value OneForEachText() { return b_.Emit(op::Iota{texts_ + 1}, {}); }

  // A query of zeros weighs all of a text's tokens alike.
  Value MeanOfEachText(Value x) {
    const Value zeros = Expand(b_, b_.ScalarLike(x, 0), {texts_, b_.dim(x, 1)});
    return b_.Emit(op::Attention{heads_},
                   {zeros, x, x, OneForEachText(), offsets_});
  }

  // With `only_first`, just each text's first token comes out.
  Value Attend(Value x, const std::string& name, int64_t index,
               bool only_first) {
    const EncoderLayerNames& names = family_.layer;
    const auto project = [&](Value from, const char* module, int part) {
      return is_modern_ ? layers_.PartOfLinear(from, name + module, part, 3)
                        : layers_.Linear(from, name + module);
    };
    Value queries = project(only_first ? FirstTokens(x) : x, names.queries, 0);
    Value keys = project(x, names.keys, 1);
    const Value values = project(x, names.values, 2);
    b_.SetName(name + "attention");
    op::Attention attention = {heads_};
    if (is_modern_) {
      const absl::StatusOr<RotaryLayer> rotary =
          Annotate(RotaryLayerOf(config_, index), "config.json");
      if (!rotary.ok()) return b_.Fail(rotary.status());
      attention.reach = rotary->reach;
      // Position 0 turns by nothing.
      if (!only_first)
        queries = Rotate(b_, queries, positions_, heads_, rotary->base);
      keys = Rotate(b_, keys, positions_, heads_, rotary->base);
    }
    Values operands = {queries, keys, values,
                       only_first ? OneForEachText() : offsets_, offsets_};
    if (bias_.valid()) operands.push_back(bias_);
    return layers_.Linear(b_.Emit(attention, operands),
                          name + names.attention_output);
  }

  Value FeedForward(Value x, const std::string& name) {
    const std::string widening = name + family_.layer.widening;
    const std::string function = config_[family_.activation_key].String("gelu");
    Value wide = layers_.Activate(
        layers_.PartOfLinear(x, widening, 0, is_modern_ ? 2 : 1), function);
    if (is_modern_)
      wide = b_.Mul(wide, layers_.PartOfLinear(x, widening, 1, 2));
    return layers_.Linear(wide, name + family_.layer.narrowing);
  }

  Value Layer(Value x, int64_t index, bool only_first) {
    const std::string name =
        absl::StrCat(prefix_, family_.layer.prefix, index, ".");
    const std::string attention_norm = name + family_.layer.attention_norm;
    const std::string last_norm = name + family_.layer.last_norm;
    const Value mixed =
        Attend(is_modern_ && index > 0 ? Norm(x, attention_norm) : x, name,
               index, only_first);
    x = b_.Add(mixed, only_first ? FirstTokens(x) : x);
    if (is_modern_) return b_.Add(FeedForward(Norm(x, last_norm), name), x);
    x = Norm(x, attention_norm);
    return Norm(b_.Add(FeedForward(x, name), x), last_norm);
  }

  Value Classes(Value x, bool of_texts) {
    const EncoderHeadNames& head = family_.head;
    if (of_texts || is_modern_) {
      x = layers_.Activate(
          layers_.Linear(
              x, (head.dense_is_in_encoder ? prefix_ : "") + head.dense),
          head.activation != nullptr
              ? head.activation
              : config_["classifier_activation"].String("gelu"));
    }
    if (is_modern_) x = Norm(x, "head.norm");
    return layers_.Linear(x, of_texts ? head.classes : "classifier");
  }

  Layers& layers_;
  Builder& b_;
  const Json& config_;
  const EncoderFamily& family_;
  const bool is_modern_;
  const std::string words_;
  const std::string prefix_;
  const int64_t heads_;
  const double epsilon_;
  const Dim texts_ = Dim::Symbol("texts");
  Value positions_;
  Value offsets_;
  Value bias_;
};

}  // namespace

void BuildTextEncoder(Layers& layers, const Json& config,
                      const EncoderFamily& family, const TextSpec& spec) {
  if (const absl::Status status = CheckOptions(config); !status.ok()) {
    layers.builder().Fail(status);
    return;
  }
  TextEncoder(layers, config, family).Build(spec);
}

}  // namespace inferry
