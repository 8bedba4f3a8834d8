// The steps on either side of a text network: from texts to its inputs, and
// from its outputs to embeddings, classes, entities and scores.

#ifndef ENGINE_TEXT_TEXT_MODEL_H_
#define ENGINE_TEXT_TEXT_MODEL_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"
#include "engine/text/texts.h"

namespace inferry {

// It keeps what it needs of the model. No error quotes a text. Thread-safe.
class TextModel {
 public:
  explicit TextModel(const Model& model);

  // FailedPrecondition, saying why, unless it can. Each of the others fails
  // likewise where it must.
  absl::Status CanTakeTexts() const;
  absl::Status CanEmbed() const;
  absl::Status CanClassify() const;
  absl::Status CanRerank() const;

  // Null unless it takes texts.
  const TextSpec* spec() const { return spec_ ? &*spec_ : nullptr; }
  const std::vector<std::string>& labels() const { return labels_; }
  // An embedding's, where a request does not say.
  int64_t dimensions() const;

  // One for each item. A text past the model's length is cut as its own library
  // cuts it. Errors name the item.
  absl::StatusOr<std::vector<PreparedText>> Prepare(
      const TextBatch& batch) const;
  // The inputs for one made-up text of up to so many tokens, or none.
  std::vector<Tensor> ExampleInputs(int64_t tokens) const;

  // InvalidArgument for options that the model cannot meet.
  absl::Status Check(const EmbedOptions& options) const;

  // A text's place in the outputs of a run.
  struct Row {
    std::span<const Tensor> outputs;
    int64_t index = 0;  // Among the run's texts.
    const PreparedText& text;
  };

  absl::StatusOr<Embedding> Embed(const Row& row,
                                  const EmbedOptions& options = {}) const;
  // A `top_k` of 0 gives every class. `original` is the text that was prepared.
  absl::StatusOr<TextClasses> Classify(
      const Row& row, absl::string_view original, int top_k = 0,
      Scoring scoring = Scoring::kModelsOwn) const;
  absl::StatusOr<TextScore> Score(const Row& row,
                                  Scoring scoring = Scoring::kModelsOwn) const;
  // By class; for a token classifier, by token and then by class.
  absl::StatusOr<std::vector<float>> Probabilities(
      const Row& row, Scoring scoring = Scoring::kModelsOwn) const;

 private:
  absl::Status Needs(bool is_met, const char* task) const;
  // The text's part of the output, in f32. It is finite.
  absl::StatusOr<Tensor> OutputOf(const Row& row) const;

  std::optional<TextSpec> spec_;
  std::string refusal_;
  std::vector<DType> input_types_;
  std::vector<std::string> labels_;
};

}  // namespace inferry

#endif  // ENGINE_TEXT_TEXT_MODEL_H_
