// Matrix products: MatMul, Gemm and Einsum.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/quantization.h"
#include "engine/graph/subgraph.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

Value MatrixProduct(Builder& b, NodeView& n) {
  return MatMul(b, n.Input(0), n.Input(1));
}

// alpha * left * right + beta * addend, whose last term may be missing.
Value ScaledProduct(Builder& b, NodeView& n, Value left, Value right,
                    Value addend) {
  const bool transposed = n.Int("transB", 0) != 0;
  const double alpha = n.Float("alpha", 1);
  const double beta = n.Float("beta", 1);
  addend = addend.valid() && beta != 0 ? Scaled(b, addend, beta) : Value{};
  Value product;
  if ((b.constant(right) && IsFloat(b.dtype(right))) ||
      IsQuantizedWeights(b, right)) {
    const Value weights = transposed ? right : b.Transpose(right, {1, 0});
    if (alpha == 1 && b.dims(addend) == Dims{b.dim(weights, 0)})
      return Dense(b, left, weights, addend);
    product = Dense(b, left, weights);
  } else {
    product = MatMul(b, left, transposed ? b.Transpose(right, {1, 0}) : right);
  }
  product = Scaled(b, product, alpha);
  return addend.valid() ? b.Add(product, addend) : product;
}

Value SwapLastAxes(Builder& b, Value x) {
  Axes order(b.rank(x));
  std::iota(order.begin(), order.end(), 0);
  if (order.size() >= 2) std::swap(order[order.size() - 2], order.back());
  return b.Transpose(x, order);
}

Value Gemm(Builder& b, NodeView& n) {
  // Before opset 29 a vector was not allowed. ONNX Runtime takes it for a row.
  const bool any_rank = n.opset() >= 29;
  Value left = n.Input(0);
  if (!CheckRank(b, left, 1, any_rank ? kMaxRank : 2) ||
      !CheckRank(b, n.Input(1), 2, 2))
    return {};
  if (!any_rank) left = b.WithRank(left, 2);
  if (n.Int("transA", 0) != 0) left = SwapLastAxes(b, left);
  const auto is_whole = [&](const char* name) {
    return std::trunc(n.Float(name, 1)) == n.Float(name, 1);
  };
  // A fraction of an integer is rounded only in the result.
  const DType dtype = b.dtype(left);
  const bool exact = IsFloat(dtype) || (is_whole("alpha") && is_whole("beta"));
  const auto operand = [&](Value x) {
    return exact || !x.valid() ? x : b.Cast(x, DType::kF64);
  };
  return b.Cast(ScaledProduct(b, n, operand(left), operand(n.Input(1)),
                              operand(n.OptionalInput(2))),
                dtype);
}

// Multiplies each row by every group's matrix, and picks among the products:
// picking the matrices would copy one for each row.
Value GroupedMatMul(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  Value weights = n.Input(1);
  Value groups = b.Cast(n.Input(2), DType::kI64);
  if (!CheckRank(b, x, 2, 2) || !CheckRank(b, weights, 3, 3) ||
      !CheckRank(b, groups, 2, 2))
    return {};
  if (n.Int("transB", 0) == 0) weights = SwapLastAxes(b, weights);
  const Dim rows = b.dim(x, 0);
  const Dim count = b.dim(weights, 0);
  const Dim width = b.dim(weights, 1);
  const Value columns = b.Transpose(
      b.Reshape(weights, {count * width, b.dim(weights, 2)}), {1, 0});
  Value all = b.Reshape(MatMul(b, x, columns), {rows, count, width});
  if (n.OptionalInput(3).valid()) all = b.Add(all, n.Input(3));
  // A negative index fails the run too, and does not count from the end.
  groups = b.Select(Less(b, groups, b.ScalarLike(groups, 0)),
                    b.FromSizes({count}), groups);
  return b.Emit(op::GatherNd{1}, {all, Unsqueeze(b, groups, {2})});
}

