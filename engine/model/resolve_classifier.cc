// The heads that read one vector for each picture.

#include "absl/strings/numbers.h"
#include "engine/base/status.h"
#include "engine/model/head_shapes.h"
#include "engine/model/resolve.h"

namespace inferry {
namespace {

using config::Classifier;

static_assert(Classifier::SIGMOID == static_cast<int>(Activation::kSigmoid));

// A log-softmax counts as none: its softmax gives the same probabilities.
Classifier::Activation ActivationInGraph(FinalActivation activation) {
  if (activation == FinalActivation::kSoftmax) return Classifier::SOFTMAX;
  if (activation == FinalActivation::kSigmoid) return Classifier::SIGMOID;
  return Classifier::NONE;
}

absl::StatusOr<Activation> ResolveActivation(Classifier& classifier,
                                             Classifier::Activation in_graph,
                                             const DataDesc& output,
                                             bool is_quantized) {
  if (!classifier.has_activation()) {
    const bool is_one_score =
        output.shape.back() == 1 && output.shape.size() <= 2;
    if (in_graph == Classifier::NONE &&
        (is_one_score || (!IsFloat(output.dtype) && !is_quantized))) {
      return Invalid(
          "classifier.activation is needed, because a softmax does "
          "not suit ",
          ListOf({&output, 1}));
    }
    classifier.set_activation(in_graph == Classifier::NONE ? Classifier::SOFTMAX
                                                           : in_graph);
  }
  if (classifier.activation() == in_graph) return Activation::kNone;
  return static_cast<Activation>(classifier.activation());
}

absl::Status ResolveTurns(const Classifier& classifier, const Model& model,
                          ClassifierSpec& spec) {
  constexpr int kQuarter = 90;
  if (!classifier.has_turn_above()) return absl::OkStatus();
  if (classifier.turn_above() < 0 || classifier.turn_above() > 1) {
    return Invalid("classifier.turn_above is ", classifier.turn_above(),
                   "; expected 0 to 1");
  }
  spec.turn_above = static_cast<float>(classifier.turn_above());
  for (const std::string& label : model.labels) {
    int degrees = 0;
    if (!absl::SimpleAtoi(label, &degrees) || degrees % kQuarter != 0) break;
    spec.quarter_turns.push_back(degrees / kQuarter & 3);
  }
  if (!model.labels.empty() && spec.quarter_turns.size() == model.labels.size())
    return absl::OkStatus();
  return Invalid(
      "classifier.turn_above needs labels that are degrees: 0, 90, 180 or 270");
}

// The one that `section` names, or else the only one.
template <typename Section>
absl::StatusOr<int> ResolveOutput(Section& section, const char* key,
                                  const Model& model) {
  if (!section.has_output()) {
    if (model.outputs.size() != 1)
      return Invalid(key,
                     " must name one of the outputs: ", ListOf(model.outputs));
    section.set_output(model.outputs[0].name);
  }
  return FindTensor(model.outputs, section.output(), key);
}

}  // namespace

absl::StatusOr<EmbedderSpec> ResolveEmbedder(config::Embedder& embedder,
                                             const Model& model) {
  EmbedderSpec spec = {.takes_first_token = embedder.first_token(),
                       .normalizes = embedder.normalize()};
  embedder.set_normalize(spec.normalizes);
  ASSIGN_OR_RETURN(spec.output,
                   ResolveOutput(embedder, "embedder.output", model));
  RETURN_IF_ERROR(CheckEmbedderShape(model.outputs[spec.output].shape,
                                     spec.takes_first_token));
  return spec;
}

absl::StatusOr<ClassifierSpec> ResolveClassifier(
    Classifier& classifier, std::span<const FinalActivation> activations,
    const Model& model) {
  ClassifierSpec spec;
  ASSIGN_OR_RETURN(spec.output,
                   ResolveOutput(classifier, "classifier.output", model));
  RETURN_IF_ERROR(ResolveTurns(classifier, model, spec));
  const DataDesc& output = model.outputs[spec.output];
  RETURN_IF_ERROR(CheckClassifierShape(output.shape, std::ssize(model.labels)));
  ASSIGN_OR_RETURN(
      spec.activation,
      ResolveActivation(classifier, ActivationInGraph(activations[spec.output]),
                        output,
                        ScaleAt(model.output_scales, spec.output).has_value()));
  return spec;
}

}  // namespace inferry
