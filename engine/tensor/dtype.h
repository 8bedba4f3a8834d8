// The element types of tensors. All functions are thread-safe.

#ifndef ENGINE_TENSOR_DTYPE_H_
#define ENGINE_TENSOR_DTYPE_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"

namespace inferry {

// kBool takes one byte, 0 or 1.
enum class DType : uint8_t {
  kF32,
  kF64,
  kF16,
  kBF16,
  kI8,
  kI16,
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  kBool,
};

size_t SizeOf(DType dtype);
constexpr bool IsFloat(DType dtype) { return dtype <= DType::kBF16; }
constexpr bool IsSignedInteger(DType dtype) {
  return dtype >= DType::kI8 && dtype <= DType::kI64;
}
constexpr bool IsInteger(DType dtype) {
  return dtype >= DType::kI8 && dtype <= DType::kU64;
}

// "f32", "bf16", "i64", "u8", "bool" and so on, and the way back.
absl::string_view NameOf(DType dtype);
std::optional<DType> DTypeNamed(absl::string_view name);

}  // namespace inferry

#endif  // ENGINE_TENSOR_DTYPE_H_
