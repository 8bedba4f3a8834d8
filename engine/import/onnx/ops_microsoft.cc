// The com.microsoft fusions that ONNX Runtime's optimiser writes into
// transformers, and what its quantizer makes of them.

#include <array>
#include <limits>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/formulas.h"
#include "engine/graph/idioms.h"
#include "engine/graph/quantization.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

// `x` plus input `index`, if there is one.
Value PlusInput(Builder& b, NodeView& n, Value x, int index) {
  return n.OptionalInput(index).valid() ? b.Add(x, n.Input(index)) : x;
}

template <UnaryKind kKind>
Value BiasedGelu(Builder& b, NodeView& n) {
  return b.Apply(kKind, PlusInput(b, n, n.Input(0), 1));
}

Value QuickGelu(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  return b.Mul(
      x, b.Apply(UnaryKind::kSigmoid, Scaled(b, x, n.Float("alpha", 1.702F))));
}

double Epsilon(NodeView& n) { return n.Float("epsilon", 1e-12F); }

// By the scale in input `index`, and the shift that may follow it.
Value Normalized(Builder& b, NodeView& n, Value x, int index) {
  const Value scale = n.Input(index);
  const Value shift = n.OptionalInput(index + 1);
  return LayerNorm(
      b, x, scale,
      shift.valid() ? shift : Expand(b, b.ScalarLike(x, 0), b.dims(scale)),
      Epsilon(n));
}

// The first two inputs and a bias, which is also the fourth output.
Value SkipSum(Builder& b, NodeView& n, int bias) {
  const Value sum = b.Add(PlusInput(b, n, n.Input(0), bias), n.Input(1));
  n.SetOutput(3, sum);
  return sum;
}

Value SkipLayerNormalization(Builder& b, NodeView& n) {
  return Normalized(b, n, SkipSum(b, n, 4), 2);
}

Value SkipSimplifiedLayerNormalization(Builder& b, NodeView& n) {
  const Value x = Widened(b, SkipSum(b, n, 3));
  const Value unit = b.Div(x, RootMeanSquare(b, x, {-1}, Epsilon(n)));
  return b.Mul(b.Cast(unit, b.dtype(n.Input(0))), n.Input(2));
}

// How many tokens of each row count, by the mask in input 7.
Value MaskedLengths(Builder& b, NodeView& n) {
  const Value tokens = n.Input(0);
  const Value mask = n.OptionalInput(7).valid()
                         ? n.Input(7)
                         : Expand(b, b.ScalarLike(tokens, 0), b.dims(tokens));
  const Value ones = b.Cast(Equal(b, mask, b.ScalarLike(mask, 1)), DType::kI32);
  return Squeeze(b, Reduce(b, ReduceKind::kSum, ones, {1}), {1});
}

Value EmbedLayerNormalization(Builder& b, NodeView& n) {
  n.Ignore({"mask_index_type"});  // Says whether the second output is wanted.
  const Value tokens = n.Input(0);
  const Value positions = n.OptionalInput(8).valid()
                              ? n.Input(8)
                              : Positions(b, b.dim(tokens, 1), 1, 2);
  Value sum = b.Add(Gather(b, n.Input(2), tokens, 0),
                    Gather(b, n.Input(3), positions, 0));
  if (n.OptionalInput(1).valid())
    sum = b.Add(sum, Gather(b, n.Input(4), n.Input(1), 0));
  n.SetOutput(1, MaskedLengths(b, n));
  n.SetOutput(2, sum);
  return Normalized(b, n, sum, 5);
}

// Inputs 2 to 6 are levels. Their scales follow from 8, and zero points
// from 13.
Value QEmbedLayerNormalization(Builder& b, NodeView& n) {
  const auto real = [&](int index, Value levels) {
    return Dequantize(b, levels, n.ScalarInput(index + 6),
                      n.ScalarInput(index + 11));
  };
  const auto rows = [&](int index, Value ids) {
    return real(index, Gather(b, n.Input(index), ids, 0));
  };
  const Value tokens = n.Input(0);
  Value sum =
      b.Add(rows(2, tokens), rows(3, Positions(b, b.dim(tokens, 1), 1, 2)));
  if (n.OptionalInput(1).valid()) sum = b.Add(sum, rows(4, n.Input(1)));
  n.SetOutput(1, MaskedLengths(b, n));
  return LayerNorm(b, sum, real(5, n.Input(5)), real(6, n.Input(6)),
                   Epsilon(n));
}

