// Attention in one routine of the driver's, or else as two products around a
// softmax.

#include <algorithm>
#include <array>

#include "engine/backends/gpu/kernels/kernels.h"

namespace inferry::gpu {
namespace {

struct Matrices {
  View queries;
  View keys;  // [depth, key_count]
  View values;
  std::optional<View> mask;
  View output;
};

Matrices MatricesOf(const AttentionLayout& layout, const View& out) {
  const auto view = [&](const MatrixStack& stack, int64_t rows,
                        int64_t columns) {
    View whole = {
        {Place::kInput, stack.buffer}, out.dtype, layout.heads, stack.strides};
    whole.shape.insert(whole.shape.end(), {rows, columns});
    return whole.Moved(stack.offset);
  };
  Matrices matrices = {
      .queries = view(layout.queries, layout.query_count, layout.depth),
      .keys = view(layout.keys, layout.depth, layout.key_count),
      .values = view(layout.values, layout.key_count, layout.value_depth),
      .output = view(layout.output, layout.query_count, layout.value_depth)};
  matrices.output.place = out.place;
  if (layout.mask) {
    matrices.mask = view(*layout.mask, layout.query_count, layout.key_count);
  }
  return matrices;
}

bool TryLibrary(Script& s, const AttentionLayout& layout, const Matrices& m) {
  // Only in 16 bits has a mask been made finite.
  if (layout.heads.size() > 2 || layout.depth == 0 || layout.key_count == 0 ||
      (m.mask && m.output.dtype == DType::kF32)) {
    return false;
  }
  bool goes_backwards = false;
  const auto strides_of = [&](const View& view) {
    AttentionSpec::Strides strides = {};
    std::ranges::copy_backward(view.strides, strides.end());
    goes_backwards |= std::ranges::min(strides) < 0;
    return strides;
  };
  const int64_t heads = layout.heads.empty() ? 1 : layout.heads.back();
  const AttentionSpec spec = {
      .batch = ElementCount(layout.heads) / heads,
      .heads = heads,
      .query_count = layout.query_count,
      .key_count = layout.key_count,
      .depth = layout.depth,
      .value_depth = layout.value_depth,
      .scale = layout.scale,
      .queries = strides_of(m.queries),
      .keys = strides_of(m.keys.Transposed()),
      .values = strides_of(m.values),
      .mask = m.mask ? std::optional(strides_of(*m.mask)) : std::nullopt,
      .output = strides_of(m.output)};
  return !goes_backwards &&
         s.TryRoutine(spec, std::array{m.queries, m.keys, m.values,
                                       m.mask.value_or(View()), m.output});
}

}  // namespace

void Attend(Script& s, const AttentionLayout& layout, const View& out) {
  const Matrices m = MatricesOf(layout, out);
  if (TryLibrary(s, layout, m)) return;
  // Scores stay in f32: the exponential would magnify their rounding.
  Shape shape = layout.heads;
  shape.insert(shape.end(), {layout.query_count, layout.key_count});
  const View scores = s.Scratch(DType::kF32, shape);
  const bool is_narrow =
      out.dtype != DType::kF32 && s.device().multiplies_halves;
  const View weights = is_narrow ? s.Scratch(out.dtype, shape) : scores;
  if (scores.size() > 0) {
    Multiply(s, m.queries, m.keys, scores);
    Formula x = Formula::Of(scores);
    const Formula::Term plain = x.last();
    const Formula::Term scaled = x.Apply(op::Binary{BinaryKind::kMul},
                                         {plain, x.Constant(layout.scale)});
    if (m.mask)
      x.Apply(op::Binary{BinaryKind::kAdd}, {scaled, x.Read(*m.mask)});
    Softmax(s, {scores.rank() - 1}, layout.zeroes_nans, x, weights);
  }
  if (out.dtype == weights.dtype)
    return Multiply(s, weights, m.values, m.output);
  const View sums = s.Scratch(DType::kF32, m.output.shape);
  Multiply(s, scores, m.values, sums);
  Copy(s, sums, m.output);
}

}  // namespace inferry::gpu
