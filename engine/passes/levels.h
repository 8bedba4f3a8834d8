// What the passes on quantized graphs share. As in match.h, an invalid value
// matches nothing.

#ifndef ENGINE_PASSES_LEVELS_H_
#define ENGINE_PASSES_LEVELS_H_

#include <cstddef>
#include <optional>

#include "engine/graph/builder.h"

namespace inferry {

// Of a Quantize or a Dequantize to or from 8 bits, if it has one constant
// scale, which is positive and finite, and one constant zero point.
std::optional<Quantization> QuantizationOf(const Builder& b, const Op& op,
                                           const Values& inputs);

struct Dequantized {
  Value levels;
  Quantization quantization;
};

// `value` as such a Dequantize of u8 levels.
std::optional<Dequantized> AsDequantized(const Builder& b, Value value);

// How many leading operands `op` merely picks its elements from, so that it
// gives the same before and after a function that keeps their order.
size_t PickedOperands(const Op& op, size_t count);

}  // namespace inferry

#endif  // ENGINE_PASSES_LEVELS_H_
