#include "engine/model/resolve_text.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

std::optional<TokenFeature> FeatureOf(const DataDesc& input) {
  const auto* const found = std::ranges::find(kTokenFeatureNames, input.name);
  if (found == std::end(kTokenFeatureNames)) return std::nullopt;
  return static_cast<TokenFeature>(found - std::begin(kTokenFeatureNames));
}

int PlaceOf(std::span<const DataDesc> tensors,
            std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const auto found = std::ranges::find(tensors, name, &DataDesc::name);
    if (found != tensors.end())
      return static_cast<int>(found - tensors.begin());
  }
  return -1;
}

absl::Status ResolveInputs(const Model& model, TextSpec& spec) {
  spec.is_packed = PlaceOf(model.inputs, {"lengths"}) >= 0;
  for (const DataDesc& input : model.inputs) {
    const std::optional<TokenFeature> feature = FeatureOf(input);
    const Shape& shape = input.shape;
    if (!feature || shape.size() != (spec.is_packed ? 1 : 2) ||
        shape.back() != kOpenSize || shape.front() > 1) {
      return Unsupported(
          "a text cannot fill its input ", ListOf({&input, 1}),
          "; export it with dynamic dimensions, as [batch, length]");
    }
    spec.inputs.push_back(*feature);
  }
  return absl::OkStatus();
}

absl::Status ResolveOutput(const Model& model, TextSpec& spec) {
  const bool embeds = spec.head == TextHead::kEmbedding;
  spec.output =
      embeds ? PlaceOf(model.outputs, {"last_hidden_state", "token_embeddings",
                                       "first_hidden_state"})
             : PlaceOf(model.outputs, {"logits"});
  // An export's own pooling is better than our guess. It gives one row a text.
  if (const int pooled = PlaceOf(model.outputs, {"sentence_embedding"});
      spec.pooling_is_assumed && pooled >= 0) {
    spec.output = pooled;
    spec.pooling = {TokenPooling::kFirst};
    spec.pooling_is_assumed = false;
  }
  if (spec.output < 0) {
    return Unsupported("it has no output \"",
                       embeds ? "last_hidden_state" : "logits", "\", but ",
                       ListOf(model.outputs));
  }
  const DataDesc& output = model.outputs[spec.output];
  if (spec.is_packed) spec.offsets_output = PlaceOf(model.outputs, {"offsets"});
  spec.output_is_by_token =
      spec.is_packed ? spec.offsets_output >= 0 : output.shape.size() == 3;
  const bool suits_head =
      spec.output_is_by_token
          ? spec.head != TextHead::kTextClasses
          : spec.head == TextHead::kTextClasses || spec.ReadsOnlyFirstToken();
  if (!suits_head || !IsFloat(output.dtype) ||
      output.shape.size() !=
          (spec.output_is_by_token && !spec.is_packed ? 3 : 2) ||
      output.shape.back() < 1) {
    return Invalid(
        "its output ", ListOf({&output, 1}),
        " does not suit the architecture and pooling that its files state");
  }
  spec.result_size = output.shape.back();
  return absl::OkStatus();
}

absl::Status ResolveEmbedding(TextSpec& spec) {
  spec.result_size *= std::ssize(spec.pooling);
  for (const EmbeddingStage& stage : spec.stages) {
    if (!stage.weights) continue;
    if (stage.weights->shape()[1] != spec.result_size) {
      return Invalid("a Dense module takes ", stage.weights->shape()[1],
                     " values, but is given ", spec.result_size);
    }
    spec.result_size = stage.weights->shape()[0];
  }
  return absl::OkStatus();
}

void AddSettings(const TextSpec& spec, Model& model) {
  const auto add = [&](const char* key, std::string value) {
    model.settings.push_back({key, std::move(value), "the folder's files"});
  };
  add("longest text", absl::StrCat(spec.max_tokens, " tokens"));
  if (!spec.prompts.empty())
    add("prompts",
        absl::StrJoin(spec.prompts, ", ", absl::PairFormatter(" = ")));
  if (spec.head != TextHead::kEmbedding) return;
  std::vector<std::string> steps;
  steps.reserve(spec.pooling.size());
  for (const TokenPooling pooling : spec.pooling)
    steps.emplace_back(kTokenPoolingNames[static_cast<int>(pooling)]);
  for (const EmbeddingStage& stage : spec.stages)
    steps.emplace_back(stage.weights ? "dense" : "normalize");
  if (spec.normalizes) steps.emplace_back("normalize");
  add("embedding",
      absl::StrCat(spec.result_size, " values: ", absl::StrJoin(steps, ", ")));
}

}  // namespace

bool TakesOnlyTokens(const Model& model) {
  return PlaceOf(model.inputs, {"input_ids"}) >= 0 &&
         std::ranges::all_of(model.inputs, [](const DataDesc& input) {
           return FeatureOf(input).has_value();
         });
}

absl::Status ResolveText(TextSpec spec, Model& model) {
  RETURN_IF_ERROR(ResolveInputs(model, spec));
  RETURN_IF_ERROR(ResolveOutput(model, spec));
  if (spec.head == TextHead::kEmbedding) {
    RETURN_IF_ERROR(ResolveEmbedding(spec));
  } else if (!model.labels.empty() &&
             std::ssize(model.labels) != spec.result_size) {
    return Invalid("it has ", model.labels.size(), " labels for ",
                   spec.result_size, " classes");
  }
  // A softmax of one value would always be 1.
  if (spec.result_size == 1 && spec.class_activation == Activation::kSoftmax)
    spec.class_activation = Activation::kSigmoid;
  AddSettings(spec, model);
  model.text = std::move(spec);
  return absl::OkStatus();
}

}  // namespace inferry
