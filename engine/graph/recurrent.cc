#include "engine/graph/recurrent.h"

#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/subgraph.h"

namespace inferry {
namespace {

int GateCount(Recurrence::Cell cell) {
  if (cell == Recurrence::kVanilla) return 1;
  return cell == Recurrence::kGru ? 3 : 4;
}

Value Rounded(Builder& b, const Recurrence& layer, Value x) {
  return layer.rounding ? layer.rounding(b, x) : x;
}

// Writes one time step into a loop's body. `given` is the input's share of
// every gate.
class Cell {
 public:
  Cell(LoopBuilder& loop, const Recurrence& layer, const Dim& hidden)
      : loop_(loop), b_(loop.body()), layer_(layer), hidden_(hidden) {}

  // The next state, then an LSTM's next cell.
  Values Step(Value given, const Values& before) {
    const Value weights = loop_.Capture(layer_.state_weights);
    if (layer_.cell == Recurrence::kGru)
      return {Gru(given, before[0], weights)};
    const Value sums =
        b_.Add(Dense(b_, Rounded(b_, layer_, before[0]), weights), given);
    if (layer_.cell == Recurrence::kVanilla) return {Candidate(sums)};
    return Lstm(sums, before[1]);
  }

 private:
  Value Part(Value x, int first, int count = 1, int axis = -1) {
    return SliceAxis(b_, x, axis, first * hidden_, count * hidden_);
  }

  Value Activate(const Recurrence::Activation& activation, UnaryKind otherwise,
                 Value x) {
    return activation ? activation(b_, x) : b_.Apply(otherwise, x);
  }

  Value Clipped(Value x) {
    const std::optional<double>& clip = layer_.gate_clip;
    return clip ? b_.Apply(UnaryKind::kClamp, x, -*clip, *clip) : x;
  }

  Value Gate(Value x) {
    return Activate(layer_.gate_activation, UnaryKind::kSigmoid, Clipped(x));
  }

  Value Candidate(Value x) {
    return Activate(layer_.candidate_activation, UnaryKind::kTanh, Clipped(x));
  }

  Value Gru(Value given, Value state, Value weights) {
    const Value products =
        layer_.linear_before_reset
            ? Dense(b_, state, weights, loop_.Capture(layer_.state_bias))
            : Dense(b_, state, Part(weights, 0, 2, 0));
    const Value gates = Gate(b_.Add(Part(products, 0, 2), Part(given, 0, 2)));
    const Value reset = Part(gates, 0);
    const Value remembered =
        layer_.linear_before_reset
            ? b_.Mul(reset, Part(products, 2))
            : Dense(b_, b_.Mul(reset, state), Part(weights, 2, 1, 0));
    const Value candidate = Candidate(b_.Add(remembered, Part(given, 2)));
    return b_.Add(candidate, b_.Mul(Part(gates, 1), b_.Sub(state, candidate)));
  }

  Values Lstm(Value sums, Value cell) {
    const Value peepholes = loop_.Capture(layer_.peepholes);
    const auto gate = [&](int index, int peephole) {
      const Value x = Part(sums, index);
      return Gate(peepholes.valid()
                      ? b_.Add(x, b_.Mul(Part(peepholes, peephole), cell))
                      : x);
    };
    const Value input = gate(0, 0);
    const Value forget = layer_.coupled_gates
                             ? b_.Sub(b_.ScalarLike(input, 1), input)
                             : gate(1, 1);
    cell =
        b_.Add(b_.Mul(forget, cell), b_.Mul(input, Candidate(Part(sums, 2))));
    if (const auto& clip = layer_.cell_clip)
      cell = b_.Apply(UnaryKind::kClamp, cell, clip->first, clip->second);
    const Value state = b_.Mul(
        gate(3, 2), Activate(layer_.cell_activation, UnaryKind::kTanh, cell));
    if (!layer_.projection.valid()) return {state, cell};
    return {Dense(b_, state, loop_.Capture(layer_.projection)), cell};
  }

  LoopBuilder& loop_;
  Builder& b_;
  const Recurrence& layer_;
  Dim hidden_;
};

// The input's share of the gates, for all steps in one product.
Value GivenSums(Builder& b, Value x, const Recurrence& layer) {
  Value bias = layer.input_bias;
  const bool apart =
      layer.cell == Recurrence::kGru && layer.linear_before_reset;
  if (layer.state_bias.valid() && !apart)
    bias = bias.valid() ? b.Add(bias, layer.state_bias) : layer.state_bias;
  return Dense(b, Rounded(b, layer, x), layer.input_weights, bias);
}

// The last state, an LSTM's last cell, and the sequence of states. `active` is
// bool[T, N, 1], or invalid.
Values RunDirection(Builder& b, Value x, const Recurrence& layer,
                    Value active) {
  const Dim hidden =
      FloorDiv(b.dim(layer.input_weights, 0), GateCount(layer.cell));
  const Dim steps = b.dim(x, 0);
  LoopBuilder loop(b, steps);
  Builder& body = loop.body();
  const auto carry = [&](Value initial, const Dim& size) {
    if (!initial.valid()) initial = b.ScalarLike(x, 0);
    return loop.Carry(
        b.Emit(op::Broadcast{{b.dim(x, 1), size}}, {b.WithRank(initial, 2)}));
  };
  Values before = {carry(layer.initial_state, b.dim(layer.state_weights, 1))};
  if (layer.cell == Recurrence::kLstm)
    before.push_back(carry(layer.initial_cell, hidden));

  const Value time =
      layer.reversed ? body.Sub(body.Reshape(body.FromSizes({steps - 1}), {}),
                                loop.iteration())
                     : loop.iteration();
  const auto now = [&](Value sequence) {
    return Gather(body, loop.Capture(sequence), time, 0);
  };
  Values next =
      Cell(loop, layer, hidden).Step(now(GivenSums(b, x, layer)), before);
  Value output = next[0];
  if (active.valid()) {
    const Value on = now(active);
    output = body.Select(on, output, body.ScalarLike(output, 0));
    for (size_t i = 0; i < next.size(); ++i)
      next[i] = body.Select(on, next[i], before[i]);
  }
  Values results = loop.Finish(next, {output});
  if (layer.reversed) results.back() = Reverse(b, results.back(), 0);
  return results;
}

}  // namespace

RecurrentOutputs Recur(Builder& b, Value x,
                       std::span<const Recurrence> directions, Value lengths) {
  if (!CheckRank(b, x, 3, 3)) return {};
  Value active;
  if (lengths.valid()) {
    active = Less(b, Positions(b, b.dim(x, 0), 0, 3),
                  b.Reshape(b.Cast(lengths, DType::kI64), {1, b.dim(x, 1), 1}));
  }
  Values sequences;
  Values states;
  Values cells;
  for (const Recurrence& layer : directions) {
    const Values results = RunDirection(b, x, layer, active);
    sequences.push_back(results.back());
    states.push_back(Unsqueeze(b, results[0], {0}));
    if (layer.cell == Recurrence::kLstm)
      cells.push_back(Unsqueeze(b, results[1], {0}));
  }
  return {Concat(b, sequences, 2), Concat(b, states, 0),
          cells.empty() ? Value{} : Concat(b, cells, 0)};
}

}  // namespace inferry
