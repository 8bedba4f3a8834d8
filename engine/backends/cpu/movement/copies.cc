// Operations that copy elements at regular strides.

#include <algorithm>
#include <cstring>

#include "engine/backends/cpu/elementwise/strided_loop.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/movement/words.h"
#include "engine/backends/fusion/strided_view.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

using Operand = StridedLoop::Operand;

// Shorter rows do not pay for a loop or a call of their own.
constexpr int64_t kShortRow = 8;

template <typename Word>
void CopyWords(const Block& block) {
  Strided from = block.in[0];
  Strided to = block.out;
  int64_t rows = block.rows;
  int64_t columns = block.columns;
  if (columns < kShortRow && rows > columns) {
    std::swap(rows, columns);
    std::swap(from.row_stride, from.column_stride);
    std::swap(to.row_stride, to.column_stride);
  }
  const int64_t x_step = from.column_stride;
  const int64_t y_step = to.column_stride;
  for (int64_t row = 0; row < rows; ++row) {
    const Word* x = from.row<Word>(row);
    Word* y = to.row<Word>(row);
    if (x_step == 1 && y_step == 1) {
      std::memcpy(y, x, columns * sizeof(Word));
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns; ++i) y[i * y_step] = x[i * x_step];
    }
  }
}

// The copy of one input into the output.
struct Part {
  size_t input;
  StridedLoop loop;
};

Operand Dense(const TensorType& type) {
  return {SizeOf(type.dtype), StridesOf(type.shape)};
}

// Where each element of the output lies in the only input.
Operand SourceOf(const BindArgs& args) {
  const TensorType& input = args.inputs[0];
  Operand source = Dense(input);
  const Shape strides = source.strides;
  if (const auto* transpose = std::get_if<op::Transpose>(&args.op)) {
    for (size_t i = 0; i < strides.size(); ++i)
      source.strides[i] = strides[transpose->order[i]];
  } else if (const auto* slice = std::get_if<op::Slice>(&args.op)) {
    for (size_t i = 0; i < strides.size(); ++i) {
      source.start += slice->starts[i].value() * strides[i];
      // A step that is never taken may be large enough to overflow.
      if (args.outputs[0].shape[i] > 1) source.strides[i] *= slice->steps[i];
    }
  } else {
    source = StridedLoop::Broadcasting(input);
  }
  return source;
}

std::vector<Part> PartsOf(const BindArgs& args) {
  Operand target = Dense(args.outputs[0]);
  const auto* concat = std::get_if<op::Concat>(&args.op);
  if (concat == nullptr) {
    return {{0, {args.outputs[0].shape, std::array{target, SourceOf(args)}}}};
  }
  std::vector<Part> parts;
  for (size_t i = 0; i < args.inputs.size(); ++i) {
    const TensorType& input = args.inputs[i];
    if (ElementCount(input.shape) == 0) continue;
    parts.push_back({i, {input.shape, std::array{target, Dense(input)}}});
    target.start += input.shape[concat->axis] * target.strides[concat->axis];
  }
  return parts;
}

Launch CopyLaunch(std::vector<Part> parts, DType dtype) {
  size_t bytes = 0;
  for (const Part& part : parts) bytes += part.loop.bytes();
  const auto copy =
      WithWordOf(dtype, []<typename Word>(Word) { return &CopyWords<Word>; });
  return Launch{
      [parts = std::move(parts), copy](const RunArgs& run) {
        for (const auto& [input, loop] : parts) {
          if (run.inputs[input].handle == nullptr) continue;  // In place.
          RETURN_IF_ERROR(loop.Run(run, run.inputs.subspan(input, 1), copy));
        }
        return absl::OkStatus();
      },
      bytes};
}

// `lengths` counts the movements that lead to each part of the output. Every
// movement has one input, so nodes and inputs are numbered alike.
absl::StatusOr<Launch> BindFusedCopy(const std::vector<size_t>& lengths,
                                     const BindArgs& args) {
  const auto* concat = std::get_if<op::Concat>(&args.op);
  Operand target = Dense(args.outputs[0]);
  std::vector<Part> parts;
  size_t first = 0;
  for (size_t i = 0; i < lengths.size(); first += lengths[i++]) {
    const auto chain = args.parts.subspan(first, lengths[i]);
    const TensorType& input =
        chain.empty() ? args.inputs[i] : chain[0].inputs[0];
    ASSIGN_OR_RETURN(const StridedView view, ViewThrough(input.shape, chain));
    const Shape shape = ConstantShape(view.dims).value();
    if (ElementCount(shape) == 0) continue;
    Operand source = Dense(input);
    source.strides = ConstantShape(view.strides).value();
    source.start = view.offset.value();
    parts.push_back({chain.empty() ? args.parts.size() - 1 + i : first,
                     {shape, std::array{target, source}}});
    if (concat == nullptr) break;
    target.start += shape[concat->axis] * target.strides[concat->axis];
  }
  return CopyLaunch(std::move(parts), args.outputs[0].dtype);
}

}  // namespace

void CopyBlock(DType dtype, const Block& block) {
  WithWordOf(dtype,
             []<typename Word>(Word) { return &CopyWords<Word>; })(block);
}

absl::StatusOr<Launch> BindCopy(const BindArgs& args) {
  if (std::optional<Launch> launch = BindMatrixTranspose(args)) return *launch;
  return CopyLaunch(PartsOf(args), args.outputs[0].dtype);
}

Fused FuseCopies(const FusionSite& site) {
  const Node& last = site.last;
  const bool joins = IsAnyOf<op::Concat>(last.op);
  Fusion fusion = {.kernel = {.method = "one copy", .may_alias = joins}};
  std::vector<size_t> lengths;
  for (const Value input : last.inputs) {
    const std::vector<const Node*> chain = MovementsTo(site, input);
    fusion.nodes.insert(fusion.nodes.end(), chain.begin(), chain.end());
    lengths.push_back(chain.size() + (joins ? 0 : 1));
  }
  if (fusion.nodes.empty()) return std::nullopt;
  fusion.nodes.push_back(&last);
  fusion.kernel.bind = [lengths](const BindArgs& args) {
    return BindFusedCopy(lengths, args);
  };
  return fusion;
}

}  // namespace inferry::cpu
