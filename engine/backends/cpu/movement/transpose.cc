// Transpositions that turn a stack of matrices: between channels-first and
// channels-last, or a shuffle of channels.

#include <algorithm>
#include <numeric>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/range.h"
#include "engine/backends/cpu/simd/simd.h"
#include "engine/backends/cpu/tasks.h"

namespace inferry::cpu {
namespace {

struct Stack {
  absl::Status operator()(const RunArgs& run) const {
    const int64_t size = rows * columns;
    const auto turn = [&](Range matrices, Range down, Range across) {
      const int64_t first = matrices.begin * size;
      const simd::MatrixOf<const uint32_t> x = {
          run.inputs[0].host<uint32_t>() + first, columns};
      const simd::MatrixOf<uint32_t> y = {
          run.outputs[0].host<uint32_t>() + first, rows};
      simd::Transpose({matrices.size(), size, down.size(), across.size(),
                       x.from(down.begin, across.begin),
                       y.from(across.begin, down.begin)});
      return absl::OkStatus();
    };
    if (size <= kGrain) {
      return RunRanges(run, count, size, [&](int64_t begin, int64_t end) {
        return turn({begin, end}, {0, rows}, {0, columns});
      });
    }
    // Tiles of about kGrain, and square where both sides are long.
    constexpr int64_t kSide = 96;
    const int64_t down =
        CeilDiv(rows, std::max(kSide, kGrain / std::min(columns, kSide)));
    const int64_t across =
        CeilDiv(columns, std::max(kSide, kGrain / std::min(rows, kSide)));
    return RunTasks(run, count * down * across, [&](int64_t task) {
      const int64_t matrix = task / across / down;
      return turn({matrix, matrix + 1},
                  PartOf(rows, down, task / across % down),
                  PartOf(columns, across, task % across));
    });
  }

  int64_t count;
  int64_t rows;
  int64_t columns;
};

}  // namespace

std::optional<Launch> BindMatrixTranspose(const BindArgs& args) {
  const auto* op = std::get_if<op::Transpose>(&args.op);
  const auto& [dtype, shape] = args.inputs[0];
  if (op == nullptr || SizeOf(dtype) != sizeof(uint32_t)) return std::nullopt;
  // The order must keep some axes, and rotate the rest.
  Axes rotated(shape.size());
  std::iota(rotated.begin(), rotated.end(), 0);
  const auto [kept, first] = std::ranges::mismatch(rotated, op->order);
  if (kept == rotated.end()) return std::nullopt;
  const int leading = *kept;
  std::rotate(kept, rotated.begin() + *first, rotated.end());
  const Stack stack = {Product(shape, 0, leading),
                       Product(shape, leading, *first),
                       Product(shape, *first, shape.size())};
  const bool suits =
      stack.rows == 2 || std::min(stack.rows, stack.columns) >= 4;
  if (rotated != op->order || !suits) return std::nullopt;
  return Launch{stack, sizeof(stack)};
}

}  // namespace inferry::cpu
