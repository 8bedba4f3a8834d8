#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "engine/passes/match.h"
#include "engine/passes/rewriter.h"

namespace inferry {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Each of these returns an invalid value unless `value` has its form.

// x, from x * scalar.
Value Unscaled(const Builder& b, Value value, double scalar) {
  const WithScalar scaled = AsScaled(b, value);
  return IsAbout(scaled.scalar, scalar) ? scaled.operand : Value{};
}

// x, from x + scalar.
Value Unshifted(const Builder& b, Value value, double scalar) {
  const WithScalar shifted = AsShifted(b, value);
  return shifted.scalar == scalar ? shifted.operand : Value{};
}

// x, from clamp(x + 3, 0, 6).
Value UnderRelu6Gate(const Builder& b, Value value) {
  const auto clamp = MadeBy<op::Unary>(b, value);
  if (!clamp || clamp->op != op::Unary{UnaryKind::kClamp, 0, 6}) return {};
  return Unshifted(b, clamp->inputs[0], 3);
}

// The coefficients of a polynomial, from its constant on.
using Cubic = std::optional<std::array<double, 4>>;

Cubic ProductOf(const Cubic& a, const Cubic& b) {
  if (!a || !b) return std::nullopt;
  std::array<double, 4> product = {};
  for (size_t i = 0; i < a->size(); ++i) {
    for (size_t j = 0; j < b->size(); ++j) {
      const double term = (*a)[i] * (*b)[j];
      if (term == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += term;
    }
  }
  return product;
}

// `value` in powers of `x`. Every exporter groups the factors in its own way.
Cubic AsCubic(const Builder& b, Value value, Value x, int depth_left = 6) {
  if (value == x) return std::array<double, 4>{0, 1};
  // Terms that cancel here would not in f32.
  if (const std::optional<double> scalar = ScalarOf(b, value); scalar > 0)
    return std::array<double, 4>{*scalar};
  const auto made = MadeBy<op::Binary>(b, value);
  if (!made || depth_left == 0) return std::nullopt;
  Cubic left = AsCubic(b, made->inputs[0], x, depth_left - 1);
  if (!left) return std::nullopt;
  if (made->op.kind == BinaryKind::kPow && ScalarOf(b, made->inputs[1]) == 3)
    return ProductOf(left, ProductOf(left, left));
  const Cubic right = AsCubic(b, made->inputs[1], x, depth_left - 1);
  if (made->op.kind == BinaryKind::kMul) return ProductOf(left, right);
  if (made->op.kind != BinaryKind::kAdd || !right) return std::nullopt;
  for (size_t i = 0; i < left->size(); ++i) (*left)[i] += (*right)[i];
  return left;
}

// Whether `value` is tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)).
bool IsGeluTanhOf(const Builder& b, Value value, Value x) {
  const double scale = std::sqrt(2 / std::numbers::pi);
  const Cubic terms = AsCubic(b, OperandOf(b, value, UnaryKind::kTanh), x);
  return terms && (*terms)[0] == 0 && IsAbout((*terms)[1], scale) &&
         (*terms)[2] == 0 && IsAbout((*terms)[3], 0.044715 * scale);
}

// The activation that is factor * x * gate.
std::optional<op::Unary> GatedActivation(const Builder& b, double factor,
                                         Value x, Value gate) {
  if (const auto made = MadeBy<op::Unary>(b, gate);
      made && made->inputs[0] == x && factor == 1) {
    if (made->op.kind == UnaryKind::kSigmoid)
      return op::Unary{UnaryKind::kSilu};
    if (made->op.kind == UnaryKind::kHardSigmoid) {
      return op::Unary{UnaryKind::kHardSwish, made->op.alpha, made->op.beta};
    }
  }
  if (IsAbout(factor, 1.0 / 6) && UnderRelu6Gate(b, gate) == x) {
    return op::Unary{UnaryKind::kHardSwish, 1.0 / 6, 0.5};
  }
  if (factor != 0.5) return std::nullopt;
  const Value curve = Unshifted(b, gate, 1);
  if (Unscaled(b, OperandOf(b, curve, UnaryKind::kErf),
               1 / std::numbers::sqrt2) == x) {
    return op::Unary{UnaryKind::kGelu};
  }
  if (IsGeluTanhOf(b, curve, x)) return op::Unary{UnaryKind::kGeluTanh};
  return std::nullopt;
}

// Exporters put the constant factor on x, on the gate or on their product.
Value RecognizeGated(Builder& b, Value value) {
  WithScalar product = AsScaled(b, value);
  if (!product.operand.valid()) product = {value, 1};
  const auto [left, right] = OperandsOf(b, product.operand, BinaryKind::kMul);
  for (const WithScalar& one : {WithScalar{left, 1}, AsScaled(b, left)}) {
    for (const WithScalar& two : {WithScalar{right, 1}, AsScaled(b, right)}) {
      if (!one.operand.valid() || !two.operand.valid()) continue;
      const double factor = product.scalar * one.scalar * two.scalar;
      for (const auto& [x, gate] : {std::pair(one.operand, two.operand),
                                    std::pair(two.operand, one.operand)}) {
        if (const auto activation = GatedActivation(b, factor, x, gate)) {
          return b.Emit(*activation, {x});
        }
      }
    }
  }
  return {};
}

// An operation with a scalar that has a simpler form.
Value SimplifyWithScalar(Builder& b, BinaryKind kind, Value x, double scalar) {
  if (std::isnan(scalar)) return {};
  if (kind == BinaryKind::kMax) {
    return b.Apply(UnaryKind::kClamp, x, scalar, kInfinity);
  }
  if (kind == BinaryKind::kMin) {
    const auto floor = MadeBy<op::Unary>(b, x);
    if (floor && floor->op.kind == UnaryKind::kClamp &&
        floor->op.beta == kInfinity) {
      return b.Apply(UnaryKind::kClamp, floor->inputs[0], floor->op.alpha,
                     scalar);
    }
    return b.Apply(UnaryKind::kClamp, x, -kInfinity, scalar);
  }
  if (kind == BinaryKind::kPow && scalar == 2) return b.Mul(x, x);
  const bool scales = kind == BinaryKind::kMul || kind == BinaryKind::kDiv;
  return scales && scalar == 1 ? x : Value{};
}

Value Recognize(Rewriter& r, const Node& /*node*/, Op& op, Values& inputs) {
  const auto* binary = std::get_if<op::Binary>(&op);
  if (binary == nullptr || !IsFloat(r.dtype(inputs[0]))) return {};
  if (const std::optional<double> scalar = ScalarOf(r, inputs[1])) {
    const Value simpler =
        SimplifyWithScalar(r, binary->kind, inputs[0], *scalar);
    if (simpler.valid()) return simpler;
  }
  const Value value = r.Emit(op, inputs);
  if (const Value x = UnderRelu6Gate(r, Unscaled(r, value, 1.0 / 6));
      x.valid()) {
    return r.Apply(UnaryKind::kHardSigmoid, x, 1.0 / 6, 0.5);
  }
  return RecognizeGated(r, value);
}

}  // namespace

Rewritten RecognizeActivations(const Graph& graph) {
  return Rewrite(graph, Recognize);
}

}  // namespace inferry
