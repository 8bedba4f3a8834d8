// Layers with a state, which starts at zero.

#include <algorithm>
#include <array>
#include <functional>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/quantization.h"
#include "engine/graph/subgraph.h"
#include "engine/import/tflite/budget.h"
#include "engine/import/tflite/operators.h"
#include "engine/import/tflite/options.h"

namespace inferry::tflite_import {
namespace {

// A short sequence of a small layer is written out, since a loop would cost
// more than the steps themselves.
constexpr int64_t kMaxUnrolledSteps = 64;
constexpr int64_t kMaxUnrolledWeights = 1 << 13;
constexpr int64_t kBudgetPerStep = 16;

// Writes one time step into `b`, and gives the next states, of which the first
// is the output. `given` is the input's share. Weights come through `inside`.
using Step = std::function<Values(Builder& b, const Capturer& inside,
                                  Value given, const Values& before)>;

// Gives the outputs [N, T, ...] for given[N, T, ...], and updates `states`.
Value RunSteps(Builder& b, Value given, bool is_reversed, const Step& step,
               Values& states) {
  const Dim count = b.dim(given, 1);
  const Dim width = b.dim(given, 2);
  const Dim weights = width * b.dim(states[0], 1);
  if (count == 1 || (count.is_constant() && count != 0 &&
                     count.value() <= kMaxUnrolledSteps &&
                     weights.highest() <= kMaxUnrolledWeights)) {
    b.Fail(Budget::SpendSteps(count.value() * kBudgetPerStep));
    // The quickest kernel for small products takes no weights that are shared.
    const Capturer own_copy = [&](Value value) {
      const std::optional<Tensor> tensor = b.constant(value);
      return tensor ? b.Constant(*tensor) : value;
    };
    // With no axis of size 1 for the time, none can be taken for the batch.
    const Value flat = FlattenFrom(b, given, 1);
    Values outputs(count.value());
    for (int64_t i = 0; i < count.value() && b.status().ok(); ++i) {
      const int64_t time = is_reversed ? count.value() - 1 - i : i;
      states =
          step(b, own_copy, SliceAxis(b, flat, 1, time * width, width), states);
      outputs[time] = states[0];
    }
    return b.Reshape(Concat(b, outputs, 1),
                     {b.dim(given, 0), count, b.dim(states[0], 1)});
  }
  LoopBuilder loop(b, count);
  for (Value& state : states) state = loop.Carry(state);
  if (is_reversed) given = Reverse(b, given, 1);
  const Values next = step(
      loop.body(), [&](Value value) { return loop.Capture(value); },
      loop.Row(b.Transpose(given, {1, 0, 2})), states);
  states = loop.Finish(next, {next[0]});
  const Value outputs = b.Transpose(states.back(), {1, 0, 2});
  states.pop_back();
  return is_reversed ? Reverse(b, outputs, 1) : outputs;
}

// Between the operator's own order of axes and [N, T, ...], either way. A
// tensor of two axes is one step.
struct TimeOrder {
  Value ToSteps(Builder& b, Value x) const {
    if (is_one_step) return Unsqueeze(b, x, {1});
    return is_time_major ? b.Transpose(x, {1, 0, 2}) : x;
  }
  Value FromSteps(Builder& b, Value x) const {
    return is_one_step ? Squeeze(b, x, {1}) : ToSteps(b, x);
  }

  bool is_time_major = true;
  bool is_one_step = false;
};

TimeOrder OrderOf(Builder& b, NodeView& n, bool is_time_major) {
  CheckRank(b, n.Input(0), 2, 3);
  return {is_time_major, b.rank(n.Input(0)) == 2};
}

// In f32, whatever the file holds. Invalid if it is left out.
Value Weights(Builder& b, NodeView& n, int i) {
  if (!n.HasInput(i)) return {};
  return b.Cast(ExpandWeights(b, n.Input(i)), DType::kF32);
}

// An integer layer rounds its state to levels after each step.
Value Rounded(Builder& b, Value state, const TensorDef& def) {
  return def.scales.empty() ? state
                            : ToNumbers(b, ToStored(b, state, def), def);
}

// Converters write a layer for streaming as one over a sequence of one step.
// NodeView::State notes those that take no sequence.
void NoteLoneStep(Builder& b, NodeView& n, Value given, int state) {
  if (b.rank(n.Input(0)) == 3 && b.dim(given, 1) == 1 &&
      n.InputDef(state).is_variable)
    n.scope().state().Step(n.InputDef(state));
}

// The inputs of one direction of a layer.
struct Direction {
  int weights = 1;  // The first of its weights.
  int state = 0;
  int extra_weights = kNoTensor;  // The first of those for `extra`.
  Value x;
  Value extra;
  bool is_reversed = false;
};

// Runs both directions. A second sequence with no weights of its own is the
// backward direction's input.
template <typename Layer>
Value BothWays(Builder& b, NodeView& n, const Layer& layer,
               const TimeOrder& order, int extra, bool merges,
               std::array<Direction, 2> ways) {
  Values outputs;
  for (Direction& way : ways) {
    way.x = order.ToSteps(b, n.Input(0));
    if (n.HasInput(extra)) {
      const Value second = order.ToSteps(b, n.Input(extra));
      if (layer.HasExtraWeights(way)) {
        way.extra = second;
      } else if (way.is_reversed) {
        way.x = second;
      }
    }
    outputs.push_back(order.FromSteps(b, layer.Run(way)));
  }
  if (merges) return Concat(b, outputs, -1);
  n.SetOutput(1, outputs[1]);
  return outputs[0];
}

struct Rnn {
  enum { kInputWeights, kStateWeights, kBias };

