// From a DType to the C++ type that handles its elements. Thread-safe.

#ifndef ENGINE_TENSOR_ELEMENT_TYPES_H_
#define ENGINE_TENSOR_ELEMENT_TYPES_H_

#include <cstdint>

#include "engine/tensor/dtype.h"

namespace inferry {

// The type in which C++ handles elements of `dtype`: f32 for the two halves.
constexpr DType Widened(DType dtype) {
  return dtype == DType::kF16 || dtype == DType::kBF16 ? DType::kF32 : dtype;
}

// Calls `visit` with a zero of the C++ type of Widened(dtype).
template <typename Visit>
auto WithElementType(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::kF64:
      return visit(double{});
    case DType::kI8:
      return visit(int8_t{});
    case DType::kI16:
      return visit(int16_t{});
    case DType::kI32:
      return visit(int32_t{});
    case DType::kI64:
      return visit(int64_t{});
    case DType::kU8:
      return visit(uint8_t{});
    case DType::kU16:
      return visit(uint16_t{});
    case DType::kU32:
      return visit(uint32_t{});
    case DType::kU64:
      return visit(uint64_t{});
    case DType::kBool:
      return visit(bool{});
    default:
      return visit(float{});
  }
}

}  // namespace inferry

#endif  // ENGINE_TENSOR_ELEMENT_TYPES_H_
