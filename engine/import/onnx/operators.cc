#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {

Lowering FindLowering(const std::string& type) {
  for (const Operators family :
       {ActivationOperators(), ArithmeticOperators(), AttentionOperators(),
        GeneratorOperators(), IndexingOperators(), MatrixOperators(),
        MovementOperators(), NormalizationOperators(), ReductionOperators(),
        ReshapingOperators(), SamplingOperators(), WindowOperators()}) {
    for (const Operator& entry : family) {
      if (type == entry.type) return entry.lower;
    }
  }
  return nullptr;
}

}  // namespace inferry::onnx_import
