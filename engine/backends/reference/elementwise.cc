#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "engine/backends/reference/arithmetic.h"
#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/values.h"
#include "engine/backends/reference/walk.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::reference {
namespace {

double Clamp(double x, double low, double high) {
  return Smaller(Larger(x, low), high);
}
double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double Apply(const op::Unary& op, double x) {
  switch (op.kind) {
    case UnaryKind::kAbs:
      return std::abs(x);
    case UnaryKind::kNeg:
      return -x;
    case UnaryKind::kSign:
      return x == 0 || std::isnan(x) ? x : std::copysign(1, x);
    case UnaryKind::kClamp:
      return Clamp(x, op.alpha, op.beta);
    case UnaryKind::kExp:
      return std::exp(x);
    case UnaryKind::kLog:
      return std::log(x);
    case UnaryKind::kSqrt:
      return std::sqrt(x);
    case UnaryKind::kFloor:
      return std::floor(x);
    case UnaryKind::kCeil:
      return std::ceil(x);
    case UnaryKind::kRound:
      return std::nearbyint(x);
    case UnaryKind::kSin:
      return std::sin(x);
    case UnaryKind::kCos:
      return std::cos(x);
    case UnaryKind::kTan:
      return std::tan(x);
    case UnaryKind::kAsin:
      return std::asin(x);
    case UnaryKind::kAcos:
      return std::acos(x);
    case UnaryKind::kAtan:
      return std::atan(x);
    case UnaryKind::kErf:
      return std::erf(x);
    case UnaryKind::kTanh:
      return std::tanh(x);
    case UnaryKind::kSigmoid:
      return Sigmoid(x);
    case UnaryKind::kSoftplus:
      return Larger(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case UnaryKind::kLeakyRelu:
      return x < 0 ? op.alpha * x : x;
    case UnaryKind::kElu:
      return x < 0 ? op.alpha * std::expm1(x) : x;
    case UnaryKind::kHardSigmoid:
      return Clamp(op.alpha * x + op.beta, 0, 1);
    case UnaryKind::kHardSwish:
      return x * Clamp(op.alpha * x + op.beta, 0, 1);
    case UnaryKind::kSilu:
      return x * Sigmoid(x);
    case UnaryKind::kGelu:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case UnaryKind::kGeluTanh:
      return x / 2 *
             (1 + std::tanh(std::sqrt(2 / std::numbers::pi) *
                            (x + 0.044715 * x * x * x)));
  }
  return x;
}

template <typename T>
T Saturate(double bound) {
  using Limits = std::numeric_limits<T>;
  if (!(bound > static_cast<double>(Limits::min()))) return Limits::min();
  return bound >= static_cast<double>(Limits::max()) ? Limits::max()
                                                     : static_cast<T>(bound);
}

template <std::integral T>
T Apply(const op::Unary& op, T x) {
  const bool negative = std::cmp_less(x, 0);
  switch (op.kind) {
    case UnaryKind::kAbs:
      return negative ? Minus<T>(0, x) : x;
    case UnaryKind::kNeg:
      return Minus<T>(0, x);
    case UnaryKind::kSign:
      return negative ? -1 : std::min<T>(x, 1);
    default:
      return std::min(std::max(x, Saturate<T>(op.alpha)), Saturate<T>(op.beta));
  }
}

double Quotient(double a, double b) { return a / b; }
double Remainder(double a, double b) { return std::fmod(a, b); }
double Power(double a, double b) { return std::pow(a, b); }

// The lowest integer divided by -1 would trap.
template <std::integral T>
T Quotient(T a, T b) {
  return std::cmp_equal(b, -1) ? Minus<T>(0, a) : a / b;
}

template <std::integral T>
T Remainder(T a, T b) {
  return std::cmp_equal(b, -1) ? 0 : a % b;
}

template <std::integral T>
T Power(T base, T exponent) {
  if (std::cmp_less(exponent, 0)) {
    if (base != 1 && !std::cmp_equal(base, -1)) return 0;
    return exponent % 2 == 0 ? 1 : base;
  }
  T result = 1;
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) result = Times(result, base);
    base = Times(base, base);
  }
  return result;
}

