// Matrix products: puts the operands in a form that the driver's library takes.

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/substitute.h"
#include "engine/backends/gpu/kernels/kernels.h"

namespace inferry::gpu {
namespace {

// Left, right and output.
using Operands = std::array<View, 3>;

// How the last two axes lie, if a library can read them.
std::optional<MatrixLayout> LayoutOf(const View& view) {
  for (const bool transposed : {false, true}) {
    const int across = view.rank() - (transposed ? 1 : 2);
    const int along = view.rank() - (transposed ? 2 : 1);
    const int64_t length = view.shape[along];
    const int64_t pitch =
        view.shape[across] == 1 ? length : view.strides[across];
    if ((length == 1 || view.strides[along] == 1) && pitch >= length) {
      return MatrixLayout{transposed, pitch};
    }
  }
  return std::nullopt;
}

// The operands with one batch axis, if one stride steps through each.
std::optional<Operands> Stacked(const Operands& operands) {
  const Shape& whole = operands[2].shape;
  Operands stacks = operands;
  for (View& view : stacks) {
    view.shape.resize(view.rank() - 2);
    view.strides.resize(view.rank());
    view = view.Broadcast({whole.begin(), whole.end() - 2});
  }
  Collapse(stacks);
  for (size_t i = 0; i < stacks.size(); ++i) {
    View& view = stacks[i];
    const View& matrix = operands[i];
    if (view.rank() > 1 || view.strides[0] < 0) return std::nullopt;
    view.shape.insert(view.shape.end(), matrix.shape.end() - 2,
                      matrix.shape.end());
    view.strides.insert(view.strides.end(), matrix.strides.end() - 2,
                        matrix.strides.end());
  }
  // With one right matrix for all, the left ones may be one tall matrix.
  const auto is_tall = [](const View& view) {
    return view.strides[0] == view.shape[1] * view.strides[1] &&
           view.strides[2] == 1 && view.strides[1] >= view.shape[2];
  };
  if (stacks[1].strides[0] == 0 && is_tall(stacks[0]) && is_tall(stacks[2])) {
    for (const int i : {0, 2}) stacks[i].shape[1] *= stacks[i].shape[0];
    for (View& view : stacks) view.shape[0] = 1;
  }
  return stacks;
}

// A thread for each output.
void MultiplyDirectly(Script& s, const Operands& stacks) {
  const auto& [left, right, out] = stacks;
  KernelWriter k = s.NewKernel();
  const Codes at = k.Coordinates(k.EachOf(out.size()), out.shape);
  const Code sum = k.Let("float", "0.0f");
  const Code i = k.Loop(k.Int(left.shape[2]));
  const Code a = k.Offset(Codes{at[0], at[1], i}, left.strides);
  const Code b = k.Offset(Codes{at[0], i, at[2]}, right.strides);
  const Code factor = k.Buffer(left).Load(a);
  k.Line(absl::Substitute("$0 = fma($1, $2, $0);", sum, factor,
                          k.Buffer(right).Load(b)));
  k.Close();
  const Code offset = k.Offset(at, out.strides);
  k.Store(k.Buffer(out), offset, sum);
  s.Run(std::move(k));
}

bool TryLibrary(Script& s, const Operands& stacks, const Tail& tail) {
  const View& out = stacks[2];
  ProductSpec spec = {.batch = out.shape[0],
                      .rows = out.shape[1],
                      .columns = out.shape[2],
                      .depth = stacks[0].shape[2],
                      .widens = stacks[0].dtype != out.dtype};
  const std::array layouts = {&spec.left, &spec.right, &spec.output};
  for (size_t i = 0; i < stacks.size(); ++i) {
    *layouts[i] = LayoutOf(stacks[i]).value();
    if (spec.batch > 1) layouts[i]->batch_stride = stacks[i].strides[0];
  }
  return tail.TryEpilogues(
      s, out,
      [&](const Epilogue& epilogue, const View& bias, const View& residual) {
        spec.epilogue = epilogue;
        return s.TryRoutine(
            spec, std::array{stacks[0], stacks[1], bias, residual, out});
      });
}

}  // namespace

void Multiply(Script& s, const View& left, const View& right, const View& out,
              const Tail& tail) {
  const Script::Scope scope(s);
  if (left.shape.back() == 0) {
    Formula zero(out.shape);
    zero.Constant(0);
    tail.AppendTo(zero);
    return Map(s, zero, out);
  }
  Operands operands = {left, right, out};
  const bool widens = out.dtype == DType::kF32 && left.dtype == right.dtype &&
                      tail.empty() && s.device().multiplies_halves;
  const DType factors = widens ? left.dtype : out.dtype;
  for (const int i : {0, 1}) {
    if (!LayoutOf(operands[i]) || operands[i].dtype != factors)
      operands[i] = Densified(s, operands[i], factors);
  }
  std::optional<Operands> stacks = Stacked(operands);
  if (!out.IsDense() &&
      (!stacks || LayoutOf(out).value_or(MatrixLayout{true}).transposed)) {
    const View dense = s.Scratch(out.dtype, out.shape);
    Multiply(s, operands[0], operands[1], dense);
    return Copy(s, dense, out);
  }
  // Each operand that does not step evenly gets every matrix written out.
  for (const int i : {0, 1}) {
    Shape whole = out.shape;
    std::copy_n(operands[i].shape.rbegin(), 2, whole.rbegin());
    if (!stacks && !Stacked({operands[i], operands[i], out}))
      operands[i] = Densified(s, operands[i].Broadcast(whole), factors);
  }
  stacks = Stacked(operands);
  if (TryLibrary(s, stacks.value(), tail)) return;
  if (factors != out.dtype) {
    const View wide = Densified(s, operands[0], DType::kF32);
    return Multiply(s, wide, operands[1], out);
  }
  if (out.dtype != DType::kF32) {
    const View sums = s.Scratch(DType::kF32, out.shape);
    Multiply(s, operands[0], operands[1], sums);
    return tail.Apply(s, sums, out);
  }
  MultiplyDirectly(s, *stacks);
  if (!tail.empty()) tail.Apply(s, out, out);
}

}  // namespace inferry::gpu