// A tensor with a character for each axis. An ellipsis's axes are labelled
// with the bytes ..., 2, 1, which no equation can hold.
struct Term {
  Value value;
  std::string labels;
};

bool Holds(const std::string& labels, char label) {
  return labels.find(label) != std::string::npos;
}

std::string WithEllipsis(std::string text, int axes) {
  std::string labels;
  for (int i = axes; i > 0; --i) labels += static_cast<char>(i);
  const size_t at = text.find("...");
  return at == std::string::npos ? text : text.replace(at, 3, labels);
}

// `term` with its axes in the order of `labels`.
Value Arranged(Builder& b, const Term& term, const std::string& labels) {
  Axes order;
  for (const char label : labels)
    order.push_back(static_cast<int>(term.labels.find(label)));
  return b.Transpose(term.value, order);
}

// Takes the diagonals of repeated labels, and sums the axes not in `needed`.
Term Contracted(Builder& b, Term term, const std::string& needed) {
  const int rank = b.rank(term.value);
  Shape summed;
  std::string kept;
  for (int axis = 0; axis < rank; ++axis) {
    const char label = term.labels[axis];
    const auto first = static_cast<int>(term.labels.find(label));
    if (first != axis) {
      const Dim size = b.dim(term.value, axis);
      term.value = b.Select(Equal(b, Positions(b, size, first, rank),
                                  Positions(b, size, axis, rank)),
                            term.value, b.ScalarLike(term.value, 0));
    }
    if (first == axis && Holds(needed, label)) {
      kept += label;
    } else {
      summed.push_back(axis);
    }
  }
  return {Squeeze(b, Reduce(b, ReduceKind::kSum, term.value, summed), summed),
          kept};
}

// One batched matrix product, which sums the shared labels not in `needed`.
Term Multiplied(Builder& b, const Term& left, const Term& right,
                const std::string& needed) {
  std::string batch;
  std::string rows;
  std::string inner;
  std::string columns;
  for (const char label : left.labels) {
    std::string& shared = Holds(needed, label) ? batch : inner;
    (Holds(right.labels, label) ? shared : rows) += label;
  }
  for (const char label : right.labels) {
    if (!Holds(left.labels, label)) columns += label;
  }
  const auto sizes = [&](const Term& term, const std::string& labels) {
    Dims dims;
    for (const char label : labels) {
      dims.push_back(
          b.dim(term.value, static_cast<int64_t>(term.labels.find(label))));
    }
    return dims;
  };
  const auto matrices = [&](const Term& term, const std::string& down,
                            const std::string& across) {
    Dims dims = sizes(term, batch);
    dims.push_back(Product(sizes(term, down)));
    dims.push_back(Product(sizes(term, across)));
    return b.Reshape(Arranged(b, term, batch + down + across), dims);
  };
  const Value product =
      MatMul(b, matrices(left, rows, inner), matrices(right, inner, columns));
  Dims dims = b.dims(product);
  dims.resize(batch.size());
  for (const Dim& size : sizes(left, rows)) dims.push_back(size);
  for (const Dim& size : sizes(right, columns)) dims.push_back(size);
  return {b.Reshape(product, dims), batch + rows + columns};
}

// Letters, with at most one ellipsis.
bool IsTerm(const std::string& text) {
  const std::string letters = WithEllipsis(text, 0);
  return std::all_of(letters.begin(), letters.end(), absl::ascii_isalpha);
}

// With no arrow: the ellipsis, then the letters that occur once, sorted.
std::string ImpliedResult(const std::string& inputs) {
  std::string result = "...";
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (std::count(inputs.begin(), inputs.end(), letter) == 1) result += letter;
  }
  return result;
}

