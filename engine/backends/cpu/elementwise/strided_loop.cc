#include "engine/backends/cpu/elementwise/strided_loop.h"

#include <algorithm>

#include "engine/backends/cpu/tasks.h"

namespace inferry::cpu {
namespace {

// A transposing block reads this many cache lines at a time. Few, because lines
// a power of two apart compete for the same cache set.
constexpr int64_t kTransposedColumns = 16;

}  // namespace

StridedLoop::Operand StridedLoop::Broadcasting(const TensorType& type) {
  Operand operand{SizeOf(type.dtype), StridesOf(type.shape)};
  for (size_t i = 0; i < type.shape.size(); ++i) {
    if (type.shape[i] == 1) operand.strides[i] = 0;
  }
  return operand;
}

StridedLoop::StridedLoop(const Shape& shape,
                         std::span<const Operand> operands) {
  for (size_t k = 0; k < operands.size(); ++k) {
    element_sizes_[k] = operands[k].element_size;
    starts_[k] = operands[k].start;
  }
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    Axis axis{shape[i]};
    bool merges = !axes_.empty();
    for (size_t k = 0; k < operands.size(); ++k) {
      axis.strides[k] = operands[k].strides[i];
      merges = merges && axes_.back().strides[k] == axis.strides[k] * axis.size;
    }
    if (merges) {
      axis.size *= axes_.back().size;
      axes_.pop_back();
    }
    axes_.push_back(axis);
  }
  while (axes_.size() < 2) axes_.insert(axes_.begin(), Axis());

  // In a transposition, rows run along the input so that both sides use whole
  // cache lines.
  size_t input = 1;
  while (input + 1 < operands.size() && axes_.back().strides[input] <= 1) {
    ++input;
  }
  const auto along_input =
      std::find_if(axes_.begin(), axes_.end() - 1,
                   [&](const Axis& axis) { return axis.strides[input] == 1; });
  const bool transposes =
      axes_.back().strides[input] > 1 && along_input != axes_.end() - 1;
  if (transposes) std::rotate(along_input, along_input + 1, axes_.end() - 1);
  Axis& columns = axes_.back();
  Axis& rows = axes_[axes_.size() - 2];
  columns.tile =
      std::min(columns.size, transposes ? kTransposedColumns : kGrain);
  rows.tile = std::min(rows.size, CeilDiv(kGrain, columns.tile));
  for (const Axis& axis : axes_) block_count_ *= CeilDiv(axis.size, axis.tile);
}

absl::Status StridedLoop::Run(
    const RunArgs& run, std::span<const Buffer> inputs,
    absl::FunctionRef<void(const Block&)> body) const {
  const Axis& columns = axes_.back();
  const Axis& rows = axes_[axes_.size() - 2];
  const auto run_block = [&](int64_t index) {
    Block block;
    block.rows = rows.tile;
    block.columns = columns.tile;
    PerOperand offsets = starts_;
    for (size_t i = axes_.size(); index > 0 && i-- > 0;) {
      const Axis& axis = axes_[i];
      const int64_t tiles = CeilDiv(axis.size, axis.tile);
      const int64_t first = index % tiles * axis.tile;
      index /= tiles;
      for (int k = 0; k < kMaxOperands; ++k)
        offsets[k] += first * axis.strides[k];
      const int64_t count = std::min(axis.tile, axis.size - first);
      if (&axis == &columns) block.columns = count;
      if (&axis == &rows) block.rows = count;
    }
    const auto locate = [&](size_t k, Buffer buffer) {
      return Strided{buffer.host<std::byte>() + offsets[k] * element_sizes_[k],
                     rows.strides[k], columns.strides[k]};
    };
    block.out = locate(0, run.outputs[0]);
    for (size_t k = 0; k < inputs.size(); ++k)
      block.in[k] = locate(k + 1, inputs[k]);
    body(block);
  };
  return RunRanges(run, block_count_, rows.tile * columns.tile,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t i = begin; i < end; ++i) run_block(i);
                     return absl::OkStatus();
                   });
}

}  // namespace inferry::cpu
