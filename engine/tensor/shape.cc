#include "engine/tensor/shape.h"

#include "absl/strings/str_join.h"
#include "engine/base/status.h"

namespace inferry {

absl::StatusOr<int64_t> CheckedElementCount(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    return Invalid("a tensor has rank ", shape.size(), "; the limit is ",
                   kMaxRank);
  }
  // Zeros are skipped, so that the strides of an empty tensor fit too.
  int64_t extent = 1;
  for (const int64_t size : shape) {
    if (size < 0) {
      return Invalid("shape ", ToString(shape), " has a negative size");
    }
    if (size > kMaxElements / extent) {
      return Invalid("shape ", ToString(shape), " is past the limit of ",
                     kMaxElements, " elements");
    }
    if (size > 0) extent *= size;
  }
  return ElementCount(shape);
}

int64_t Product(const Shape& shape, size_t begin, size_t end) {
  int64_t product = 1;
  for (size_t i = begin; i < end; ++i) product *= shape[i];
  return product;
}

Shape StridesOf(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i) {
    strides[i - 2] = strides[i - 1] * shape[i - 1];
  }
  return strides;
}

std::string ToString(const Shape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

}  // namespace inferry