  bool HasExtraWeights(const Direction& way) const {
    return n.HasInput(way.extra_weights);
  }

  Value Run(const Direction& way) const {
    Value given = Dense(b, way.x, Weights(b, n, way.weights + kInputWeights),
                        Weights(b, n, way.weights + kBias));
    if (way.extra.valid())
      given =
          b.Add(given, Dense(b, way.extra, Weights(b, n, way.extra_weights)));
    const Value weights = Weights(b, n, way.weights + kStateWeights);
    NoteLoneStep(b, n, given, way.state);
    Values states = {n.State(way.state, {b.dim(given, 0), b.dim(given, 2)})};
    const Step step = [&](Builder& body, const Capturer& inside, Value share,
                          const Values& before) {
      const Value sum =
          body.Add(Dense(body, before[0], inside(weights)), share);
      return Values{Activate(body, sum, activation)};
    };
    const Value outputs = RunSteps(b, given, way.is_reversed, step, states);
    n.SetState(way.state, states[0]);
    return outputs;
  }

  Builder& b;
  NodeView& n;
  FusedActivation activation;
};

Value OneWayRnn(Builder& b, NodeView& n, FusedActivation activation,
                bool is_time_major) {
  const TimeOrder order = OrderOf(b, n, is_time_major);
  const Rnn layer = {b, n, activation};
  return order.FromSteps(
      b, layer.Run({.state = 4, .x = order.ToSteps(b, n.Input(0))}));
}

Value RnnStep(Builder& b, NodeView& n) {
  return OneWayRnn(
      b, n, OptionsOf<schema::RNNOptions>(n).fused_activation_function(), true);
}

Value RnnSequence(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::SequenceRNNOptions>(n);
  return OneWayRnn(b, n, options.fused_activation_function(),
                   options.time_major());
}

Value TwoWayRnn(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::BidirectionalSequenceRNNOptions>(n);
  enum { kSecond = 9, kSecondWeights };
  // LiteRT then answers otherwise than it does for the same layer, time-major.
  if (!options.time_major() && n.HasInput(kSecond) &&
      !n.HasInput(kSecondWeights)) {
    return b.Fail(Unsupported(
        "a second sequence for the backward direction needs time_major"));
  }
  return BothWays(b, n, Rnn{b, n, options.fused_activation_function()},
                  OrderOf(b, n, options.time_major()), kSecond,
                  options.merge_outputs(),
                  {Direction{1, 4, 10}, {5, 8, 11, {}, {}, true}});
}

// Each kind of weights has an input for each gate, in this order. The candidate
// has no peephole, and coupled gates have nothing for the input gate.
enum Gate { kInput, kForget, kCandidate, kOutput, kGateCount };

// One direction's weights, and how a step uses them.
struct LstmCell {
  Values Step(Builder& b, const Capturer& inside, Value given,
              const Values& before) const;

