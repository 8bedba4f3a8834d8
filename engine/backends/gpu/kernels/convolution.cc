// Chooses how a convolution runs: as a product, in the driver's library, as
// products over copied windows, or directly.

#include <algorithm>
#include <array>

#include "engine/backends/gpu/kernels/kernels.h"

namespace inferry::gpu {
namespace {

// Copied windows repeat each pixel many times, so they are made in pieces.
constexpr int64_t kMaxWindowElements = int64_t{1} << 24;

bool IsPointwise(const WindowAxis& axis) {
  return axis.size == 1 && axis.stride == 1 && axis.before == 0 &&
         axis.after == 0;
}

// As in a vision transformer. Copying such windows repeats no pixel, and a
// library's best convolutions need more channels than a picture has.
bool CutsPatches(const ConvolutionSpec& spec) {
  constexpr int64_t kPictureChannels = 4;
  return spec.groups == 1 && spec.channels <= kPictureChannels &&
         std::ranges::all_of(spec.axes, [](const WindowAxis& axis) {
           return axis.stride >= axis.size;
         });
}

View AsRows(const View& view) {
  return view.Reshaped(
      {Product(view.shape, 0, view.rank() - 1), view.shape.back()});
}

// [depth, filters]
View AsColumns(const View& filters) {
  return filters
      .Reshaped({filters.shape[0], Product(filters.shape, 1, filters.rank())})
      .Transposed();
}

void MultiplyWindows(Script& s, std::span<const WindowAxis> axes, const View& x,
                     const View& filters, Tail tail, const View& out) {
  const View rows = AsRows(out);
  const View weights = AsColumns(filters);
  const std::optional<View> residual = tail.residual;
  const int64_t depth = weights.shape[0];
  const int64_t pieces = CeilDiv(rows.shape[0] * depth, kMaxWindowElements);
  const int64_t step = CeilDiv(rows.shape[0], pieces);
  for (int64_t first = 0; first < rows.shape[0]; first += step) {
    const Script::Scope scope(s);
    const int64_t count = std::min(step, rows.shape[0] - first);
    const View windows = s.Scratch(x.dtype, {count, depth});
    CopyWindows(s, axes, x, first, windows);
    if (residual) tail.residual = AsRows(*residual).Part(0, first, count);
    Multiply(s, windows, weights, rows.Part(0, first, count), tail);
  }
}

}  // namespace

void Convolve(Script& s, const op::Conv& op, std::span<const View> in,
              const View& out) {
  const View& x = in[0];
  const View& filters = in[1];
  Tail tail = {in[2], op.activation, std::nullopt, op.final_activation};
  if (op.residual) tail.residual = in[3];
  const std::vector<WindowAxis> axes = AxesOf(op.window, x.shape, out.shape);
  if (std::ranges::all_of(axes, IsPointwise) &&
      (op.groups == 1 || axes.empty())) {
    if (op.residual) tail.residual = AsRows(in[3]);
    if (op.groups == 1)
      return Multiply(s, AsRows(x), AsColumns(filters), AsRows(out), tail);
    return ConvolveDirectly(
        s, {}, AsRows(x),
        filters.Reshaped({filters.shape[0], 1, filters.shape[1]}), tail,
        AsRows(out));
  }
  const int64_t depth = filters.shape.back();
  const bool is_depthwise = depth == 1 && op.groups > 1;
  if (!is_depthwise && x.size() > 0) {
    ConvolutionSpec spec = {.batch = x.shape[0],
                            .channels = x.shape.back(),
                            .filters = filters.shape[0],
                            .groups = op.groups,
                            .axes = axes};
    const auto attempt = [&](const Epilogue& epilogue, const View& bias,
                             const View& residual) {
      spec.epilogue = epilogue;
      return s.TryRoutine(spec, std::array{x, filters, bias, residual, out});
    };
    if (!CutsPatches(spec) && tail.TryEpilogues(s, out, attempt)) return;
    if (op.groups == 1) return MultiplyWindows(s, axes, x, filters, tail, out);
  }
  ConvolveDirectly(
      s, axes, x,
      filters.Reshaped({filters.shape[0], ElementCount(op.window.size), depth}),
      tail, out);
}

}  // namespace inferry::gpu
