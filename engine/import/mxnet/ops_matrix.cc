// Matrix products, triangles and diagonals.

#include <array>
#include <cmath>
#include <cstdlib>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

Value Transposed(Builder& b, Value x, bool transpose = true) {
  return transpose ? SwapAxes(b, x, -2, -1) : x;
}

Value FullyConnected(Builder& b, NodeView& n) {
  const Value x =
      n.Flag("flatten", true) ? FlattenFrom(b, n.Input(0), 1) : n.Input(0);
  const Value weights = n.Input(1);
  CheckSize(b, "the weight's height", b.dim(weights, 0), n.Int("num_hidden"));
  return Dense(b, x, weights,
               n.Flag("no_bias") ? Value{} : FlattenFrom(b, n.Input(2), 0));
}

// `x` as a matrix of its first or last axis, and the rest. Adds the sizes of
// the rest to `kept`.
Value AsMatrix(Builder& b, Value x, bool first_axis, Dims& kept) {
  if (!CheckRank(b, x, 1)) return {};
  Dims rest = b.dims(x);
  const Dim summed = first_axis ? rest.front() : rest.back();
  rest.erase(first_axis ? rest.begin() : rest.end() - 1);
  kept.insert(kept.end(), rest.begin(), rest.end());
  return b.Reshape(x, first_axis ? Dims{summed, Product(rest)}
                                 : Dims{Product(rest), summed});
}

// Sums over the last axis of one and the first of the other.
Value Dot(Builder& b, NodeView& n) {
  const bool flip_left = n.Flag("transpose_a");
  const bool flip_right = n.Flag("transpose_b");
  Dims dims;
  const Value left = AsMatrix(b, n.Input(0), flip_left, dims);
  const Value right = AsMatrix(b, n.Input(1), !flip_right, dims);
  const Value product = MatMul(b, Transposed(b, left, flip_left),
                               Transposed(b, right, flip_right));
  return AtLeastVector(b, b.Reshape(product, dims));
}

Value MatrixProduct(Builder& b, NodeView& n, Value left, Value right) {
  if (!CheckRank(b, left, 2) ||
      !CheckRank(b, right, b.rank(left), b.rank(left))) {
    return {};
  }
  return MatMul(b, Transposed(b, left, n.Flag("transpose_a")),
                Transposed(b, right, n.Flag("transpose_b")));
}

Value BatchDot(Builder& b, NodeView& n) {
  return MatrixProduct(b, n, n.Input(0), n.Input(1));
}

// The rows of each matrix lie on attribute `axis`.
Value Gemm2(Builder& b, NodeView& n) {
  const int rows = n.Axis("axis", -2, b.rank(n.Input(0)));
  const Value product = MatrixProduct(b, n, SwapAxes(b, n.Input(0), rows, -2),
                                      SwapAxes(b, n.Input(1), rows, -2));
  return SwapAxes(b, Scaled(b, product, n.Float("alpha", 1)), rows, -2);
}

Value Gemm(Builder& b, NodeView& n) {
  return b.Add(Gemm2(b, n), Scaled(b, n.Input(2), n.Float("beta", 1)));
}

Value Syrk(Builder& b, NodeView& n) {
  const Value x = Transposed(b, n.Input(0), n.Flag("transpose"));
  return Scaled(b, MatMul(b, x, Transposed(b, x)), n.Float("alpha", 1));
}

Value ZeroUnless(Builder& b, Value condition, Value x) {
  return b.Select(condition, x, b.ScalarLike(x, 0));
}

// Input 0 with zeros outside the triangle that is read.
Value Triangle(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  CheckSize(b, "the triangle's width", b.dim(x, -1), b.dim(x, -2));
  const int longer = n.Flag("lower", true) ? 0 : 1;
  const Value inside = b.Apply(BinaryKind::kLessOrEqual,
                               Positions(b, b.dim(x, -1), 1 - longer, 2),
                               Positions(b, b.dim(x, -1), longer, 2));
  return ZeroUnless(b, inside, x);
}

Value TimesInput(Builder& b, NodeView& n, Value square) {
  square = Transposed(b, square, n.Flag("transpose"));
  const Value product = n.Flag("rightside") ? MatMul(b, n.Input(1), square)
                                            : MatMul(b, square, n.Input(1));
  return Scaled(b, product, n.Float("alpha", 1));
}

Value Trmm(Builder& b, NodeView& n) { return TimesInput(b, n, Triangle(b, n)); }

// Inverts blocks on the diagonal that double in size, by
// inverse([A 0; C D]) = [A' 0; -D' C A' D'].
Value InvertTriangle(Builder& b, Value x) {
  const Dim size = b.dim(x, -1);
  if (!size.is_constant())
    return b.Fail(Unsupported("a triangle of dynamic size is not supported"));
  const auto in_blocks = [&](int64_t block) {
    const Value width = b.Scalar(DType::kI64, block);
    return Equal(b, b.Div(Positions(b, size, 0, 2), width),
                 b.Div(Positions(b, size, 1, 2), width));
  };
  Value inverse = ZeroUnless(b, in_blocks(1), b.Div(b.ScalarLike(x, 1), x));
  for (int64_t block = 1; block < size.value(); block *= 2) {
    const Value corners =
        ZeroUnless(b, b.Mul(in_blocks(2 * block), Not(b, in_blocks(block))), x);
    inverse = b.Sub(inverse, MatMul(b, MatMul(b, inverse, corners), inverse));
  }
  return inverse;
}

Value Trsm(Builder& b, NodeView& n) {
  const Value triangle = b.Cast(Triangle(b, n), DType::kF64);
  return TimesInput(b, n,
                    b.Cast(InvertTriangle(b, triangle), b.dtype(n.Input(0))));
}

