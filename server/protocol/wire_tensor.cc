#include "server/protocol/wire_tensor.h"

#include <cstring>
#include <memory>
#include <utility>

#include "engine/base/status.h"
#include "server/servables/query.h"

namespace inferry {
namespace {

absl::StatusOr<WireValue> SplitStrings(Shape shape, int64_t count,
                                       absl::string_view raw) {
  Strings strings{.shape = std::move(shape)};
  for (int64_t i = 0; i < count; ++i) {
    uint32_t length = 0;
    if (raw.size() >= sizeof(length)) {
      std::memcpy(&length, raw.data(), sizeof(length));
    }
    if (raw.size() < sizeof(length) + length) {
      return Invalid("the data ends within element ", i,
                     "; each is a 4-byte length and then that many bytes");
    }
    strings.elements.emplace_back(raw.substr(sizeof(length), length));
    raw.remove_prefix(sizeof(length) + length);
  }
  if (!raw.empty()) {
    return Invalid(raw.size(), " bytes follow the last element of shape ",
                   ToString(strings.shape));
  }
  return strings;
}

}  // namespace

absl::StatusOr<int64_t> CountElements(WireType type, const Shape& shape) {
  ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
  if (!type && count > PictureLimits::kMostPictures) {
    return Invalid("a BYTES tensor may hold ", PictureLimits::kMostPictures,
                   " pictures, not ", count);
  }
  return count;
}

absl::Status WrongElementCount(const Shape& shape, int64_t given) {
  return Invalid("shape ", ToString(shape), " has ", ElementCount(shape),
                 " elements, but the data has ", given);
}

absl::StatusOr<WireValue> FromRaw(WireType type, Shape shape,
                                  absl::string_view raw) {
  ASSIGN_OR_RETURN(const int64_t count, CountElements(type, shape));
  if (!type) return SplitStrings(std::move(shape), count, raw);
  ASSIGN_OR_RETURN(Tensor tensor,
                   Tensor::FromBytes(*type, std::move(shape), raw));
  return tensor;
}

absl::StatusOr<WireValue> TakeFromRaw(WireType type, Shape shape,
                                      std::string& raw) {
  ASSIGN_OR_RETURN(const int64_t count, CountElements(type, shape));
  // The copying way reports faults and makes bools 0 or 1. A short string lies
  // inside its object, with no promise of alignment.
  if (!type || type == DType::kBool || raw.size() < kTensorAlignment ||
      raw.size() != count * SizeOf(*type)) {
    return FromRaw(type, std::move(shape), raw);
  }
  const auto data = std::make_shared<std::string>(std::move(raw));
  return Tensor(*type, std::move(shape),
                {data, reinterpret_cast<std::byte*>(data->data())});
}

size_t RawSize(const WireValue& value) {
  const auto* strings = std::get_if<Strings>(&value);
  return BytesOf(value) +
         (strings != nullptr ? sizeof(uint32_t) * strings->elements.size() : 0);
}

void AppendRaw(const WireValue& value, std::string& out) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    if (tensor->size() == 0) return;
    out.append(reinterpret_cast<const char*>(tensor->bytes()),
               tensor->byte_size());
    return;
  }
  for (const std::string& element : std::get<Strings>(value).elements) {
    const auto length = static_cast<uint32_t>(element.size());
    out.append(reinterpret_cast<const char*>(&length), sizeof(length));
    out.append(element);
  }
}

}  // namespace inferry
