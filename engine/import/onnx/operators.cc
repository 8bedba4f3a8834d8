#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {

Lowering FindLowering(const std::string& type) {
  for (const Operators family :
       {ActivationOperators(), ArithmeticOperators(),    AttentionOperators(),
        CountingOperators(),   GeneratorOperators(),     IndexingOperators(),
        LossOperators(),       MatrixOperators(),        MicrosoftOperators(),
        MovementOperators(),   NormalizationOperators(), PackingOperators(),
        QuantizedOperators(),  RandomOperators(),        RecurrentOperators(),
        ReductionOperators(),  ReshapingOperators(),     SamplingOperators(),
        SignalOperators(),     WindowOperators()}) {
    for (const Operator& entry : family) {
      if (type == entry.type) return entry.lower;
    }
  }
  return nullptr;
}

}  // namespace inferry::onnx_import
