// Attention and rotary position embeddings.

#include <algorithm>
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

// The mask as a bias. Keys past the end of a short one are masked.
Value BiasOfMask(Builder& b, Value mask, Value scores) {
  mask = b.dtype(mask) == DType::kBool ? BiasWhere(b, mask, scores)
                                       : b.Cast(mask, b.dtype(scores));
  const Dim missing = Max(b.dim(scores, 3) - b.dim(mask, -1), 0);
  if (!b.status().ok()) return {};
  Dims after(b.rank(mask), 0);
  after.back() = missing;
  return PadWith(b, mask, Dims(after.size(), 0), after, kMasked);
}

// How many keys on one side of its own a query sees, or -1 for all.
int64_t Reach(Builder& b, NodeView& n, const char* name) {
  const int64_t reach = n.Int(name, -1);
  if (reach < -1) b.Fail(Invalid("attribute \"", name, "\" is below -1"));
  return std::min(reach, 2 * kMaxElements);
}

struct Masking {
  // All the masks as one, which a fused attention takes. Invalid if none.
  Value bias;
  // Which queries see no key, as bool[N, heads, queries, 1] or what broadcasts
  // to that. Invalid if each sees one.
  Value blind;
};

// `past` is the number of keys in the node's own cache.
Masking MaskingOf(Builder& b, NodeView& n, Value scores, const Dim& past) {
  const Value mask = n.OptionalInput(3);
  const Value lengths = n.OptionalInput(6);
  const int64_t left = Reach(b, n, "left_window_size");
  int64_t right = Reach(b, n, "right_window_size");
  if (n.Flag("is_causal")) right = 0;
  if (lengths.valid() && n.OptionalInput(4).valid())
    b.Fail(Invalid("nonpad_kv_seqlen cannot go with past_key"));

  const Dim queries = b.dim(scores, 2);
  const Value keys = Positions(b, b.dim(scores, 3), 3, 4);
  const Value ends =
      lengths.valid() ? AlongAxis(b, lengths, scores, 0) : lengths;
  // With a cache outside the node, the last query is at the last valid key.
  const Value places = b.Add(
      Positions(b, queries, 2, 4),
      ends.valid() ? b.Sub(ends, b.FromSizes({queries})) : b.FromSizes({past}));
  Value bias = mask.valid() ? BiasOfMask(b, mask, scores) : mask;
  const auto allow = [&](Value allowed) {
    const Value more = BiasWhere(b, allowed, scores);
    bias = bias.valid() ? b.Add(bias, more) : more;
  };
  if (left >= 0) allow(Less(b, b.Sub(places, b.FromSizes({left + 1})), keys));
  if (right >= 0) allow(Less(b, keys, b.Add(places, b.FromSizes({right + 1}))));
  if (ends.valid()) allow(Less(b, keys, ends));
  if (!mask.valid() && !ends.valid() && left < 0) return {bias};

  const Value blind =
      Equal(b, Reduce(b, ReduceKind::kMax, b.WithRank(bias, 4), {3}),
            b.ScalarLike(scores, kMasked));
  const Value any = Reduce(b, ReduceKind::kMax, blind, {0, 1, 2});
  return {bias, SingleConstant(b, any) == 0.0 ? Value{} : blind};
}

Value ZeroWhere(Builder& b, Value condition, Value x) {
  return condition.valid() ? b.Select(condition, b.ScalarLike(x, 0), x) : x;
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
  const auto [bias, blind] = MaskingOf(b, n, steps[1], past);
  steps[2] = bias.valid() ? b.Add(steps[1], bias) : steps[1];
  const DType precision = n.TypeCode("softmax_precision", b.dtype(products));
  const Value weights =
      b.Cast(Softmax(b, b.Cast(steps[2], precision), -1), b.dtype(products));
  steps[3] = ZeroWhere(b, blind, weights);
  const int64_t step = n.Int("qk_matmul_output_mode", 0);
  if (step < 0 || step >= std::ssize(steps))
    return b.Fail(Invalid("qk_matmul_output_mode must be 0 to 3, not ", step));
  n.SetOutput(3, b.Cast(steps[step], b.dtype(query)));
  // The rows of blind queries are cleared last, to leave the fused form whole.
  const Value y = MatMul(b, weights, shared(value));
  if (b.rank(n.Input(0)) == 4)
    return b.Cast(ZeroWhere(b, blind, y), b.dtype(query));
  const auto by_query = [&](Value x) {
    return x.valid() ? b.Transpose(x, {0, 2, 1, 3}) : x;
  };
  return b.Cast(FlattenFrom(b, ZeroWhere(b, by_query(blind), by_query(y)), 2),
                b.dtype(query));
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
  const Dim key_heads = n.Int("kv_num_heads");
  const Dim query_heads = n.Int("q_num_heads");
  const int64_t value_heads = n.Int("v_num_heads", 0);
  if (value_heads < 0 || (value_heads > 0 && query_heads != key_heads)) {
    b.Fail(
        Invalid("v_num_heads must be 0, or positive with q_num_heads equal "
                "to kv_num_heads"));
  }
  const Dim heads = value_heads > 0 ? value_heads : key_heads;
  const Dim sharing = FloorDiv(query_heads, key_heads);
  const Dim key_size = FloorDiv(b.dim(n.Input(1), 2), key_heads);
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
  const Value key = SharedHeads(body, now(1, key_heads, 1, key_size), heads);
  Value value = now(2, heads, 1, value_size);
  if (corrected) {
    value = body.Mul(now(5, b.dim(n.Input(5), 2), 1, 1),
                     body.Sub(value, MatMul(body, key, state)));
  }
  state = body.Add(state, body.Mul(body.Transpose(key, {0, 1, 3, 2}), value));
  const Value read = MatMul(
      body, SharedHeads(body, now(0, key_heads, sharing, key_size), heads),
      state);
  Values collected = {FlattenFrom(body, read, 1)};
  if (n.output_count() > 2) collected.push_back(state);
  const Values results = loop.Finish({state}, collected);

  const DType state_type = b.dtype(past.valid() ? past : query);
  n.SetOutput(1, b.Cast(results[0], state_type));
  if (n.output_count() > 2)
    n.SetOutput(2,
                b.Cast(b.Transpose(results[2], {1, 0, 2, 3, 4}), state_type));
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
