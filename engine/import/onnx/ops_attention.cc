// Attention and rotary position embeddings.

#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/subgraph.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// [N, length, heads * size] to [N, heads, length, size], unless it is that.
Value SplitHeads(Builder& b, NodeView& n, Value x, const char* attribute) {
  const int64_t heads = n.Int(attribute, 0);
  if (!CheckRank(b, x, 3, 4) || b.rank(x) == 4) return x;
  if (heads < 1) {
    return b.Fail(Invalid("a 3-D input needs attribute \"", attribute, "\""));
  }
  return b.Transpose(b.Reshape(x, {b.dim(x, 0), b.dim(x, 1), heads,
                                   FloorDiv(b.dim(x, 2), heads)}),
                     {0, 2, 1, 3});
}

// The way back, to the rank of `like`.
Value JoinHeads(Builder& b, Value x, Value like) {
  if (b.rank(like) == 4) return x;
  return FlattenFrom(b, b.Transpose(x, {0, 2, 1, 3}), 2);
}

// Repeats each key or value head for the query heads that share it.
Value SharedHeads(Builder& b, Value x, const Dim& heads) {
  if (!CheckRank(b, x, 4, 4) || b.dim(x, 1) == heads) return x;
  const Dims d = b.dims(x);
  const Value repeated = Expand(
      b, Unsqueeze(b, x, {2}), {d[0], d[1], FloorDiv(heads, d[1]), d[2], d[3]});
  return b.Reshape(repeated, {d[0], heads, d[2], d[3]});
}

Value BiasWhere(Builder& b, Value allowed, Value like) {
  return b.Select(allowed, b.ScalarLike(like, 0), b.ScalarLike(like, kMasked));
}

// `past` is the number of keys that come before the first query.
Value MaskScores(Builder& b, NodeView& n, Value scores, const Dim& past) {
  const Dim keys = b.dim(scores, 3);
  const Value positions = Positions(b, keys, 3, 4);
  if (Value mask = n.OptionalInput(3); mask.valid()) {
    mask = b.dtype(mask) == DType::kBool ? BiasWhere(b, mask, scores)
                                         : b.Cast(mask, b.dtype(scores));
    // Keys past the end of a short mask are masked.
    const Dim missing = Max(keys - b.dim(mask, -1), 0);
    if (!n.ok()) return {};
    Dims after(b.rank(mask), 0);
    after.back() = missing;
    scores =
        b.Add(scores, PadWith(b, mask, Dims(after.size(), 0), after, kMasked));
  }
  if (n.Flag("is_causal")) {
    const Value ends =
        b.Add(Positions(b, b.dim(scores, 2), 2, 4), b.FromSizes({past + 1}));
    scores = b.Add(scores, BiasWhere(b, Less(b, positions, ends), scores));
  }
  if (const Value lengths = n.OptionalInput(6); lengths.valid()) {
    const Value ends = AlongAxis(b, lengths, scores, 0);
    scores = b.Add(scores, BiasWhere(b, Less(b, positions, ends), scores));
  }
  return scores;
}

Value Attention(Builder& b, NodeView& n) {
  const Value query = SplitHeads(b, n, n.Input(0), "q_num_heads");
  Value key = SplitHeads(b, n, n.Input(1), "kv_num_heads");
  Value value = SplitHeads(b, n, n.Input(2), "kv_num_heads");
  Dim past = 0;
  if (n.OptionalInput(4).valid() || n.OptionalInput(5).valid()) {
    past = b.dim(n.Input(4), 2);
    key = Concat(b, {n.Input(4), key}, 2);
    value = Concat(b, {n.Input(5), value}, 2);
  }
  n.SetOutput(1, key);
  n.SetOutput(2, value);
  const Dim heads = b.dim(query, 1);
  const auto shared = [&](Value x) {
    return SharedHeads(b, Widened(b, x), heads);
  };
  // The scores after each step, any of which can be the last output.
  std::array<Value, 4> steps;
  const Value products =
      MatMul(b, Widened(b, query), b.Transpose(shared(key), {0, 1, 3, 2}));
  const Value size = b.Cast(b.FromSizes({b.dim(query, 3)}), b.dtype(products));
  steps[0] = b.Mul(products, n.Has("scale")
                                 ? b.ScalarLike(products, n.Float("scale", 1))
                                 : b.Div(b.ScalarLike(products, 1),
                                         b.Apply(UnaryKind::kSqrt, size)));
  const double cap = n.Float("softcap", 0);
  steps[1] =
      cap > 0
          ? Scaled(b, b.Apply(UnaryKind::kTanh, Scaled(b, steps[0], 1 / cap)),
                   cap)
          : steps[0];
  steps[2] = MaskScores(b, n, steps[1], past);
  const DType precision = n.TypeCode("softmax_precision", b.dtype(products));
  steps[3] =
      b.Cast(Softmax(b, b.Cast(steps[2], precision), -1), b.dtype(products));
  const int64_t step = n.Int("qk_matmul_output_mode", 0);
  if (step < 0 || step >= std::ssize(steps))
    return b.Fail(Invalid("qk_matmul_output_mode must be 0 to 3, not ", step));
  n.SetOutput(3, b.Cast(steps[step], b.dtype(query)));
  return JoinHeads(b,
                   b.Cast(MatMul(b, steps[3], shared(value)), b.dtype(query)),
                   n.Input(0));
}

