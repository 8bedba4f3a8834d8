// A formula's value at every place. Where it can, a thread takes four
// neighbours with one wide load: narrow ones leave half the bandwidth unused.

#include <algorithm>
#include <array>

#include "engine/backends/gpu/kernels/kernels.h"

namespace inferry::gpu {
namespace {

constexpr int kWidth = 4;
constexpr std::array<const char*, kWidth> kFields = {".x", ".y", ".z", ".w"};

bool HasVectors(const View& view) {
  const size_t bytes = SizeOf(view.dtype);
  return bytes <= sizeof(float) && view.dtype != DType::kI8 &&
         view.strides.back() == 1 && view.shape.back() % kWidth == 0 &&
         view.place.offset % (kWidth * bytes) == 0 &&
         std::all_of(view.strides.begin(), view.strides.end() - 1,
                     [](int64_t stride) { return stride % kWidth == 0; });
}

Code VectorAt(const Pointer& pointer, const Code& offset) {
  return absl::StrCat("*(GLOBAL ", StoredType(pointer.dtype), "4*)(",
                      pointer.name, " + ", offset, ")");
}

// Four elements, from `at` on along the last axis.
Codes LoadFour(KernelWriter& k, const View& view, const Codes& at) {
  const Pointer pointer = k.Buffer(view);
  const Code offset = k.Offset(at, view.strides);
  if (view.strides.back() == 0) {
    return Codes(kWidth, k.Let(ValueType(view.dtype), pointer.Load(offset)));
  }
  Codes elements;
  if (HasVectors(view)) {
    const std::string type = absl::StrCat(StoredType(view.dtype), kWidth);
    const Code vector = k.Let(type.c_str(), VectorAt(pointer, offset));
    for (const char* field : kFields) {
      elements.push_back(Decoded(view.dtype, vector + field));
    }
    return elements;
  }
  const Code stride = k.Int(view.strides.back());
  for (int i = 0; i < kWidth; ++i) {
    elements.push_back(
        pointer.Load(absl::StrCat(offset, " + ", i, " * ", stride)));
  }
  return elements;
}

void MapFours(KernelWriter& k, const Formula& formula,
              std::span<const View> views, const View& out) {
  Shape shape = out.shape;
  shape.back() /= kWidth;
  Codes at = k.Coordinates(k.EachOf(ElementCount(shape)), shape);
  at.back() = k.Let("int", at.back(), " * ", kWidth);
  std::vector<Codes> loaded;
  loaded.reserve(views.size());
  for (const View& view : views) loaded.push_back(LoadFour(k, view, at));
  const Code result = k.NewName();
  k.Line(StoredType(out.dtype), kWidth, " ", result, ";");
  for (int i = 0; i < kWidth; ++i) {
    Codes elements;
    for (const Codes& four : loaded) elements.push_back(four[i]);
    const Code value = formula.Write(k, elements);
    k.Line(result, kFields[i], " = ", Encoded(out.dtype, value), ";");
  }
  const Pointer to = k.Buffer(out);
  k.Line(VectorAt(to, k.Offset(at, out.strides)), " = ", result, ";");
}

void MapOnes(KernelWriter& k, const Formula& formula,
             std::span<const View> views, const View& out) {
  const Codes at = k.Coordinates(k.EachOf(out.size()), out.shape);
  Codes elements;
  for (const View& view : views) {
    const Pointer pointer = k.Buffer(view);
    elements.push_back(pointer.Load(k.Offset(at, view.strides)));
  }
  const Code value = formula.Write(k, elements);
  const Pointer to = k.Buffer(out);
  k.Store(to, k.Offset(at, out.strides), value);
}

}  // namespace

void Map(Script& s, const Formula& formula, const View& out) {
  if (out.size() == 0) return;
  std::vector<View> views = formula.views();
  views.push_back(out);
  Collapse(views);
  KernelWriter k = s.NewKernel();
  (HasVectors(views.back()) ? MapFours : MapOnes)(
      k, formula, std::span(views).first(views.size() - 1), views.back());
  s.Run(std::move(k));
}

void Copy(Script& s, const View& from, const View& out) {
  Map(s, Formula::Of(from), out);
}

View Densified(Script& s, const View& view, DType dtype) {
  if (view.IsDense() && view.dtype == dtype) return view.Reshaped(view.shape);
  View copy = s.Scratch(dtype, view.shape);
  Copy(s, view, copy);
  return copy;
}

}  // namespace inferry::gpu
