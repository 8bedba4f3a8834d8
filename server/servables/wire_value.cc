#include "server/servables/wire_value.h"

#include <array>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "server/base/text.h"

namespace inferry {
namespace {

// In the order of DType, and then BYTES.
constexpr std::array kDatatypes = {
    "FP32",  "FP64",  "FP16",   "BF16",   "INT8",   "INT16", "INT32",
    "INT64", "UINT8", "UINT16", "UINT32", "UINT64", "BOOL",  "BYTES"};
constexpr size_t kBytesType = kDatatypes.size() - 1;
static_assert(static_cast<size_t>(DType::kBool) + 1 == kBytesType);

}  // namespace

const char* DatatypeName(WireType type) {
  return kDatatypes[type ? static_cast<size_t>(*type) : kBytesType];
}

absl::StatusOr<WireType> DatatypeNamed(absl::string_view name) {
  for (size_t i = 0; i < kDatatypes.size(); ++i) {
    if (name != kDatatypes[i]) continue;
    return i == kBytesType ? WireType() : WireType(static_cast<DType>(i));
  }
  return Invalid("`datatype` is ", Quoted(name), ", but must be one of ",
                 absl::StrJoin(kDatatypes, ", "));
}

WireType TypeOf(const WireValue& value) {
  const Tensor* tensor = std::get_if<Tensor>(&value);
  return tensor == nullptr ? WireType() : tensor->dtype();
}

size_t BytesOf(const WireValue& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value))
    return tensor->byte_size();
  size_t bytes = 0;
  for (const std::string& each : std::get<Strings>(value).elements)
    bytes += each.size();
  return bytes;
}

const Shape& ShapeOf(const WireValue& value) {
  const Tensor* tensor = std::get_if<Tensor>(&value);
  return tensor == nullptr ? std::get<Strings>(value).shape : tensor->shape();
}

}  // namespace inferry