  int first_gate = kInput;
  Dim hidden;
  Value state_weights;  // A vector of all gates, if they are diagonal.
  // By gate. Any may be invalid. Only a normalised gate has its bias here.
  std::array<Value, kGateCount> peepholes;
  std::array<Value, kGateCount> norm_scales;
  std::array<Value, kGateCount> biases;
  Value projection;
  Value projection_bias;
  FusedActivation activation = FusedActivation::NONE;
  float cell_clip = 0;
  float projection_clip = 0;
  std::array<const TensorDef*, 2> state_defs = {};
};

Value Clipped(Builder& b, Value x, float limit) {
  return limit > 0 ? b.Apply(UnaryKind::kClamp, x, -limit, limit) : x;
}

Values LstmCell::Step(Builder& b, const Capturer& inside, Value given,
                      const Values& before) const {
  constexpr double kNormEpsilon = 1e-8;
  const Value weights = inside(state_weights);
  const Values copies(kGateCount - first_gate, before[0]);
  const Value sums =
      b.Add(b.rank(weights) == 1 ? b.Mul(Concat(b, copies, 1), weights)
                                 : Dense(b, before[0], weights),
            given);
  const auto gate = [&](Gate kind, Value cell) {
    Value x = SliceAxis(b, sums, 1, (kind - first_gate) * hidden, hidden);
    if (peepholes[kind].valid())
      x = b.Add(x, b.Mul(cell, inside(peepholes[kind])));
    if (norm_scales[kind].valid()) {
      x = LayerNorm(b, x, inside(norm_scales[kind]), inside(biases[kind]),
                    kNormEpsilon);
    }
    return kind == kCandidate ? Activate(b, x, activation)
                              : b.Apply(UnaryKind::kSigmoid, x);
  };
  Value cell = before[1];
  const Value forget = gate(kForget, cell);
  const Value input = first_gate == kInput
                          ? gate(kInput, cell)
                          : b.Sub(b.ScalarLike(forget, 1), forget);
  cell = b.Add(b.Mul(forget, cell), b.Mul(input, gate(kCandidate, cell)));
  cell = Rounded(b, Clipped(b, cell, cell_clip), *state_defs[1]);
  Value state = b.Mul(gate(kOutput, cell), Activate(b, cell, activation));
  if (projection.valid()) {
    state =
        Clipped(b, Dense(b, state, inside(projection), inside(projection_bias)),
                projection_clip);
  }
  return {Rounded(b, state, *state_defs[0]), cell};
}

// The options that every kind of LSTM has.
struct CellOptions {
  template <typename Options>
  static CellOptions Of(const Options& options) {
    return {options.fused_activation_function(), options.cell_clip(),
            options.proj_clip()};
  }

  FusedActivation activation;
  float cell_clip;
  float projection_clip;
};

struct Lstm {
  // From a direction's first weights.
  enum { kStateWeights = 4, kPeepholes = 8, kBiases = 11, kProjection = 15 };

  bool HasExtraWeights(const Direction& way) const {
    return n.HasInput(way.extra_weights + kForget);
  }

  Value Stacked(int first, int first_gate) const {
    Values parts;
    for (int gate = first_gate; gate < kGateCount; ++gate)
      parts.push_back(Weights(b, n, first + gate));
    return Concat(b, parts, 0);
  }

  LstmCell CellOf(const Direction& way) const {
    const int at = way.weights;
    LstmCell cell = {.first_gate = n.HasInput(at + kInput) ? kInput : kForget,
                     .hidden = b.dim(n.Stored(at + kForget), 0)};
    cell.state_weights = Stacked(at + kStateWeights, cell.first_gate);
    cell.peepholes = {Weights(b, n, at + kPeepholes),
                      Weights(b, n, at + kPeepholes + 1),
                      {},
                      Weights(b, n, at + kPeepholes + 2)};
    for (int gate = 0; gate < kGateCount && IsNormalized(); ++gate) {
      cell.norm_scales[gate] = Weights(b, n, norm_scales + gate);
      cell.biases[gate] = Weights(b, n, at + kBiases + gate);
    }
    cell.projection = Weights(b, n, at + kProjection);
    cell.projection_bias = Weights(b, n, at + kProjection + 1);
    cell.activation = options.activation;
    cell.cell_clip = options.cell_clip;
    cell.projection_clip = options.projection_clip;
    cell.state_defs = {&n.InputDef(way.state), &n.InputDef(way.state + 1)};
    return cell;
  }

  bool IsNormalized() const {
    return norm_scales != kNoTensor && n.HasInput(norm_scales + kForget);
  }

  Value Run(const Direction& way) const {
    const LstmCell cell = CellOf(way);
    const int first = cell.first_gate;
    Value given =
        Dense(b, way.x, Stacked(way.weights, first),
              IsNormalized() ? Value{} : Stacked(way.weights + kBiases, first));
    if (way.extra.valid())
      given =
          b.Add(given, Dense(b, way.extra, Stacked(way.extra_weights, first)));
    const Dim rows = b.dim(given, 0);
    const Dim width =
        cell.projection.valid() ? b.dim(cell.projection, 0) : cell.hidden;
    NoteLoneStep(b, n, given, way.state);
    Values states = {n.State(way.state, {rows, width}),
                     n.State(way.state + 1, {rows, cell.hidden})};
    const Value outputs =
        RunSteps(b, given, way.is_reversed,
                 std::bind_front(&LstmCell::Step, &cell), states);
    n.SetState(way.state, states[0]);
    n.SetState(way.state + 1, states[1]);
    return outputs;
  }

