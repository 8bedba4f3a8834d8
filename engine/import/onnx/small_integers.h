// Integers of 2 and 4 bits, which the engine carries in i8 and u8.

#ifndef ENGINE_IMPORT_ONNX_SMALL_INTEGERS_H_
#define ENGINE_IMPORT_ONNX_SMALL_INTEGERS_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "engine/import/onnx/definition.h"
#include "engine/tensor/tensor.h"

namespace inferry::onnx_import {

// An integer attribute that WidenSmallIntegers gives a GatherBlockQuantized
// whose data it widened: the bits that each element had.
inline constexpr const char* kWidenedFromBits = "__widened_from_bits";

struct SmallInteger {
  DType carrier() const { return is_signed ? DType::kI8 : DType::kU8; }
  int lowest() const { return is_signed ? -(1 << (bits - 1)) : 0; }
  int highest() const { return lowest() + (1 << bits) - 1; }
  // How many bytes `count` elements take in a file.
  int64_t PackedBytes(int64_t count) const { return (count * bits + 7) / 8; }

  int bits;
  bool is_signed;
};

// By TensorProto.DataType; empty for any other type. Thread-safe.
std::optional<SmallInteger> SmallIntegerOf(int64_t code);

// The elements in the u8 vector `packed`, one to a byte. Thread-safe.
absl::StatusOr<Tensor> UnpackElements(SmallInteger type, const Shape& shape,
                                      const Tensor& packed);

// Makes `graph` and its subgraphs mean on the carriers what they meant on the
// small integers: a QuantizeLinear is followed by a Clip. Refuses a use in
// which the carrier would show, as in an output or a BitCast. Thread-safe.
absl::Status WidenSmallIntegers(GraphDef& graph);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_SMALL_INTEGERS_H_