// [N, length, heads * size] to [N, heads, length, size], unless it is that.
Value Heads(Builder& b, NodeView& n, Value x) {
  const Dim heads = n.Int("num_heads");
  if (!CheckRank(b, x, 3, 4) || b.rank(x) == 4) return x;
  return b.Transpose(b.Reshape(x, {b.dim(x, 0), b.dim(x, 1), heads,
                                   FloorDiv(b.dim(x, 2), heads)}),
                     {0, 2, 1, 3});
}

// Which keys count, shaped to broadcast against `scores`. A vector holds the
// end of each row, and perhaps then the start of each.
Value AllowedKeys(Builder& b, Value mask, Value scores) {
  if (!CheckRank(b, mask, 1, 3)) return {};
  if (b.rank(mask) > 1) {
    return Unsqueeze(b, Less(b, b.ScalarLike(mask, 0), mask),
                     b.rank(mask) == 2 ? Shape{1, 2} : Shape{1});
  }
  mask = b.Cast(mask, DType::kI64);
  const Dim batch = b.dim(scores, 0);
  const Value keys = Positions(b, b.dim(scores, 3), 3, 4);
  const auto before = [&](Value bounds) {
    return Less(b, keys, b.Reshape(bounds, {batch, 1, 1, 1}));
  };
  if (b.dim(mask, 0) != 2 * batch) return before(mask);
  return b.Mul(before(SliceAxis(b, mask, 0, 0, batch)),
               Not(b, before(SliceAxis(b, mask, 0, batch, batch))));
}

// On heads. The mask and the scores' bias may be invalid.
Value Attend(Builder& b, NodeView& n, Value query, Value key, Value value,
             Value mask, Value bias) {
  Value scores =
      MatMul(b, Widened(b, query), b.Transpose(Widened(b, key), {0, 1, 3, 2}));
  scores = ScaledScores(b, scores, n.Float("scale", 0), b.dim(query, 3));
  if (bias.valid()) scores = b.Add(scores, Widened(b, bias));
  const auto unless = [&](Value allowed, double penalty) {
    return b.Add(scores, b.Select(allowed, b.ScalarLike(scores, 0),
                                  b.ScalarLike(scores, penalty)));
  };
  const double filter = n.Float("mask_filter_value", -10000);
  if (mask.valid()) scores = unless(AllowedKeys(b, mask, scores), filter);
  if (n.Flag("unidirectional")) {
    const Dim past = b.dim(key, 2) - b.dim(query, 2);
    const Value ends =
        b.Add(Positions(b, b.dim(query, 2), 2, 4), b.FromSizes({past + 1}));
    scores = unless(Less(b, Positions(b, b.dim(key, 2), 3, 4), ends),
                    std::numeric_limits<float>::lowest());
  }
  const Value y = MatMul(b, Softmax(b, scores, -1), Widened(b, value));
  return b.Cast(FlattenFrom(b, b.Transpose(y, {0, 2, 1, 3}), 2),
                b.dtype(query));
}

// On the heads of queries, keys and values. Those of `past`, if it is valid,
// come first, and output 1 has them all.
Value AttendAfter(Builder& b, NodeView& n, Values parts, Value past, Value mask,
                  Value bias) {
  n.Require("do_rotary", int64_t{0});
  n.Require("past_present_share_buffer", int64_t{0});
  for (int i = 0; i < 2 && past.valid(); ++i) {
    const Value earlier = Squeeze(b, SliceAxis(b, past, 0, i, 1), {0});
    parts[1 + i] = Concat(b, {earlier, parts[1 + i]}, 2);
  }
  if (n.output_count() > 1 && b.dim(parts[1], 3) == b.dim(parts[2], 3)) {
    n.SetOutput(
        1, Concat(b, {b.WithRank(parts[1], 5), b.WithRank(parts[2], 5)}, 0));
  }
  return Attend(b, n, parts[0], parts[1], parts[2], mask, bias);
}

