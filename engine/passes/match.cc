#include "engine/passes/match.h"

#include <cmath>

#include "engine/graph/idioms.h"

namespace inferry {
namespace {

WithScalar EitherScalar(const Builder& b, Value value, BinaryKind kind) {
  const auto [left, right] = OperandsOf(b, value, kind);
  if (const auto scalar = ScalarOf(b, right)) return {left, *scalar};
  if (const auto scalar = ScalarOf(b, left)) return {right, *scalar};
  return {};
}

}  // namespace

const op::Conv* ConvOf(const Op& op) {
  const auto* integer = std::get_if<op::IntegerConv>(&op);
  return integer != nullptr ? &integer->conv : std::get_if<op::Conv>(&op);
}

Value OperandOf(const Builder& b, Value value, UnaryKind kind) {
  const auto made = MadeBy<op::Unary>(b, value);
  return made && made->op.kind == kind ? made->inputs[0] : Value{};
}

std::pair<Value, Value> OperandsOf(const Builder& b, Value value,
                                   BinaryKind kind) {
  const auto made = MadeBy<op::Binary>(b, value);
  if (!made || made->op.kind != kind) return {};
  return {made->inputs[0], made->inputs[1]};
}

std::optional<double> ScalarOf(const Builder& b, Value value) {
  const std::optional<double> number = SingleConstant(b, value);
  return number && IsFloat(b.type(value).dtype) ? number : std::nullopt;
}

WithScalar AsScaled(const Builder& b, Value value) {
  const auto [dividend, divisor] = OperandsOf(b, value, BinaryKind::kDiv);
  if (const auto scalar = ScalarOf(b, divisor)) return {dividend, 1 / *scalar};
  return EitherScalar(b, value, BinaryKind::kMul);
}

WithScalar AsShifted(const Builder& b, Value value) {
  return EitherScalar(b, value, BinaryKind::kAdd);
}

bool IsAbout(double value, double expected) {
  return std::abs(value - expected) <= 1e-6 * std::abs(expected);
}

Axes Inverse(const Axes& order) {
  Axes inverse(order.size());
  for (int i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return inverse;
}

}  // namespace inferry
