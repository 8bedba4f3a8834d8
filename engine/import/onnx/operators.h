// The ONNX operators, in families of one source file each. To add one, write
// its lowering and list it in its family's table. Thread-safe.

#ifndef ENGINE_IMPORT_ONNX_OPERATORS_H_
#define ENGINE_IMPORT_ONNX_OPERATORS_H_

#include <span>
#include <string>

#include "engine/graph/builder.h"
#include "engine/import/onnx/node_view.h"

namespace inferry::onnx_import {

// Writes a node as core operations and returns its first output.
using Lowering = Value (*)(Builder& b, NodeView& node);

struct Operator {
  const char* type;
  Lowering lower;
};

using Operators = std::span<const Operator>;

Operators ActivationOperators();
Operators ArithmeticOperators();
Operators AttentionOperators();
Operators CountingOperators();
Operators FeatureOperators();
Operators FusedOperators();
Operators GeneratorOperators();
Operators IndexingOperators();
Operators LinearModelOperators();
Operators LossOperators();
Operators MatrixOperators();
Operators MicrosoftOperators();
Operators MovementOperators();
Operators NormalizationOperators();
Operators PackedWeightOperators();
Operators PackingOperators();
Operators QuantizedOperators();
Operators RandomOperators();
Operators RecurrentOperators();
Operators ReductionOperators();
Operators ReshapingOperators();
Operators SamplingOperators();
Operators SignalOperators();
Operators TreeEnsembleOperators();
Operators WindowOperators();

// A channels-first convolution by the attributes of `node`, which the quantized
// forms share. The bias may be invalid.
Value ConvolveAsStated(Builder& b, NodeView& node, Value x, Value filters,
                       Value bias);
// Its window and groups alone.
op::Conv ConvAsStated(Builder& b, NodeView& node, Value x, Value filters);
// Likewise an average pool.
Value AveragePoolAsStated(Builder& b, NodeView& node, Value x);

// Attention's scores times `scale`, or if that is 0, over the root of `size`.
Value ScaledScores(Builder& b, Value scores, double scale, const Dim& size);

// Null if no family has it.
Lowering FindLowering(const std::string& type);

// Writes a part of `whole` as a node of a `type` that some family has, and
// returns its first `output_count` outputs.
Values LowerAs(Builder& b, const NodeView& whole, const std::string& type,
               Values inputs, Attributes attributes = {}, int output_count = 1);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_OPERATORS_H_
