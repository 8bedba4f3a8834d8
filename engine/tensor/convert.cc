#include "engine/tensor/convert.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "engine/base/status.h"
#include "engine/tensor/element_types.h"

namespace inferry {
namespace {

// A 16-bit IEEE-style float with `kFractionBits` after the point.
template <int kFractionBits>
struct Float16 {
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr int kOne = 1 << kFractionBits;
  static constexpr int kInfinity = 0x8000 - kOne;

  static Float16 From(double value) {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (!std::isfinite(value)) {
      const int quiet = std::isnan(value) ? kOne / 2 : 0;
      return {static_cast<uint16_t>(sign | kInfinity | quiet)};
    }
    const int exponent = std::max(std::ilogb(value), 1 - kBias);
    // A fraction that rounds up to 2 carries into the exponent by itself.
    const auto fraction = static_cast<int>(
        std::nearbyint(std::ldexp(std::abs(value), kFractionBits - exponent)));
    const int magnitude = (exponent + kBias - 1) * kOne + fraction;
    return {static_cast<uint16_t>(sign | std::min(magnitude, kInfinity))};
  }

  float ToFloat() const {
    const uint32_t magnitude = bits & 0x7fffU;
    const uint32_t shifted = magnitude << (23 - kFractionBits);
    // Multiplying by a power of two moves the bias, subnormals included.
    constexpr auto kRebias = std::bit_cast<float>((254U - kBias) << 23);
    const float value = magnitude >= kInfinity
                            ? std::bit_cast<float>(shifted | 0x7f800000U)
                            : std::bit_cast<float>(shifted) * kRebias;
    return (bits & 0x8000U) != 0 ? -value : value;
  }

  uint16_t bits;
};

template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_class_v<From>) {
    return Convert<To>(value.ToFloat());
  } else if constexpr (std::is_class_v<To>) {
    return To::From(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> &&
                       std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): i8
  }
}

// Calls `visit` with a value of the C++ type that stores `dtype`.
template <typename Visit>
void WithStorageType(DType dtype, const Visit& visit) {
  if (dtype == DType::kF16) return visit(Float16<10>{});
  if (dtype == DType::kBF16) return visit(Float16<7>{});
  WithElementType(dtype, visit);
}

template <typename T>
absl::StatusOr<Tensor> ConvertThrough(DType dtype, const Tensor& tensor) {
  return MakeTensor(dtype, tensor.shape(), ToVector<T>(tensor));
}

}  // namespace

template <typename T>
std::vector<T> ToVector(const Tensor& tensor) {
  std::vector<T> result(tensor.size());
  WithStorageType(tensor.dtype(), [&]<typename Stored>(Stored) {
    const std::span<const Stored> stored = tensor.values<Stored>();
    for (size_t i = 0; i < stored.size(); ++i)
      result[i] = Convert<T>(stored[i]);
  });
  return result;
}

template <typename T>
void Store(std::span<const T> values, Tensor& tensor) {
  WithStorageType(tensor.dtype(), [&]<typename Stored>(Stored) {
    const std::span<Stored> stored = tensor.mutable_values<Stored>();
    for (size_t i = 0; i < stored.size(); ++i) {
      stored[i] = Convert<Stored>(values[i]);
    }
  });
}

template <typename T>
absl::StatusOr<Tensor> MakeTensor(DType dtype, Shape shape,
                                  const std::vector<T>& values) {
  ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
  if (count != std::ssize(values)) {
    return Invalid("shape ", ToString(shape), " takes ", count,
                   " values, but there are ", values.size());
  }
  ASSIGN_OR_RETURN(Tensor tensor,
                   Tensor::Uninitialized(dtype, std::move(shape)));
  Store<T>(values, tensor);
  return tensor;
}

absl::StatusOr<Tensor> ConvertTo(DType dtype, const Tensor& tensor) {
  const DType from = tensor.dtype();
  if (from == dtype) return tensor;
  if (from == DType::kF64) return ConvertThrough<double>(dtype, tensor);
  if (IsFloat(from)) return ConvertThrough<float>(dtype, tensor);
  if (from == DType::kU64) return ConvertThrough<uint64_t>(dtype, tensor);
  return ConvertThrough<int64_t>(dtype, tensor);
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define INFERRY_INSTANTIATE(T)                                \
  template std::vector<T> ToVector<T>(const Tensor&);         \
  template void Store<T>(std::span<const T>, Tensor&);        \
  template absl::StatusOr<Tensor> MakeTensor<T>(DType, Shape, \
                                                const std::vector<T>&);
// NOLINTEND(bugprone-macro-parentheses)
INFERRY_INSTANTIATE(float)
INFERRY_INSTANTIATE(double)
INFERRY_INSTANTIATE(int64_t)
INFERRY_INSTANTIATE(uint64_t)

}  // namespace inferry
