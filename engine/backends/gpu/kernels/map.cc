// A formula's value at every place. Where it can, a thread takes a vector.

#include <utility>
#include <vector>

#include "engine/backends/gpu/kernels/kernels.h"
#include "engine/backends/gpu/kernels/vectors.h"

namespace inferry::gpu {
namespace {

// Four elements, from `at` on along the last axis.
Codes LoadFour(KernelWriter& k, const View& view, const Codes& at) {
  const Pointer pointer = k.Buffer(view);
  const Code offset = k.Offset(at, view.strides);
  if (view.strides.back() == 0) {
    return Codes(kVectorWidth,
                 k.Let(ValueType(view.dtype), pointer.Load(offset)));
  }
  if (HasVectors(view)) return LoadVector(k, pointer, offset);
  Codes elements;
  const Code stride = k.Int(view.strides.back());
  for (int i = 0; i < kVectorWidth; ++i) {
    elements.push_back(
        pointer.Load(absl::StrCat(offset, " + ", i, " * ", stride)));
  }
  return elements;
}

void MapFours(KernelWriter& k, const Formula& formula,
              std::span<const View> views, const View& out) {
  Shape shape = out.shape;
  shape.back() /= kVectorWidth;
  Codes at = k.Coordinates(k.EachOf(ElementCount(shape)), shape);
  at.back() = k.Let("int", at.back(), " * ", kVectorWidth);
  std::vector<Codes> loaded;
  loaded.reserve(views.size());
  for (const View& view : views) loaded.push_back(LoadFour(k, view, at));
  Codes results;
  for (int i = 0; i < kVectorWidth; ++i) {
    Codes elements;
    for (const Codes& four : loaded) elements.push_back(four[i]);
    results.push_back(formula.Write(k, elements));
  }
  const Pointer to = k.Buffer(out);
  StoreVector(k, to, k.Offset(at, out.strides), results);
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
