// Tensors as the Open Inference Protocol carries them. Errors leave the naming
// of the tensor to the caller. Thread-safe.

#ifndef SERVER_PROTOCOL_WIRE_TENSOR_H_
#define SERVER_PROTOCOL_WIRE_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// A type of element. Unset is BYTES.
using WireType = std::optional<DType>;

// "FP32", "BYTES" and so on, and the way back.
const char* DatatypeName(WireType type);
absl::StatusOr<WireType> DatatypeNamed(absl::string_view name);

// A BYTES tensor.
struct Strings {
  Shape shape;
  std::vector<std::string> elements;
};

using WireValue = std::variant<Tensor, Strings>;

struct WireTensor {
  std::string name;
  WireValue value;
};

WireType TypeOf(const WireValue& value);
const Shape& ShapeOf(const WireValue& value);

// How many elements an input of this type and shape has, if it is within the
// limits.
absl::StatusOr<int64_t> CountElements(WireType type, const Shape& shape);
absl::Status WrongElementCount(const Shape& shape, int64_t given);

// From and to the raw form: little-endian elements, or for BYTES a 4-byte
// length before each.
absl::StatusOr<WireValue> FromRaw(WireType type, Shape shape,
                                  absl::string_view raw);
// The same, but it may take over `raw` instead of copying it.
absl::StatusOr<WireValue> TakeFromRaw(WireType type, Shape shape,
                                      std::string& raw);
size_t RawSize(const WireValue& value);
void AppendRaw(const WireValue& value, std::string& out);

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

#endif  // SERVER_PROTOCOL_WIRE_TENSOR_H_
