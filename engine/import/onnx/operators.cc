#include "engine/import/onnx/operators.h"

#include <utility>

namespace inferry::onnx_import {

Lowering FindLowering(const std::string& type) {
  for (const Operators family :
       {ActivationOperators(),   ArithmeticOperators(),
        AttentionOperators(),    CountingOperators(),
        FeatureOperators(),      FusedOperators(),
        GeneratorOperators(),    IndexingOperators(),
        LinearModelOperators(),  LossOperators(),
        MatrixOperators(),       MicrosoftOperators(),
        MovementOperators(),     NormalizationOperators(),
        PackedWeightOperators(), PackingOperators(),
        QuantizedOperators(),    RandomOperators(),
        RecurrentOperators(),    ReductionOperators(),
        ReshapingOperators(),    SamplingOperators(),
        SignalOperators(),       TreeEnsembleOperators(),
        WindowOperators()}) {
    for (const Operator& entry : family) {
      if (type == entry.type) return entry.lower;
    }
  }
  return nullptr;
}

Values LowerAs(Builder& b, const NodeView& whole, const std::string& type,
               Values inputs, Attributes attributes, int output_count) {
  NodeDef node = {.type = type};
  node.outputs.resize(output_count);
  NodeView part(b, node, std::move(attributes), std::move(inputs),
                whole.opset());
  part.SetOutput(0, FindLowering(type)(b, part));
  return part.Finish();
}

}  // namespace inferry::onnx_import
