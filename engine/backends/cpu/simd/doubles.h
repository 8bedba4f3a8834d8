// Products and Fourier transforms in f64. What simd.h says of its loops holds
// for these too.

#ifndef ENGINE_BACKENDS_CPU_SIMD_DOUBLES_H_
#define ENGINE_BACKENDS_CPU_SIMD_DOUBLES_H_

#include <array>
#include <complex>
#include <cstdint>

#include "engine/backends/cpu/simd/simd.h"

namespace inferry::cpu::simd {

// out = left x the transpose of `right`. Each element's bits depend on its own
// two rows alone.
struct DoubleProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  MatrixOf<const double> left;
  MatrixOf<const double> right;
  MatrixOf<double> out;
};

void Multiply(const DoubleProduct& product);

// About how many rows `right` should have at most.
inline int64_t RightRowsInCache(int64_t depth) {
  return 4 * CeilDiv(int64_t{4096}, depth + 1);
}

// One sample of each of the signals that are transformed side by side.
struct Samples {
  static constexpr int kSignals = 8;

  std::array<double, kSignals> real;
  std::array<double, kSignals> imaginary;
};

inline constexpr std::array kFourierRadices = {4, 2, 3, 5, 7};

// A pass of Stockham's transform, which needs no reordering at its end.
struct FourierPass {
  int radix;
  int64_t length;
  int64_t stride;  // The product of the earlier passes' radices.
  const std::complex<double>* roots;  // exp(-2 pi i k / length) for each k.
  const Samples* x;
  Samples* y;
};

void Transform(const FourierPass& pass);

}  // namespace inferry::cpu::simd

#endif  // ENGINE_BACKENDS_CPU_SIMD_DOUBLES_H_