Value RotaryEmbedding(Builder& b, NodeView& n) {
  const Value x = SplitHeads(b, n, n.Input(0), "num_heads");
  const Dim size = b.dim(x, 3);
  const int64_t asked = n.Int("rotary_embedding_dim", 0);
  const Dim rotated = asked == 0 ? size : asked;
  const Dim half = FloorDiv(rotated, 2);
  const auto table = [&](int index) {
    const Value positions = n.OptionalInput(3);
    const Value all = n.Input(index);
    return Unsqueeze(b, positions.valid() ? Gather(b, all, positions, 0) : all,
                     {1});
  };
  const Value cos = table(1);
  const Value sin = table(2);
  const bool interleaved = n.Flag("interleaved");
  const int64_t step = interleaved ? 2 : 1;
  const Value first = SliceAxis(b, x, 3, 0, half, step);
  const Value second = SliceAxis(b, x, 3, interleaved ? 1 : half, half, step);
  const Value real = b.Sub(b.Mul(cos, first), b.Mul(sin, second));
  const Value imaginary = b.Add(b.Mul(sin, first), b.Mul(cos, second));
  const int pair_axis = interleaved ? 4 : 3;
  const Value pairs = Concat(
      b,
      {Unsqueeze(b, real, {pair_axis}), Unsqueeze(b, imaginary, {pair_axis})},
      pair_axis);
  Values parts = {FlattenFrom(b, pairs, 3)};
  if (rotated != size)
    parts.push_back(SliceAxis(b, x, 3, rotated, size - rotated));
  return JoinHeads(b, Concat(b, parts, 3), n.Input(0));
}

// Keeps a state [N, heads, key size, value size], which each step decays, adds
// its key and value to, and reads with its queries.
Value LinearAttention(Builder& b, NodeView& n) {
  n.Ignore({"chunk_size"});  // A hint for speed.
  const auto [gated, corrected] = n.Choice<std::pair<bool, bool>>(
      "update_rule", {{"gated_delta", {true, true}},
                      {"linear", {false, false}},
                      {"gated", {true, false}},
                      {"delta", {false, true}}});
  if (gated != n.OptionalInput(4).valid() ||
      corrected != n.OptionalInput(5).valid())
    b.Fail(Invalid("the decay and beta inputs do not fit the update_rule"));
  const Value query = n.Input(0);
  const Dim heads = n.Int("kv_num_heads");
  const Dim sharing = FloorDiv(n.Int("q_num_heads"), heads);
  const Dim key_size = FloorDiv(b.dim(n.Input(1), 2), heads);
  const Dim value_size = FloorDiv(b.dim(n.Input(2), 2), heads);
  const Dim batch = b.dim(query, 0);
  const Dim steps = b.dim(query, 1);
  const Value past = n.OptionalInput(3);

  LoopBuilder loop(b, steps);
  Builder& body = loop.body();
  const auto now = [&](int index, const Dim& x, const Dim& y, const Dim& z) {
    const Value all =
        b.Reshape(Widened(b, n.Input(index)), {batch, steps, x, y, z});
    return loop.Row(b.Transpose(all, {1, 0, 2, 3, 4}));
  };
  Value state = loop.Carry(
      Expand(b, Widened(b, past.valid() ? past : b.ScalarLike(query, 0)),
             {batch, heads, key_size, value_size}));
  if (gated) {
    const Value decay = now(4, heads, FloorDiv(b.dim(n.Input(4), 2), heads), 1);
    state = body.Mul(state, body.Apply(UnaryKind::kExp, decay));
  }
  const Value key = now(1, heads, 1, key_size);
  Value value = now(2, heads, 1, value_size);
  if (corrected) {
    value = body.Mul(now(5, b.dim(n.Input(5), 2), 1, 1),
                     body.Sub(value, MatMul(body, key, state)));
  }
  state = body.Add(state, body.Mul(body.Transpose(key, {0, 1, 3, 2}), value));
  const Value read = MatMul(body, now(0, heads, sharing, key_size), state);
  const Values results = loop.Finish({state}, {FlattenFrom(body, read, 1)});

  n.SetOutput(1, b.Cast(results[0], b.dtype(past.valid() ? past : query)));
  const Value y = b.Transpose(results[1], {1, 0, 2});
  return b.Cast(ScaledScores(b, y, n.Float("scale", 0), key_size),
                b.dtype(query));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Attention", Attention},
    {"LinearAttention", LinearAttention},
    {"RotaryEmbedding", RotaryEmbedding},
});

}  // namespace

Value ScaledScores(Builder& b, Value scores, double scale, const Dim& size) {
  if (scale != 0) return Scaled(b, scores, scale);
  const Value root =
      b.Apply(UnaryKind::kSqrt, b.Cast(b.FromSizes({size}), b.dtype(scores)));
  return b.Mul(scores, b.Div(b.ScalarLike(scores, 1), root));
}

Operators AttentionOperators() { return kOperators; }

}  // namespace inferry::onnx_import
