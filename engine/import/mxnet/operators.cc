#include "engine/import/mxnet/operators.h"

#include <unordered_map>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "engine/base/status.h"

namespace inferry::mxnet_import {
namespace {

using OperatorsByName = std::unordered_map<std::string, const Operator*>;

OperatorsByName IndexOperators() {
  OperatorsByName index;
  for (const OperatorFamily& family : OperatorFamilies()) {
    for (const Operator& entry : family.operators) {
      for (const absl::string_view name : absl::StrSplit(entry.names, ' '))
        index.emplace(name, &entry);
    }
  }
  return index;
}

// Such as sgd_mom_update, lamb_update_phase1 and _backward_Convolution.
bool IsTrainingOnly(const std::string& op) {
  return absl::EndsWith(op, "_update") ||
         absl::StrContains(op, "_update_phase") ||
         absl::StartsWith(op, "_backward_") || op == "multi_lars";
}

}  // namespace

std::vector<OperatorFamily> OperatorFamilies() {
  return {{"Activations", ActivationOperators()},
          {"Arithmetic", ArithmeticOperators()},
          {"Convolutions", ConvolutionOperators()},
          {"Detection", DetectionOperators()},
          {"Generators", GeneratorOperators()},
          {"Indexing", IndexingOperators()},
          {"Losses", LossOperators()},
          {"Matrices", MatrixOperators()},
          {"Movement", MovementOperators()},
          {"Normalisation", NormalizationOperators()},
          {"Ordering", OrderingOperators()},
          {"Pooling", PoolingOperators()},
          {"Random", RandomOperators()},
          {"Reductions", ReductionOperators()},
          {"Reshaping", ReshapingOperators()},
          {"Sampling", SamplingOperators()},
          {"Sequences", SequenceOperators()}};
}

absl::StatusOr<const Operator*> FindOperator(const std::string& op) {
  static const auto* const kIndex = new OperatorsByName(IndexOperators());
  if (const auto found = kIndex->find(op); found != kIndex->end())
    return found->second;
  return Unsupported("operator \"", op, "\" is ",
                     IsTrainingOnly(op) ? "training-only" : "not supported");
}

absl::StatusOr<Values> LowerNode(Builder& b, const std::string& name,
                                 const std::string& op, Attributes attributes,
                                 Values inputs, std::optional<uint64_t> seed,
                                 bool follows_inferred_size) {
  const absl::StatusOr<const Operator*> entry = FindOperator(op);
  b.Fail(entry.status());
  RETURN_IF_ERROR(b.status());
  b.SetName(name);
  NodeView node(b, name, op, std::move(attributes), std::move(inputs), seed,
                follows_inferred_size);
  Values outputs = node.Finish((*entry)->lower(b, node));
  RETURN_IF_ERROR(b.status());
  return outputs;
}

}  // namespace inferry::mxnet_import