Value Einsum(Builder& b, NodeView& n) {
  constexpr size_t kMaxOperands = 64;
  std::string equation = n.String("equation");
  std::erase(equation, ' ');
  const Values operands = n.AllInputs();
  const absl::Status misfit = Invalid(
      "equation \"", equation, "\" is malformed or does not fit the inputs");
  const std::vector<std::string> sides = absl::StrSplit(equation, "->");
  const std::vector<std::string> texts = absl::StrSplit(sides[0], ',');
  if (sides.size() > 2 || texts.size() != operands.size() ||
      texts.size() > kMaxOperands) {
    return b.Fail(misfit);
  }
  std::vector<Term> terms;
  int widest = 0;
  for (size_t i = 0; i < texts.size(); ++i) {
    const int rank = b.rank(operands[i]);
    const int hidden =
        rank - static_cast<int>(WithEllipsis(texts[i], 0).size());
    terms.push_back({operands[i], WithEllipsis(texts[i], hidden)});
    if (!IsTerm(texts[i]) || std::ssize(terms[i].labels) != rank)
      return b.Fail(misfit);
    widest = std::max(widest, hidden);
  }
  const std::string text =
      sides.size() == 2 ? sides[1] : ImpliedResult(sides[0]);
  if (!IsTerm(text)) return b.Fail(misfit);
  const std::string result = WithEllipsis(text, widest);
  // The labels of the result and of the terms from `first` on.
  const auto needed = [&](size_t first) {
    std::string labels = result;
    for (size_t i = first; i < terms.size(); ++i) labels += terms[i].labels;
    return labels;
  };
  Term total = Contracted(b, terms[0], needed(1));
  for (size_t i = 1; i < terms.size() && n.ok(); ++i) {
    const Term next = Contracted(b, terms[i], total.labels + needed(i + 1));
    total = Multiplied(b, total, next, needed(i + 1));
  }
  if (!std::is_permutation(result.begin(), result.end(), total.labels.begin(),
                           total.labels.end())) {
    return b.Fail(misfit);
  }
  return Arranged(b, total, result);
}

// Gaussian elimination with partial pivoting, one column an iteration.
Value Det(Builder& outer, NodeView& n) {
  const Value x = n.Input(0);
  if (!CheckRank(outer, x, 2)) return {};
  Dims batch = outer.dims(x);
  const Dim size = batch.back();
  batch.resize(batch.size() - 2);
  const Dims dims = {Product(batch), size, size};
  LoopBuilder loop(outer, size);
  Value a = loop.Carry(outer.Reshape(outer.Cast(x, DType::kF64), dims));
  const Value product =
      loop.Carry(Expand(outer, outer.Scalar(DType::kF64, 1), {dims[0], 1, 1}));

  Builder& b = loop.body();
  const Value k = b.WithRank(loop.iteration(), 1);
  const Value rows = Positions(b, size, 1, 3);
  const Value zero = b.ScalarLike(a, 0);
  const Value best =
      IndexOfExtreme(b,
                     b.Select(Less(b, rows, k), b.ScalarLike(a, -1),
                              b.Apply(UnaryKind::kAbs, Gather(b, a, k, 2))),
                     1, true);
  const Value swapped = b.Select(Equal(b, rows, k), best,
                                 b.Select(Equal(b, rows, best), k, rows));
  a = b.Emit(op::GatherElements{1}, {a, Expand(b, swapped, dims)});
  const Value row = Gather(b, a, k, 1);
  const Value pivot = Gather(b, row, k, 2);
  const Value factors =
      b.Select(b.Mul(Less(b, k, rows), Not(b, Equal(b, pivot, zero))),
               b.Div(Gather(b, a, k, 2), pivot), zero);
  const Value signed_pivot =
      b.Select(Equal(b, best, k), pivot, b.Apply(UnaryKind::kNeg, pivot));
  const Values last = loop.Finish(
      {b.Sub(a, b.Mul(factors, row)), b.Mul(product, signed_pivot)});
  return outer.Cast(outer.Reshape(last[1], batch), outer.dtype(x));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Det", Det},
    {"Einsum", Einsum},
    {"Gemm", Gemm},
    {"GroupedMatMul", GroupedMatMul},
    {"MatMul", MatrixProduct},
});

}  // namespace

Operators MatrixOperators() { return kOperators; }

}  // namespace inferry::onnx_import
