// The TFLite operators, in families of one source file each. To add one, write
// its lowering and list it in its family's table. Thread-safe.

#ifndef ENGINE_IMPORT_TFLITE_OPERATORS_H_
#define ENGINE_IMPORT_TFLITE_OPERATORS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/import/tflite/node_view.h"

namespace inferry::tflite_import {

struct Operator {
  const char* name;
  Lowering lower;
  Handling handling = Handling::kComputes;
};

using Operators = std::span<const Operator>;

Operators ArithmeticOperators();
Operators ControlOperators();
Operators DetectionOperators();
Operators IndexingOperators();
Operators LayerOperators();
Operators MovementOperators();
Operators RecurrentOperators();
Operators ReductionOperators();
Operators ShapeOperators();

// Null for one that is not supported.
const Operator* FindOperator(const std::string& name);

// The numbers of the subgraphs that an operator names, which may not exist.
std::vector<int64_t> SubgraphsCalledBy(const std::string& name,
                                       const schema::Operator& node);

using FusedActivation = schema::ActivationFunctionType;
Value Activate(Builder& b, Value x, FusedActivation activation);

// Rounded down, for integers too.
Value FloorQuotient(Builder& b, Value left, Value right);

// The bias in input `i`, or an invalid Value. The integers of a quantized one
// count products of the levels of inputs `data` and `weights`.
Value BiasOf(Builder& b, NodeView& n, int i, int data, int weights);

}  // namespace inferry::tflite_import

#endif  // ENGINE_IMPORT_TFLITE_OPERATORS_H_
