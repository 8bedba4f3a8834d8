// Arithmetic on double, int64_t and uint64_t with no undefined cases: integers
// wrap, and NaN spreads through Smaller and Larger. Thread-safe.

#ifndef ENGINE_BACKENDS_REFERENCE_ARITHMETIC_H_
#define ENGINE_BACKENDS_REFERENCE_ARITHMETIC_H_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "engine/graph/op.h"

namespace inferry::reference {

template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <typename T>
T Plus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) +
                        static_cast<Wrapping<T>>(b));
}

template <typename T>
T Minus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) -
                        static_cast<Wrapping<T>>(b));
}

template <typename T>
T Times(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) *
                        static_cast<Wrapping<T>>(b));
}

template <typename T>
T Smaller(T a, T b) {
  return a < b || std::isnan(a) ? a : b;
}

template <typename T>
T Larger(T a, T b) {
  return a > b || std::isnan(a) ? a : b;
}

template <typename T>
T Combine(ReduceKind kind, T total, T value) {
  switch (kind) {
    case ReduceKind::kProduct:
      return Times(total, value);
    case ReduceKind::kMin:
      return Smaller(total, value);
    case ReduceKind::kMax:
      return Larger(total, value);
    default:
      return Plus(total, value);
  }
}

// Ascending order, with NaN above every number.
template <typename T>
bool SortsBefore(T a, T b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

}  // namespace inferry::reference

#endif  // ENGINE_BACKENDS_REFERENCE_ARITHMETIC_H_
