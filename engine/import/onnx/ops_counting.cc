// Operators that find and count equal elements.

#include <algorithm>
#include <array>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/subgraph.h"
#include "engine/import/onnx/axes.h"
#include "engine/import/onnx/operators.h"
#include "engine/tensor/convert.h"

namespace inferry::onnx_import {
namespace {

// Each skip adds nodes to the graph.
constexpr int64_t kMaxSkip = 64;
constexpr int64_t kMaxGramLength = 64;

Value Zeros(Builder& b, const Dims& dims) {
  return Expand(b, b.Scalar(DType::kI64, 0), dims);
}

// The indices that sort a vector, equal elements keeping their order.
Value SortingOrder(Builder& b, Value x) {
  const Values sorted = b.EmitAll(op::TopK{0, b.dim(x, 0), false}, {x});
  return sorted.size() == 2 ? sorted[1] : Value{};
}

// The same for rows: by the last column, then by each column before it.
Value OrderOfRows(Builder& b, Value rows) {
  LoopBuilder loop(b, b.dim(rows, 1));
  Builder& body = loop.body();
  const Value order = loop.Carry(Positions(b, b.dim(rows, 0), 0, 1));
  const Value column = loop.Row(Reverse(b, b.Transpose(rows, {1, 0}), 0));
  const Value next = Gather(
      body, order, SortingOrder(body, Gather(body, column, order, 0)), 0);
  return loop.Finish({next})[0];
}

Value Unique(Builder& b, NodeView& n) {
  const Value x = n.Has("axis") ? n.Input(0) : FlattenFrom(b, n.Input(0), 0);
  const int axis = n.Axis("axis", 0, b.rank(x));
  Axes front = ListedAxes(b, std::nullopt, b.rank(x), b.rank(x));
  if (!n.ok()) return {};
  std::rotate(front.begin(), front.begin() + axis, front.begin() + axis + 1);
  const Value rows = FlattenFrom(b, b.Transpose(x, front), 1);
  const Dim count = b.dim(rows, 0);
  const Value order = OrderOfRows(b, rows);

  const Value sorted = Gather(b, rows, order, 0);
  const Value all = Positions(b, count, 0, 1);
  const Value previous = Gather(b, sorted, Shifted(b, all, -1), 0);
  const Value differs = Squeeze(
      b, Reduce(b, ReduceKind::kMax, Not(b, Equal(b, sorted, previous)), {1}),
      {1});
  const Value begins = b.Add(differs, Not(b, all));
  const Value starts =
      Squeeze(b, b.Emit(op::NonZero{Dim::Symbol("unique")}, {begins}), {0});
  const Dim found = b.dim(starts, 0);
  Value firsts = Gather(b, order, starts, 0);
  Value groups = Shifted(
      b, b.Emit(op::CumulativeSum{0}, {b.Cast(begins, DType::kI64)}), -1);
  if (!n.Flag("sorted", true)) {
    const Value by_appearance = SortingOrder(b, firsts);
    firsts = Gather(b, firsts, by_appearance, 0);
    groups = Gather(b, SortingOrder(b, by_appearance), groups, 0);
  }
  n.SetOutput(1, firsts);
  n.SetOutput(2, b.Emit(op::ScatterElements{0}, {all, order, groups}));
  n.SetOutput(
      3, b.Emit(op::ScatterElements{0, ReduceKind::kSum},
                {Zeros(b, {found}), groups, Shifted(b, Zeros(b, {count}), 1)}));
  return Gather(b, x, firsts, axis);
}

// How often each of grams[count, length] is in each row, `step` apart.
Value CountGrams(Builder& b, Value rows, Value grams, int64_t step) {
  const Dim length = b.dim(grams, 1);
  const Dim starts = Max(b.dim(rows, 1) - (length - 1) * step, 0);
  const Value places =
      b.Add(Positions(b, starts, 0, 3),
            b.Mul(Positions(b, length, 2, 3), b.FromSizes({step})));
  const Value same = Reduce(b, ReduceKind::kMin,
                            Equal(b, Gather(b, rows, places, 1), grams), {3});
  return Squeeze(b, Reduce(b, ReduceKind::kSum, b.Cast(same, DType::kF32), {1}),
                 {1, 3});
}

Value TfIdfVectorizer(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Shape pool = n.Ints("pool_int64s");
  const Shape indices = n.Ints("ngram_indexes");
  Shape bounds = n.Ints("ngram_counts");
  bounds.push_back(std::ssize(pool));
  const int64_t shortest = n.Int("min_gram_length");
  const int64_t longest = n.Int("max_gram_length");
  const int64_t skips = n.Int("max_skip_count");
  if (skips < 0 || skips > kMaxSkip ||
      std::ssize(bounds) > kMaxGramLength + 1) {
    b.Fail(Unsupported("only up to ", kMaxSkip, " skips and grams of ",
                       kMaxGramLength, " are supported"));
  }
  if (indices.empty() || std::ranges::min(indices) < 0)
    b.Fail(Invalid("attribute \"ngram_indexes\" must hold indices"));
  if (!CheckRank(b, x, 1, 2)) return {};
  const Value rows = b.WithRank(b.Cast(x, DType::kI64), 2);
  const Value tokens = b.Constant(MakeTensor(
      DType::kI64, {std::ssize(pool)}, std::vector(pool.begin(), pool.end())));
  Values parts;
  for (int64_t length = 1; length < std::ssize(bounds); ++length) {
    const Dim size = Dim(bounds[length]) - bounds[length - 1];
    const Dim count = FloorDiv(size, length);
    const Value grams = b.Reshape(
        SliceAxis(b, tokens, 0, bounds[length - 1], size), {count, length});
    Value total = Expand(b, b.Scalar(DType::kF32, 0), {b.dim(rows, 0), count});
    const bool wanted = length >= shortest && length <= longest;
    for (int64_t skip = 0; wanted && skip <= (length == 1 ? 0 : skips); ++skip)
      total = b.Add(total, CountGrams(b, rows, grams, skip + 1));
    parts.push_back(total);
  }
  const Value counts = Concat(b, parts, 1);
  const Value places =
      b.Constant(MakeTensor(DType::kI64, {std::ssize(indices)},
                            std::vector(indices.begin(), indices.end())));
  Value y =
      b.Emit(op::ScatterElements{1, ReduceKind::kSum},
             {Expand(b, b.Scalar(DType::kF32, 0),
                     {b.dim(rows, 0), Dim(std::ranges::max(indices)) + 1}),
              Expand(b, places, b.dims(counts)), counts});
  const auto [weighted, binary] =
      n.Choice<std::pair<bool, bool>>("mode", {{"TF", {false, false}},
                                               {"IDF", {true, true}},
                                               {"TFIDF", {true, false}}});
  if (binary) y = b.Apply(UnaryKind::kSign, y);
  n.Ignore({"weights"});  // Plain counts have none.
  if (weighted && n.Has("weights")) {
    const std::vector<float> weights = n.Floats("weights");
    y = b.Mul(
        y, b.Constant(MakeTensor(DType::kF32, {std::ssize(weights)}, weights)));
  }
  return b.rank(x) == 1 ? Squeeze(b, y, {0}) : y;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"TfIdfVectorizer", TfIdfVectorizer},
    {"Unique", Unique},
});

}  // namespace

Operators CountingOperators() { return kOperators; }

}  // namespace inferry::onnx_import
