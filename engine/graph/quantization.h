// Quantized tensors, for importers and the quantizer. Errors stick to the
// builder.
//
// A quantized layer is written as Dequantize, the ordinary f32 operations, and
// Quantize. Its weights are a Dequantize of an 8-bit constant, and its bias is
// f32 or a Dequantize of i32. Passes turn that form into integer kernels.

#ifndef ENGINE_GRAPH_QUANTIZATION_H_
#define ENGINE_GRAPH_QUANTIZATION_H_

#include <cstdint>
#include <span>

#include "engine/graph/builder.h"

namespace inferry {

constexpr bool IsEightBit(DType dtype) {
  return dtype == DType::kU8 || dtype == DType::kI8;
}
// Whether Quantize gives, and Dequantize takes, this type.
inline bool HoldsLevels(DType dtype) {
  return IsInteger(dtype) && SizeOf(dtype) <= 4;
}

// With one scale, which must be positive and finite, and one zero point, which
// must be a level. Dequantize takes the element type from `x`.
Value Quantize(Builder& b, Value x, const Quantization& quantization);
Value Dequantize(Builder& b, Value x, const Quantization& quantization);

// With a scale for each index of `axis`, or one for all. Likewise the zero
// points, which are 0 if there are none.
Value DequantizeAlong(Builder& b, Value x, int64_t axis,
                      std::span<const float> scales,
                      std::span<const int32_t> zeros = {});

// With an f32 `scale` and a `zero` that broadcast against `x`, and need not be
// constant. The type of `zero` is that of the levels.
Value Quantize(Builder& b, Value x, Value scale, Value zero, Ties ties);
Value Dequantize(Builder& b, Value x, Value scale, Value zero);

// Whether a Dequantize of a constant of this type is left unfolded. Such a
// value is "quantized weights". Transposing, reshaping or slicing it gives
// another, and any other operation on it and constants folds as if it were f32.
inline bool StaysQuantized(const Type& levels) {
  return IsEightBit(levels.dtype) && levels.rank() >= 2;
}
bool IsQuantizedWeights(const Builder& b, Value value);

// The f32 constant for quantized weights. Any other value is returned as it is.
Value ExpandWeights(Builder& b, Value value);

// For the builder: the quantized weights that the movement `op` makes of
// `value`, or an invalid Value if they are not that.
Value MoveQuantizedWeights(Builder& b, const Op& op, Value value);

}  // namespace inferry

#endif  // ENGINE_GRAPH_QUANTIZATION_H_