Value Attention(Builder& b, NodeView& n) {
  n.Ignore({"rotary_embedding_dim"});
  const Value weights = n.Input(1);
  const Value bias = n.OptionalInput(2);
  Dims sizes = ToDims(n.Ints("qkv_hidden_sizes"));
  if (sizes.empty()) sizes.assign(3, FloorDiv(b.dim(weights, 1), 3));
  if (sizes.size() != 3)
    return b.Fail(Invalid("attribute \"qkv_hidden_sizes\" must hold 3 sizes"));
  Values parts;  // Queries, keys and values.
  Dim start = 0;
  for (const Dim& size : sizes) {
    const Value own =
        b.Transpose(SliceAxis(b, weights, 1, start, size), {1, 0});
    parts.push_back(
        Heads(b, n,
              Dense(b, n.Input(0), own,
                    bias.valid() ? SliceAxis(b, bias, 0, start, size) : bias)));
    start = start + size;
  }
  return AttendAfter(b, n, parts, n.OptionalInput(4), n.OptionalInput(3),
                     n.OptionalInput(5));
}

Value QAttention(Builder& b, NodeView& n) {
  const Value all =
      LowerAs(b, n, "com.microsoft.MatMulIntegerToFloat",
              {n.Input(0), n.Input(1), n.Input(3), n.Input(4),
               n.OptionalInput(6), n.OptionalInput(7), n.Input(2)})[0];
  const Dim size = FloorDiv(b.dim(all, 2), 3);
  Values parts;
  for (int i = 0; i < 3; ++i)
    parts.push_back(Heads(b, n, SliceAxis(b, all, 2, i * size, size)));
  return AttendAfter(b, n, parts, n.OptionalInput(8), n.OptionalInput(5), {});
}

Value MultiHeadAttention(Builder& b, NodeView& n) {
  if (!n.OptionalInput(1).valid() || !n.OptionalInput(2).valid())
    return b.Fail(
        Unsupported("packed queries, keys and values are not supported"));
  const Value bias = n.OptionalInput(3);
  Values parts;
  Dim start = 0;
  for (int i = 0; i < 3; ++i) {
    Value x = n.Input(i);
    // Keys and values that come as heads have had their bias.
    if (bias.valid() && b.rank(x) == 3) {
      x = b.Add(x, SliceAxis(b, bias, 0, start, b.dim(x, 2)));
      start = start + b.dim(x, 2);
    }
    x = Heads(b, n, x);
    if (i > 0 && n.OptionalInput(5 + i).valid())
      x = Concat(b, {n.Input(5 + i), x}, 2);
    if (i > 0) n.SetOutput(i, x);
    parts.push_back(x);
  }
  return Attend(b, n, parts[0], parts[1], parts[2], n.OptionalInput(4),
                n.OptionalInput(5));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"com.microsoft.Attention", Attention},
    {"com.microsoft.BiasGelu", BiasedGelu<UnaryKind::kGelu>},
    {"com.microsoft.EmbedLayerNormalization", EmbedLayerNormalization},
    {"com.microsoft.FastGelu", BiasedGelu<UnaryKind::kGeluTanh>},
    {"com.microsoft.Gelu", BiasedGelu<UnaryKind::kGelu>},
    {"com.microsoft.MultiHeadAttention", MultiHeadAttention},
    {"com.microsoft.QAttention", QAttention},
    {"com.microsoft.QEmbedLayerNormalization", QEmbedLayerNormalization},
    {"com.microsoft.QuickGelu", QuickGelu},
    {"com.microsoft.SkipLayerNormalization", SkipLayerNormalization},
    {"com.microsoft.SkipSimplifiedLayerNormalization",
     SkipSimplifiedLayerNormalization},
});

}  // namespace

Operators MicrosoftOperators() { return kOperators; }

}  // namespace inferry::onnx_import
