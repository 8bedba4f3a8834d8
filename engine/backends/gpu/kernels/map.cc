// A formula's value at every place. Where it can, a thread takes a vector.

#include <utility>
#include <vector>

#include "engine/backends/gpu/kernels/kernels.h"
#include "engine/backends/gpu/kernels/vectors.h"

namespace inferry::gpu {
namespace {

// `width` elements, from `at` on along the last axis.
Codes LoadElements(KernelWriter& k, const View& view, const Codes& at,
                   int width) {
  const Pointer pointer = k.Buffer(view);
  const Code offset = k.Offset(at, view.strides);
  if (width == 1 || view.strides.back() == 0)
    return Codes(width, LoadVector(k, pointer, offset, 1)[0]);
  if (HasVectors(view)) return LoadVector(k, pointer, offset);
  Codes elements;
  const Code stride = k.Int(view.strides.back());
  for (int i = 0; i < width; ++i) {
    elements.push_back(
        pointer.Load(absl::StrCat(offset, " + ", i, " * ", stride)));
  }
  return elements;
}

void WriteMap(KernelWriter& k, const Formula& formula,
              std::span<const View> views, const View& out) {
  const int width = HasVectors(out) ? kVectorWidth : 1;
  const Codes at = EachVectorOf(k, out.shape, width).at;
  std::vector<Codes> loaded;
  loaded.reserve(views.size());
  for (const View& view : views)
    loaded.push_back(LoadElements(k, view, at, width));
  Codes results;
  for (int i = 0; i < width; ++i) {
    Codes elements;
    for (const Codes& operand : loaded) elements.push_back(operand[i]);
    results.push_back(formula.Write(k, elements));
  }
  const Pointer to = k.Buffer(out);
  StoreVector(k, to, k.Offset(at, out.strides), results);
}

}  // namespace

void Map(Script& s, const Formula& formula, const View& out) {
  if (out.size() == 0) return;
  std::vector<View> views = formula.views();
  views.push_back(out);
  Collapse(views);
  KernelWriter k = s.NewKernel();
  WriteMap(k, formula, std::span(views).first(views.size() - 1), views.back());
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
