#include "engine/text/text_model.h"

#include <algorithm>
#include <utility>

#include "engine/base/probabilities.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"
#include "engine/tensor/numeric_checks.h"
#include "engine/text/entities.h"
#include "engine/text/pooling.h"
#include "engine/text/text_preparer.h"

namespace inferry {
namespace {

absl::Status NotFinite() {
  return absl::DataLossError(
      "the network gave values that are not finite; its weights may be "
      "damaged");
}

}  // namespace

TextModel::TextModel(const Model& model)
    : spec_(model.text), refusal_(model.text_refusal) {
  if (!spec_) return;
  for (const DataDesc& input : model.inputs)
    input_types_.push_back(input.dtype);
  if (spec_->head == TextHead::kEmbedding) return;
  labels_ = model.labels;
  while (std::ssize(labels_) < spec_->result_size)
    labels_.push_back(absl::StrCat("LABEL_", labels_.size()));
}

absl::Status TextModel::CanTakeTexts() const {
  if (spec_) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "it takes no texts: ",
      refusal_.empty()
          ? "that needs an encoder with config.json and its tokenizer beside it"
          : refusal_));
}

absl::Status TextModel::Needs(bool is_met, const char* task) const {
  RETURN_IF_ERROR(CanTakeTexts());
  if (is_met) return absl::OkStatus();
  std::string kind = "an embedding model";
  if (spec()->head == TextHead::kTokenClasses) kind = "a token classifier";
  if (spec()->head == TextHead::kTextClasses)
    kind = spec()->result_size == 1
               ? "a cross-encoder"
               : absl::StrCat("a classifier with ", spec()->result_size,
                              " labels");
  return absl::FailedPreconditionError(
      absl::StrCat("it cannot ", task, ": it is ", kind));
}

absl::Status TextModel::CanEmbed() const {
  return Needs(spec_ && spec_->head == TextHead::kEmbedding, "embed");
}
absl::Status TextModel::CanClassify() const {
  return Needs(spec_ && spec_->head != TextHead::kEmbedding, "classify");
}
absl::Status TextModel::CanRerank() const {
  return Needs(
      spec_ && spec_->head == TextHead::kTextClasses && spec_->result_size == 1,
      "rerank, which needs a cross-encoder with one score");
}

int64_t TextModel::dimensions() const {
  if (!spec_) return 0;
  return spec_->kept_dimensions > 0
             ? std::min(spec_->kept_dimensions, spec_->result_size)
             : spec_->result_size;
}

absl::StatusOr<std::vector<PreparedText>> TextModel::Prepare(
    const TextBatch& batch) const {
  RETURN_IF_ERROR(CanTakeTexts());
  return PrepareTexts(*spec(), input_types_, batch);
}

std::vector<Tensor> TextModel::ExampleInputs(int64_t tokens) const {
  if (!spec_) return {};
  std::string words;
  for (int64_t i = 0; i < std::min(tokens, spec_->max_tokens); ++i)
    absl::StrAppend(&words, i % 10, " ");
  TextSpec shorter = *spec_;
  shorter.max_tokens = std::min(tokens, spec_->max_tokens);
  const auto prepared =
      PrepareTexts(shorter, input_types_, {.items = {{words}}});
  return prepared.ok() ? prepared->front().inputs : std::vector<Tensor>();
}

absl::Status TextModel::Check(const EmbedOptions& options) const {
  RETURN_IF_ERROR(CanEmbed());
  return options.Check(spec()->result_size);
}

absl::StatusOr<Tensor> TextModel::OutputOf(const Row& row) const {
  const TextSpec& text = *spec();
  const Tensor& all = row.outputs[text.output];
  int64_t first = row.index;
  int64_t count = 1;
  if (text.output_is_by_token && text.is_packed) {
    const Tensor& offsets = row.outputs[text.offsets_output];
    first = row.index < offsets.size()
                ? ToVector<int64_t>(offsets.Rows(row.index, 1)).front()
                : -1;
    count = row.text.extent().tokens;
  }
  const int64_t values =
      (text.output_is_by_token ? row.text.extent().tokens : 1) *
      all.shape().back();
  if (first < 0 || first > all.shape()[0] - count ||
      all.Rows(first, count).size() != values)
    return Invalid("the network's output is ", TypeString(all),
                   ", which does not fit the texts");
  ASSIGN_OR_RETURN(const Tensor own,
                   ConvertTo(DType::kF32, all.Rows(first, count)));
  if (!AllFinite(own.values<float>())) return NotFinite();
  return own.Reshaped({values / all.shape().back(), all.shape().back()});
}

absl::StatusOr<Embedding> TextModel::Embed(const Row& row,
                                           const EmbedOptions& options) const {
  RETURN_IF_ERROR(Check(options));
  ASSIGN_OR_RETURN(const Tensor states, OutputOf(row));
  Embedding embedding = {
      PoolTokens(*spec(), states, row.text.prompt_tokens, options),
      row.text.extent()};
  if (!AllFinite(embedding.values)) return NotFinite();
  return embedding;
}

absl::StatusOr<std::vector<float>> TextModel::Probabilities(
    const Row& row, Scoring scoring) const {
  RETURN_IF_ERROR(CanClassify());
  ASSIGN_OR_RETURN(const Tensor logits, OutputOf(row));
  const int64_t classes = spec()->result_size;
  Activation activation =
      classes == 1 ? Activation::kSigmoid : Activation::kSoftmax;
  if (scoring == Scoring::kModelsOwn && spec()->head == TextHead::kTextClasses)
    activation = spec()->class_activation;
  if (scoring == Scoring::kRaw) activation = Activation::kNone;
  std::vector<float> values = ToVector<float>(logits);
  if (activation == Activation::kSigmoid)
    std::ranges::transform(values, values.begin(), Sigmoid);
  for (size_t at = 0; activation == Activation::kSoftmax && at < values.size();
       at += classes)
    SoftmaxInPlace(std::span(values).subspan(at, classes));
  return values;
}

absl::StatusOr<TextClasses> TextModel::Classify(const Row& row,
                                                absl::string_view original,
                                                int top_k,
                                                Scoring scoring) const {
  ASSIGN_OR_RETURN(const std::vector<float> values,
                   Probabilities(row, scoring));
  TextClasses found = {.extent = row.text.extent()};
  if (spec()->head == TextHead::kTokenClasses) {
    found.entities =
        FindEntities(original, row.text.framed.tokens, values, labels_);
    return found;
  }
  for (const size_t id :
       RankBest(values.size(), top_k > 0 ? top_k : values.size(),
                [&](size_t i) { return values[i]; }))
    found.classes.push_back({static_cast<int>(id), labels_[id], values[id]});
  return found;
}

absl::StatusOr<TextScore> TextModel::Score(const Row& row,
                                           Scoring scoring) const {
  RETURN_IF_ERROR(CanRerank());
  if (scoring == Scoring::kModelsOwn)
    scoring = spec()->score_activation == Activation::kSigmoid
                  ? Scoring::kProbability
                  : Scoring::kRaw;
  ASSIGN_OR_RETURN(const std::vector<float> values,
                   Probabilities(row, scoring));
  return TextScore{values[0], row.text.extent()};
}

}  // namespace inferry