// An upper triangle is packed column by column, as its transpose would be.
bool PacksUpper(NodeView& n) {
  const int64_t offset = n.Int("offset", 0);
  return n.Flag("lower", true) ? offset > 0 : offset >= 0;
}

// For each element of a square, row by row: whether it is `gap` or more below
// the diagonal.
Value BelowDiagonal(Builder& b, const Dim& size, int64_t gap) {
  const Value column = Shifted(b, Positions(b, size, 1, 2), gap);
  return FlattenFrom(
      b, b.Apply(BinaryKind::kLessOrEqual, column, Positions(b, size, 0, 2)),
      0);
}

Value MakeTriangle(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Dim count = b.dim(x, -1);
  if (!count.is_constant())
    return b.Fail(Unsupported("a triangle of dynamic size is not supported"));
  const auto side = static_cast<int64_t>(std::sqrt(2.0 * count.value()));
  if (side * (side + 1) / 2 != count.value())
    return b.Fail(Invalid(count.value(), " elements do not make a triangle"));
  const int64_t gap = std::abs(n.Int("offset", 0));
  const Value inside = BelowDiagonal(b, side + gap, gap);
  const Value seen =
      b.Emit(op::CumulativeSum{0}, {b.Cast(inside, DType::kI64)});
  const Value flat =
      ZeroUnless(b, inside, Gather(b, x, Relu(b, Shifted(b, seen, -1)), -1));
  if (!n.ok()) return {};
  Dims dims = b.dims(x);
  dims.back() = side + gap;
  dims.emplace_back(side + gap);
  return Transposed(b, b.Reshape(flat, dims), PacksUpper(n));
}

Value ExtractTriangle(Builder& b, NodeView& n) {
  const Value x = Transposed(b, n.Input(0), PacksUpper(n));
  const Dim size = b.dim(x, -1);
  if (!CheckSize(b, "the matrix's height", b.dim(x, -2), size)) return {};
  const int64_t gap = std::abs(n.Int("offset", 0));
  const Dim side = size - gap;
  if (side.highest() < 1) return n.Refuse("offset", "one inside the matrix");
  // Ties keep their order, so the places inside come first, row by row.
  Values places = b.EmitAll(op::TopK{0, FloorDiv(side * (side + 1), 2)},
                            {b.Cast(BelowDiagonal(b, size, gap), DType::kF32)});
  places.resize(2);
  return Gather(b, FlattenFrom(b, x, b.rank(x) - 2), places[1], -1);
}

// The last axis of `x` as a diagonal, `offset` above the main one.
Value DiagonalMatrix(Builder& b, Value x, int64_t offset) {
  if (!CheckRank(b, x, 1)) return {};
  const Value columns =
      PadAxis(b, x, b.rank(x) - 1, Max(offset, 0), Max(-offset, 0));
  const Dim size = b.dim(columns, -1);
  const Value diagonal = Equal(b, Shifted(b, Positions(b, size, 0, 2), offset),
                               Positions(b, size, 1, 2));
  return ZeroUnless(b, diagonal, Unsqueeze(b, columns, {-2}));
}

// Of the last two axes.
Value DiagonalOf(Builder& b, Value x, int64_t offset) {
  const Dim width = b.dim(x, -1);
  const Dim row = Max(-offset, 0);
  const Dim column = Max(offset, 0);
  const Dim count = Min(b.dim(x, -2) - row, width - column);
  if (!b.status().ok()) return {};
  if (count.highest() < 1)
    return b.Fail(Invalid(ToString(b.type(x)), " has no diagonal ", offset));
  const Value places =
      b.Add(b.Mul(Positions(b, count, 0, 1), SizeScalar(b, width + 1)),
            SizeScalar(b, row * width + column));
  return Gather(b, FlattenFrom(b, x, b.rank(x) - 2), places, -1);
}

Value Diag(Builder& b, NodeView& n) {
  n.Ignore({"axis1", "axis2"});  // For a vector.
  const Value x = n.Input(0);
  if (b.rank(x) == 1) return DiagonalMatrix(b, x, n.Int("k", 0));
  const int rows = n.Axis("axis1", 0, b.rank(x));
  const int columns = n.Axis("axis2", 1, b.rank(x));
  if (rows == columns) return n.Refuse("axis2", "another axis than axis1");
  Axes order;
  for (int i = 0; i < b.rank(x); ++i) {
    if (i != rows && i != columns) order.push_back(i);
  }
  order.insert(order.end(), {rows, columns});
  return DiagonalOf(b, b.Transpose(x, order), n.Int("k", 0));
}

Value MakeDiagonal(Builder& b, NodeView& n) {
  return DiagonalMatrix(b, n.Input(0), n.Int("offset", 0));
}

Value ExtractDiagonal(Builder& b, NodeView& n) {
  return DiagonalOf(b, n.Input(0), n.Int("offset", 0));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"FullyConnected", FullyConnected},
    {"_linalg_extractdiag linalg_extractdiag", ExtractDiagonal},
    {"_linalg_extracttrian linalg_extracttrian", ExtractTriangle},
    {"_linalg_gemm linalg_gemm", Gemm},
    {"_linalg_gemm2 linalg_gemm2", Gemm2},
    {"_linalg_makediag linalg_makediag", MakeDiagonal},
    {"_linalg_maketrian linalg_maketrian", MakeTriangle},
    {"_linalg_syrk linalg_syrk", Syrk},
    {"_linalg_trmm linalg_trmm", Trmm},
    {"_linalg_trsm linalg_trsm", Trsm},
    {"batch_dot", BatchDot},
    {"diag", Diag},
    {"dot", Dot},
});

}  // namespace

Operators MatrixOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
