// What a port carries: a tensor, or encoded pictures. Thread-safe.

#ifndef SERVER_SERVABLES_WIRE_VALUE_H_
#define SERVER_SERVABLES_WIRE_VALUE_H_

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
size_t BytesOf(const WireValue& value);

}  // namespace inferry

#endif  // SERVER_SERVABLES_WIRE_VALUE_H_