template <typename T>
T Apply(BinaryKind kind, T a, T b) {
  switch (kind) {
    case BinaryKind::kAdd:
      return Plus(a, b);
    case BinaryKind::kSub:
      return Minus(a, b);
    case BinaryKind::kMul:
      return Times(a, b);
    case BinaryKind::kDiv:
      return Quotient(a, b);
    case BinaryKind::kPow:
      return Power(a, b);
    case BinaryKind::kMod: {
      const T rest = Remainder(a, b);
      if (rest == 0) return static_cast<T>(std::copysign(0.0, b));
      return std::signbit(rest) != std::signbit(b) ? rest + b : rest;
    }
    case BinaryKind::kRemainder:
      return Remainder(a, b);
    case BinaryKind::kMin:
      return Smaller(a, b);
    case BinaryKind::kMax:
      return Larger(a, b);
    case BinaryKind::kBitAnd:
      if constexpr (std::is_integral_v<T>) return a & b;
      break;
    case BinaryKind::kEqual:
      return a == b;
    case BinaryKind::kLess:
      return a < b;
    case BinaryKind::kLessOrEqual:
      return a <= b;
  }
  return a;
}

}  // namespace

absl::Status Run(const op::Unary& op, In in, Out out) {
  return WithWideType(in[0].dtype(), [&]<typename T>(T) -> absl::Status {
    ASSIGN_OR_RETURN(std::vector<T> values, Load<T>(in[0]));
    RETURN_IF_ERROR(
        Pacer().ForEach(std::ssize(values), kElementWork,
                        [&](int64_t i) { values[i] = Apply(op, values[i]); }));
    return Save(values, out[0]);
  });
}

absl::Status Run(const op::Binary& op, In in, Out out) {
  return WithWideType(in[0].dtype(), [&]<typename T>(T) -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<T> a, Load<T>(in[0]));
    ASSIGN_OR_RETURN(const std::vector<T> b, Load<T>(in[1]));
    const bool divides = op.kind == BinaryKind::kDiv ||
                         op.kind == BinaryKind::kMod ||
                         op.kind == BinaryKind::kRemainder;
    if (std::is_integral_v<T> && divides) {
      RETURN_IF_ERROR(Pacer().ForEach(std::ssize(b), 1, [&](int64_t i) {
        return b[i] == 0 ? Invalid("an integer is divided by zero")
                         : absl::OkStatus();
      }));
    }
    Walk left = Walk::Broadcasting(in[0].shape(), out[0].shape());
    Walk right = Walk::Broadcasting(in[1].shape(), out[0].shape());
    ASSIGN_OR_RETURN(std::vector<T> results, Filled<T>(out[0].size()));
    RETURN_IF_ERROR(
        Pacer().ForEach(std::ssize(results), kElementWork, [&](int64_t i) {
          results[i] = Apply(op.kind, a[left.Next()], b[right.Next()]);
        }));
    return Save(results, out[0]);
  });
}

absl::Status Run(const op::Select& /*op*/, In in, Out out) {
  const std::span<const uint8_t> conditions = in[0].values<uint8_t>();
  Walk condition = Walk::Broadcasting(in[0].shape(), out[0].shape());
  Walk then = Walk::Broadcasting(in[1].shape(), out[0].shape());
  Walk otherwise = Walk::Broadcasting(in[2].shape(), out[0].shape());
  const Copier copy_then(in[1], out[0]);
  const Copier copy_otherwise(in[2], out[0]);
  return Pacer().ForEach(out[0].size(), kElementWork, [&](int64_t i) {
    const int64_t if_true = then.Next();
    const int64_t if_false = otherwise.Next();
    if (conditions[condition.Next()] != 0) {
      copy_then(if_true, i);
    } else {
      copy_otherwise(if_false, i);
    }
  });
}

absl::Status Run(const op::Cast& /*op*/, In in, Out out) {
  return WithWideType(in[0].dtype(), [&]<typename T>(T) -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<T> values, Load<T>(in[0]));
    return Save(values, out[0]);
  });
}

absl::Status Run(const op::Reinterpret& /*op*/, In in, Out out) {
  return CopyAll(in[0], out[0]);
}

absl::Status Run(const op::Check& op, In in, Out out) {
  if (std::ranges::count(in[1].values<uint8_t>(), 0) > 0)
    return Invalid(op.message);
  return CopyAll(in[0], out[0]);
}

}  // namespace inferry::reference
