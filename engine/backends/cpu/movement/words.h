// Elements as plain bits, for kernels that only move them. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_MOVEMENT_WORDS_H_
#define ENGINE_BACKENDS_CPU_MOVEMENT_WORDS_H_

#include <cstddef>
#include <cstdint>

#include "engine/tensor/dtype.h"

namespace inferry::cpu {

// Returns use(T()) for the unsigned integer T of `dtype`'s size.
template <typename Use>
auto WithWordOf(DType dtype, Use use) {
  switch (SizeOf(dtype)) {
    case 1:
      return use(uint8_t{});
    case 2:
      return use(uint16_t{});
    case 4:
      return use(uint32_t{});
    default:
      return use(uint64_t{});
  }
}

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_MOVEMENT_WORDS_H_
