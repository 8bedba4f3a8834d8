// The vector loops of resizing and reading heads, chosen for the processor at
// run time. Thread-safe.

#ifndef ENGINE_VISION_PIXEL_LOOPS_H_
#define ENGINE_VISION_PIXEL_LOOPS_H_

#include <cstdint>
#include <span>

namespace inferry {

// The loops take whole vectors, so the length of a plane of sums is a multiple
// of this.
inline constexpr int64_t kPlaneMultiple = 16;

// A weighted sum becomes clamp((sum + half) >> shift, 0, max).
struct Rounding {
  int product_shift = 0;  // Bits that SumDown drops from each product.
  int32_t half = 0;
  int shift = 0;
  int32_t max = 0;
};

// The taps along a row, laid out for vectors of output pixels.
struct RowTaps {
  int channels = 0;    // 1 or 3.
  int count = 0;       // For each pixel; some weights may be zero.
  int64_t length = 0;  // Of a plane.
  const int32_t* offsets = nullptr;  // [length]: a pixel's first byte to read.
  const int32_t* weights = nullptr;  // [count][length].
};

// Resamples interleaved `bytes` into `planes`, which is [channels][length].
// Reads four bytes at every tap.
void SumAcross(const uint8_t* bytes, const RowTaps& taps,
               const Rounding& rounding, int32_t* planes);

// out[i] is the sum over k of weights[k] * rows[k][i], rounded.
void SumDown(const int32_t* const* rows, std::span<const int32_t> weights,
             const Rounding& rounding, std::span<int32_t> out);
// The same for rows of bytes, of any length.
void SumBytesDown(const uint8_t* const* rows, std::span<const int32_t> weights,
                  const Rounding& rounding, std::span<uint8_t> out);

struct PixelPlane {
  const int32_t* values = nullptr;
  float mean = 0;
  float std = 1;
};

// Writes (value - mean) / std for `count` pixels, interleaving 1 or 3 planes.
void Normalize(std::span<const PixelPlane> planes, int64_t count, float* out);

// best[i] = max(best[i], values[i]), where a NaN value loses.
void KeepLarger(const float* values, std::span<float> best);

}  // namespace inferry

#endif  // ENGINE_VISION_PIXEL_LOOPS_H_
