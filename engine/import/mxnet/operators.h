// The MXNet operators, in families of one source file each. To add one, write
// its lowering and list it in its family's table. Thread-safe.

#ifndef ENGINE_IMPORT_MXNET_OPERATORS_H_
#define ENGINE_IMPORT_MXNET_OPERATORS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/builder.h"
#include "engine/import/mxnet/node_view.h"

namespace inferry::mxnet_import {

// Writes a node as core operations and returns its first output.
using Lowering = Value (*)(Builder& b, NodeView& node);

struct Operator {
  // Its name and then its aliases, with spaces between.
  const char* names;
  Lowering lower;
  // The input that only training reads, or -1. It needs no value, so neither do
  // the nodes and variables that lead to it.
  int label_input = -1;
};

using Operators = std::span<const Operator>;

Operators ActivationOperators();
Operators ArithmeticOperators();
Operators ConvolutionOperators();
Operators DetectionOperators();
Operators GeneratorOperators();
Operators IndexingOperators();
Operators LossOperators();
Operators MatrixOperators();
Operators MovementOperators();
Operators NormalizationOperators();
Operators OrderingOperators();
Operators PoolingOperators();
Operators RandomOperators();
Operators ReductionOperators();
Operators ReshapingOperators();
Operators SamplingOperators();
Operators SequenceOperators();

struct OperatorFamily {
  const char* title;
  Operators operators;
};
std::vector<OperatorFamily> OperatorFamilies();

// By name or alias. The error names the operator, and says so if it is only for
// training.
absl::StatusOr<const Operator*> FindOperator(const std::string& op);

// Adds a node to `b` and returns its outputs. An error also sticks to `b`. It
// names neither the node nor its operator, which is left to the caller. Each
// node needs a `seed` of its own for its random numbers to be repeatable.
absl::StatusOr<Values> LowerNode(Builder& b, const std::string& name,
                                 const std::string& op, Attributes attributes,
                                 Values inputs, std::optional<uint64_t> seed,
                                 bool follows_inferred_size);

}  // namespace inferry::mxnet_import

#endif  // ENGINE_IMPORT_MXNET_OPERATORS_H_
