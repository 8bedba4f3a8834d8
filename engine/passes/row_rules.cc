#include "engine/passes/row_rules.h"

#include <algorithm>

#include "engine/passes/match.h"

namespace inferry {
namespace {

using Operands = std::span<const RowOperand>;
using Rows = std::optional<RowAxis>;

bool AreShared(Operands operands) {
  return std::none_of(operands.begin(), operands.end(),
                      [](const RowOperand& x) { return x.rows.has_value(); });
}

int CountMentions(const Dims& dims, const Dim& batch) {
  return static_cast<int>(
      std::count_if(dims.begin(), dims.end(),
                    [&](const Dim& dim) { return dim.Mentions(batch); }));
}

// The rows that the operands have alike. A shared one must broadcast over them.
Rows CommonRows(Operands operands) {
  const auto first =
      std::find_if(operands.begin(), operands.end(),
                   [](const RowOperand& x) { return x.rows.has_value(); });
  Rows rows = first == operands.end() ? std::nullopt : first->rows;
  if (!rows) return std::nullopt;
  for (const RowOperand& operand : operands) {
    if (operand.rows && operand.rows != rows) return std::nullopt;
    const Dim& size = operand.type.dims[rows->axis];
    if (size != (operand.rows ? first->type.dims[rows->axis] : 1)) {
      return std::nullopt;
    }
  }
  return rows;
}

// The same, where no operand may be shared.
Rows EqualRows(Operands operands) {
  for (const RowOperand& operand : operands) {
    if (!operand.rows) return std::nullopt;
  }
  return CommonRows(operands);
}

Rows Unless(int axis, const Rows& rows) {
  return rows && rows->axis != axis ? rows : std::nullopt;
}

Rows Before(int axis, const Rows& rows) {
  return rows && rows->axis < axis ? rows : std::nullopt;
}

Rows AfterGather(const op::Gather& op, Operands in) {
  const Rows& data = in[0].rows;
  const Rows& indices = in[1].rows;
  if (indices && !data) return RowAxis{op.axis + indices->axis, indices->outer};
  if (indices || !data || data->axis == op.axis) return std::nullopt;
  const int shift = data->axis < op.axis ? 0 : in[1].type.rank() - 1;
  return RowAxis{data->axis + shift, data->outer};
}

Rows AfterMatMul(Operands in) {
  const int last = in[0].type.rank() - 1;
  const Rows& left = in[0].rows;
  const Rows& right = in[1].rows;
  if (left && !right && left->axis == last - 1) return left;
  if (right && !left && right->axis == last) return right;
  return Before(last - 1, CommonRows(in));
}

// The weights lie between the input and the residual.
Rows AfterConv(const op::Conv& op, Operands in) {
  if (!AreShared(in.subspan(1, in.size() - (op.residual ? 2 : 1))) ||
      (op.residual && in.back().rows != in[0].rows)) {
    return std::nullopt;
  }
  return Before(op.window.rank() == 0 ? in[0].type.rank() - 1 : 1, in[0].rows);
}

// For an operation on one tensor with rows; its other operands are shared.
Rows AfterSingle(const Op& op, Operands in, const RowAxis& rows) {
  const int axis = rows.axis;
  bool kept = IsAnyOf<op::Broadcast, op::Lookup>(op);
  if (const auto* transpose = std::get_if<op::Transpose>(&op)) {
    return RowAxis{Inverse(transpose->order)[axis], rows.outer};
  }
  if (const auto* slice = std::get_if<op::Slice>(&op)) {
    kept = slice->starts[axis] == 0 && slice->steps[axis] == 1;
  } else if (const auto* pad = std::get_if<op::Pad>(&op)) {
    kept = pad->before[axis] == 0;
  } else if (IsAnyOf<op::Resize>(op)) {
    kept = in.size() == 1 || (in[1].constant != nullptr &&
                              in[1].constant->values<float>()[axis] == 1);
  } else if (const auto* reduce = std::get_if<op::Reduce>(&op)) {
    kept = !std::binary_search(reduce->axes.begin(), reduce->axes.end(), axis);
  } else if (const auto* sum = std::get_if<op::CumulativeSum>(&op)) {
    kept = sum->axis != axis;
  } else if (const auto* top = std::get_if<op::TopK>(&op)) {
    kept = top->axis != axis;
  } else if (const auto* softmax = std::get_if<op::Softmax>(&op)) {
    kept = softmax->axis != axis;
  } else if (IsAnyOf<op::LayerNorm, op::Forest, op::CouplePairs>(op)) {
    kept = axis != in[0].type.rank() - 1;
  } else if (IsAnyOf<op::Fourier>(op)) {
    kept = axis < in[0].type.rank() - 2;
  } else if (IsAnyOf<op::Pool>(op)) {
    kept = axis == 0;
  }
  return kept ? Rows(rows) : std::nullopt;
}

// For an operation that leaves the size of the rows' axis as it is.
Rows AfterKeepingSize(const Op& op, Operands in) {
  if (IsElementwise(op)) return CommonRows(in);
  // One row can fail the run, as with an index out of range, but changes none.
  if (IsAnyOf<op::Check>(op)) return in[0].rows;
  if (IsAnyOf<op::MatMul>(op)) return AfterMatMul(in);
  if (const auto* conv = std::get_if<op::Conv>(&op))
    return AfterConv(*conv, in);
  if (const auto* integer = std::get_if<op::IntegerConv>(&op))
    return AfterConv(integer->conv, in);
  if (const auto* gather = std::get_if<op::Gather>(&op)) {
    return AfterGather(*gather, in);
  }
  if (const auto* concat = std::get_if<op::Concat>(&op)) {
    return Unless(concat->axis, EqualRows(in));
  }
  if (const auto* gather = std::get_if<op::GatherElements>(&op)) {
    return Unless(gather->axis, EqualRows(in));
  }
  if (const auto* scatter = std::get_if<op::ScatterElements>(&op)) {
    return Unless(scatter->axis, EqualRows(in));
  }
  if (const auto* gather = std::get_if<op::GatherNd>(&op)) {
    return Before(gather->batch_axes, EqualRows(in));
  }
  if (IsAnyOf<op::GridSample, op::Survivors>(op))
    return Before(1, EqualRows(in));
  if (in.empty() || !AreShared(in.subspan(1))) return std::nullopt;
  const Rows& rows = in[0].rows;
  return rows ? AfterSingle(op, in, *rows) : std::nullopt;
}

// The rows on the one axis that depends on the batch, given the product of the
// sizes outside them. Without that, they are outermost on the axis.
Rows FindRows(const Dims& dims, const std::optional<Dim>& outside,
              const Dim& batch) {
  int axis = 0;
  while (!dims[axis].Mentions(batch)) ++axis;
  const std::optional<Dim> outer =
      outside ? ExactQuotient(*outside, Product(dims, 0, axis)) : 1;
  if (!outer) return std::nullopt;
  const std::optional<Dim> inner = ExactQuotient(dims[axis], *outer * batch);
  if (!inner || inner->Mentions(batch)) return std::nullopt;
  return RowAxis{axis, *outer};
}

}  // namespace

Dim SizeBeforeRows(const Type& type, const RowAxis& rows) {
  return Product(type.dims, 0, rows.axis) * rows.outer;
}

std::optional<Dim> ExactQuotient(const Dim& a, const Dim& b) {
  Dim quotient = FloorDiv(a, b);
  if (quotient * b != a) return std::nullopt;
  return quotient;
}

Rows RowsAfter(const Op& op, Operands operands, const Type& result,
               const Dim& batch) {
  if (const auto* levels = std::get_if<op::OnLevels>(&op))
    return RowsAfter(InnerOf(*levels), operands, result, batch);
  // The batch size may set the size of one axis, and nothing else.
  const bool states_size =
      IsAnyOf<op::Reshape, op::Broadcast, op::Slice, op::Resize>(op);
  if (CountMentions(result.dims, batch) != 1 ||
      CountMentions(SizesOf(op), batch) != (states_size ? 1 : 0)) {
    return std::nullopt;
  }
  if (IsAnyOf<op::Reshape>(op)) {
    const Rows& rows = operands[0].rows;
    if (!rows) return std::nullopt;
    return FindRows(result.dims, SizeBeforeRows(operands[0].type, *rows),
                    batch);
  }
  if (IsAnyOf<op::Broadcast>(op) && AreShared(operands)) {
    Rows rows = FindRows(result.dims, std::nullopt, batch);
    return rows && operands[0].type.dims[rows->axis] == 1 ? rows : std::nullopt;
  }
  Rows rows = AfterKeepingSize(op, operands);
  for (const RowOperand& operand : operands) {
    if (rows && operand.rows &&
        operand.type.dims[operand.rows->axis] != result.dims[rows->axis]) {
      return std::nullopt;
    }
  }
  return rows;
}

}  // namespace inferry
