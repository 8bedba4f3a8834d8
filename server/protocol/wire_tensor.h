// Tensors as the Open Inference Protocol carries them. Errors leave the naming
// of the tensor to the caller. Thread-safe.

#ifndef SERVER_PROTOCOL_WIRE_TENSOR_H_
#define SERVER_PROTOCOL_WIRE_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/tensor/element_types.h"
#include "engine/tensor/tensor.h"
#include "server/servables/wire_value.h"

namespace inferry {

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

}  // namespace inferry

#endif  // SERVER_PROTOCOL_WIRE_TENSOR_H_
