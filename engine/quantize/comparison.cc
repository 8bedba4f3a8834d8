#include "engine/quantize/comparison.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "engine/base/status.h"
#include "engine/graph/specialization.h"
#include "engine/quantize/difference.h"
#include "engine/quantize/equalize.h"
#include "engine/quantize/rewrite.h"
#include "engine/runtime/context.h"
#include "engine/runtime/observed_step.h"
#include "engine/tensor/convert.h"

namespace inferry::quantize {
namespace {

using Tensors = std::vector<Tensor>;

// The first output, with levels as the numbers that they stand for.
absl::StatusOr<Tensor> NumbersOf(const ObservedStep& observed) {
  const Tensor& tensor = observed.outputs[0];
  if (!observed.levels) return tensor;
  std::vector<float> numbers = ToVector<float>(tensor);
  for (float& number : numbers) {
    number = (number - static_cast<float>(observed.levels->zero)) *
             observed.levels->scale;
  }
  return MakeTensor(DType::kF32, tensor.shape(), numbers);
}

bool HoldsNumbers(const ObservedStep& observed) {
  return observed.levels || IsFloat(observed.outputs[0].dtype());
}

// For two steps of one name. The reference has a layer's tail as several steps,
// of which the last counts; but rounding to levels may do a clamp's work.
bool MayCorrespond(const ObservedStep& ours, const ObservedStep& theirs) {
  const std::string& operation = theirs.origin_operation;
  return ours.outputs[0].shape() == theirs.outputs[0].shape() &&
         HoldsNumbers(ours) == HoldsNumbers(theirs) && !operation.empty() &&
         (absl::EndsWith(ours.origin_operation, operation) ||
          (operation == "Add" &&
           (absl::EndsWith(ours.origin_operation, "+residual") ||
            absl::EndsWith(ours.origin_operation, "+PRelu"))) ||
          (ours.levels && (operation == "Relu" || operation == "Clamp")));
}

std::string SourceName(const ObservedStep& observed) {
  return std::string(absl::StripSuffix(observed.origin, kEqualizedSuffix));
}

class StepMatcher {
 public:
  explicit StepMatcher(Comparison& comparison) : comparison_(comparison) {}

  absl::Status AddOurs(const ObservedStep& observed) {
    if (observed.step.backend == "view") return absl::OkStatus();
    by_origin_.emplace(SourceName(observed), ours_.size());
    ours_.push_back(observed);
    comparison_.steps.push_back({observed.step});
    comparison_.has_integer_steps |=
        observed.levels || absl::StartsWith(observed.origin_operation, "Int8");
    return absl::OkStatus();
  }

  // One of a model's nodes may become several steps that look alike, and the
  // nearest is then the one.
  absl::Status AddTheirs(const ObservedStep& observed) {
    const auto [begin, end] = by_origin_.equal_range(SourceName(observed));
    for (auto entry = begin; entry != end; ++entry) {
      const ObservedStep& ours = ours_[entry->second];
      if (!MayCorrespond(ours, observed)) continue;
      ASSIGN_OR_RETURN(Tensor actual, NumbersOf(ours));
      ASSIGN_OR_RETURN(const Tensor expected, NumbersOf(observed));
      if (ours.origin != observed.origin) {
        ASSIGN_OR_RETURN(actual, UndoEqualizing(actual, expected));
      }
      const double error = Difference(actual, expected);
      std::optional<double>& least = comparison_.steps[entry->second].error;
      least = std::min(least.value_or(error), error);
    }
    return absl::OkStatus();
  }

 private:
  Comparison& comparison_;
  std::vector<ObservedStep> ours_;
  std::unordered_multimap<std::string, size_t> by_origin_;
};

// The passes decide the layouts and what is folded, so the steps' counterparts
// come from the optimised graph.
Rewritten WithCounterparts(std::shared_ptr<const Graph> graph,
                           const Context& context) {
  graph = OpenBatch(graph).value_or(graph);
  if (context.gpu() != nullptr) {
    ASSIGN_OR_RETURN(graph, SpellOutQuantization(*graph));
  }
  ASSIGN_OR_RETURN(graph, Optimize(std::move(graph)));
  return SplitTails(*graph);
}

}  // namespace

absl::StatusOr<Comparison> CompareSteps(
    const Network& network, const std::shared_ptr<const Graph>& reference,
    std::span<const Tensor> inputs,
    const std::function<void(size_t done, size_t total)>& progress) {
  ASSIGN_OR_RETURN(
      const auto context,
      Context::Create({.name = "reference", .beside = &network.context()}));
  ASSIGN_OR_RETURN(const auto imported,
                   Network::Create(reference, *context, {.warm_up = false}));
  RETURN_IF_ERROR(Annotate(imported->CheckInputs(inputs), "the reference"));
  if (imported->outputs().size() != network.outputs().size()) {
    return Invalid("the reference has ", imported->outputs().size(),
                   " outputs, and the model ", network.outputs().size());
  }
  std::shared_ptr<const Graph> graph = reference;
  if (!imported->IsCompiledFor(inputs)) {
    ASSIGN_OR_RETURN(graph, LowerFor(*reference->specialization(), inputs));
  }
  ASSIGN_OR_RETURN(graph,
                   WithCounterparts(std::move(graph), network.context()));
  ASSIGN_OR_RETURN(
      const auto optimized,
      Network::Create(std::move(graph), *context, {.warm_up = false}));

  Comparison comparison;
  StepMatcher matcher(comparison);
  ASSIGN_OR_RETURN(Tensors actual,
                   network.Observe(inputs, [&](const ObservedStep& step) {
                     return matcher.AddOurs(step);
                   }));
  if (absl::StatusOr<Tensors> ordinary = network.Run(inputs); ordinary.ok()) {
    actual = *std::move(ordinary);
  } else if (absl::IsDataLoss(ordinary.status())) {
    comparison.refusal = std::string(ordinary.status().message());
  } else {
    return ordinary.status();
  }

  const size_t total = optimized->steps().size() + imported->steps().size();
  size_t done = 0;
  const auto count = [&](const ObservedStep&) {
    progress(++done, total);
    return absl::OkStatus();
  };
  const auto match = [&](const ObservedStep& step) {
    RETURN_IF_ERROR(matcher.AddTheirs(step));
    return count(step);
  };
  RETURN_IF_ERROR(optimized->Observe(inputs, match).status());
  ASSIGN_OR_RETURN(const Tensors expected, imported->Observe(inputs, count));
  for (size_t i = 0; i < expected.size(); ++i)
    comparison.output_errors.push_back(Difference(actual[i], expected[i]));
  return comparison;
}

}  // namespace inferry::quantize
