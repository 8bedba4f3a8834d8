#include "engine/backends/gpu/kernels/vectors.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

namespace inferry::gpu {
namespace {

constexpr std::array<const char*, kVectorWidth> kFields = {".x", ".y", ".z",
                                                           ".w"};

std::string VectorType(DType dtype) {
  return absl::StrCat(StoredType(dtype), kVectorWidth);
}

Code VectorAt(const Pointer& pointer, const Code& offset) {
  return absl::StrCat("*(GLOBAL ", VectorType(pointer.dtype), "*)(",
                      pointer.name, " + ", offset, ")");
}

}  // namespace

bool HasVectors(const View& view) {
  const size_t bytes = SizeOf(view.dtype);
  return bytes <= sizeof(float) && view.dtype != DType::kI8 &&
         view.strides.back() == 1 && view.shape.back() % kVectorWidth == 0 &&
         view.place.offset % (kVectorWidth * bytes) == 0 &&
         std::all_of(view.strides.begin(), view.strides.end() - 1,
                     [](int64_t stride) { return stride % kVectorWidth == 0; });
}

OwnVector EachVectorOf(KernelWriter& k, Shape shape, int width) {
  shape.back() /= width;
  const Code thread = k.EachOf(ElementCount(shape));
  Codes at = k.Coordinates(thread, shape);
  at.back() = k.Let("int", at.back(), " * ", width);
  return {std::move(at), k.Let("int", thread, " * ", width)};
}

Codes LoadVector(KernelWriter& k, const Pointer& from, const Code& offset,
                 int width) {
  if (width == 1) return {k.Let(ValueType(from.dtype), from.Load(offset))};
  const Code vector =
      k.Let(VectorType(from.dtype).c_str(), VectorAt(from, offset));
  Codes values;
  for (const char* field : kFields)
    values.push_back(Decoded(from.dtype, vector + field));
  return values;
}

void StoreVector(KernelWriter& k, const Pointer& to, const Code& offset,
                 const Codes& values) {
  if (values.size() == 1) return k.Store(to, offset, values[0]);
  const Code vector = k.NewName();
  k.Line(VectorType(to.dtype), " ", vector, ";");
  for (int i = 0; i < kVectorWidth; ++i)
    k.Line(vector, kFields[i], " = ", Encoded(to.dtype, values[i]), ";");
  k.Line(VectorAt(to, offset), " = ", vector, ";");
}

}  // namespace inferry::gpu
