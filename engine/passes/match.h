// Questions that rules ask about a value in the graph being built. A value that
// is invalid matches nothing, so questions chain.

#ifndef ENGINE_PASSES_MATCH_H_
#define ENGINE_PASSES_MATCH_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/graph/builder.h"

namespace inferry {

// The operation that made `value`, if it is a T, and its operands.
template <typename T>
struct Made {
  T op;
  Values inputs;
  std::string name;
};

template <typename T>
std::optional<Made<T>> MadeBy(const Builder& b, Value value) {
  std::optional<Node> node = b.producer(value);
  if (!node || node->as<T>() == nullptr) return std::nullopt;
  return Made<T>{*node->as<T>(), node->inputs, node->name};
}

// The Conv that `op` is, on floats or on levels; null if it is none.
const op::Conv* ConvOf(const Op& op);

// The operands of the operation that made `value`. Invalid if it is another.
Value OperandOf(const Builder& b, Value value, UnaryKind kind);
std::pair<Value, Value> OperandsOf(const Builder& b, Value value,
                                   BinaryKind kind);

// The number in a float constant of one element.
std::optional<double> ScalarOf(const Builder& b, Value value);

struct WithScalar {
  Value operand;  // Invalid if there is no match.
  double scalar = 0;
};

// `value` as operand * scalar, or as operand + scalar.
WithScalar AsScaled(const Builder& b, Value value);
WithScalar AsShifted(const Builder& b, Value value);

// Whether `value` is `expected` as exporters write it in single precision.
bool IsAbout(double value, double expected);

// Element i is items[order[i]], as in a transposition.
template <typename T>
std::vector<T> Permuted(const std::vector<T>& items, const Axes& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int axis : order) result.push_back(items[axis]);
  return result;
}

// The order that undoes `order`.
Axes Inverse(const Axes& order);

}  // namespace inferry

#endif  // ENGINE_PASSES_MATCH_H_