  Builder& b;
  NodeView& n;
  CellOptions options;
  int norm_scales = kNoTensor;  // The first of those inputs.
};

Value OneWayLstm(Builder& b, NodeView& n, const CellOptions& options,
                 bool is_time_major) {
  const TimeOrder order = OrderOf(b, n, is_time_major);
  const Lstm layer = {b, n, options, /*norm_scales=*/20};
  return order.FromSteps(
      b, layer.Run({.state = 18, .x = order.ToSteps(b, n.Input(0))}));
}

// One step, with all weights in one matrix, and the states as plain tensors.
Value BasicLstm(Builder& b, NodeView& n) {
  enum { kX, kState, kWeights, kBias, kCell };
  const Dims dims = {b.dim(n.Input(kX), 0),
                     FloorDiv(b.dim(n.Stored(kWeights), 0), kGateCount)};
  const Value joined = Concat(b, {n.Input(kX), n.State(kState, dims)}, 1);
  const Value sums =
      Dense(b, joined, n.Input(kWeights), BiasOf(b, n, kBias, kX, kWeights));
  const auto part = [&](int i, UnaryKind kind = UnaryKind::kSigmoid) {
    return b.Apply(kind, SliceAxis(b, sums, 1, i * dims[1], dims[1]));
  };
  const Value cell = b.Add(b.Mul(part(0), part(1, UnaryKind::kTanh)),
                           b.Mul(part(2), n.State(kCell, dims)));
  n.SetOutput(1, cell);
  n.SetOutput(2, joined);
  n.SetOutput(3, sums);
  const Value output = b.Mul(part(3), b.Apply(UnaryKind::kTanh, cell));
  n.SetState(kState, output);
  n.SetState(kCell, cell);
  return output;
}

Value LstmStep(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::LSTMOptions>(n);
  return options.kernel_type() == schema::LSTMKernelType::FULL
             ? OneWayLstm(b, n, CellOptions::Of(options), true)
             : BasicLstm(b, n);
}

Value LstmSequence(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::UnidirectionalSequenceLSTMOptions>(n);
  return OneWayLstm(b, n, CellOptions::Of(options), options.time_major());
}

Value TwoWayLstm(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::BidirectionalSequenceLSTMOptions>(n);
  // LiteRT then answers otherwise than it does with separate outputs.
  if (options.merge_outputs() && !options.time_major() &&
      b.dim(n.Input(0), 0) != 1) {
    return b.Fail(
        Unsupported("merge_outputs needs time_major or a batch of 1"));
  }
  return BothWays(b, n, Lstm{b, n, CellOptions::Of(options)},
                  OrderOf(b, n, options.time_major()),
                  /*extra=*/39, options.merge_outputs(),
                  {Direction{1, 35, 40}, {18, 37, 44, {}, {}, true}});
}

// Each filter remembers its last responses, and `rank` filters make a unit.
Value Svdf(Builder& b, NodeView& n) {
  enum { kX, kFeatureWeights, kTimeWeights, kBias, kState };
  const auto& options = OptionsOf<schema::SVDFOptions>(n);
  const Value responses = Dense(b, n.Input(kX), Weights(b, n, kFeatureWeights));
  const Value weights = Weights(b, n, kTimeWeights);
  const Dims dims = {b.dim(responses, 0), b.dim(weights, 0), b.dim(weights, 1)};
  const Value memory =
      Concat(b,
             {SliceAxis(b, n.State(kState, dims), 2, 1, dims[2] - 1),
              Unsqueeze(b, Rounded(b, responses, n.InputDef(kState)), {2})},
             2);
  n.SetState(kState, FlattenFrom(b, memory, 1));
  const Dim rank = options.rank();
  const Value terms =
      b.Reshape(b.Mul(memory, weights),
                {dims[0], FloorDiv(dims[1], rank), rank * dims[2]});
  Value y = Squeeze(b, Reduce(b, ReduceKind::kSum, terms, {2}), {2});
  if (n.HasInput(kBias)) y = b.Add(y, Weights(b, n, kBias));
  return Activate(b, y, options.fused_activation_function());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BIDIRECTIONAL_SEQUENCE_LSTM", TwoWayLstm},
    {"BIDIRECTIONAL_SEQUENCE_RNN", TwoWayRnn},
    {"LSTM", LstmStep},
    {"RNN", RnnStep},
    {"SVDF", Svdf},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", LstmSequence},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", RnnSequence},
});

}  // namespace

Operators RecurrentOperators() { return kOperators; }

}  // namespace inferry::tflite_import
