// Recurrent layers, and operators on batches of sequences.

#include <array>
#include <vector>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/recurrent.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

constexpr int64_t kMaxLayers = 1024;

// Cuts an RNN's one vector of parameters into tensors, in order.
class ParameterReader {
 public:
  ParameterReader(Builder& b, Value parameters)
      : b_(b), parameters_(parameters) {}

  Value Next(const Dims& dims) {
    const Dim start = used_;
    used_ = used_ + Product(dims);
    // Finish reports it, once the whole length is known.
    if ((b_.dim(parameters_, 0) - used_).highest() < 0) return {};
    return b_.Reshape(SliceAxis(b_, parameters_, 0, start, Product(dims)),
                      dims);
  }

  bool Finish() {
    return CheckSize(b_, "the number of parameters", b_.dim(parameters_, 0),
                     used_);
  }

 private:
  Builder& b_;
  Value parameters_;
  Dim used_;
};

// Every direction of every layer. All weights come before all biases.
std::vector<Recurrence> ReadLayers(Builder& b, NodeView& n, int64_t layers,
                                   int directions) {
  Recurrence plain = {.linear_before_reset = true};
  plain.cell =
      n.Choice<Recurrence::Cell>("mode", {{"lstm", Recurrence::kLstm},
                                          {"gru", Recurrence::kGru},
                                          {"rnn_tanh", Recurrence::kVanilla},
                                          {"rnn_relu", Recurrence::kVanilla}});
  if (n.String("mode") == "rnn_relu") plain.candidate_activation = Relu;
  const bool lstm = plain.cell == Recurrence::kLstm;
  const bool projected = n.Has("projection_size");
  if (projected && !lstm) n.Refuse("projection_size", "None but for an LSTM");
  const int64_t hidden = PositiveInt(n, "state_size");
  const Dim state = PositiveInt(n, "projection_size", hidden);
  const Dim gates = hidden * (lstm                             ? 4
                              : plain.cell == Recurrence::kGru ? 3
                                                               : 1);

  std::vector<Recurrence> all(layers * directions, plain);
  ParameterReader reader(b, FlattenFrom(b, n.Input(1), 0));
  for (int i = 0; i < std::ssize(all); ++i) {
    const Dim inputs =
        i < directions ? b.dim(n.Input(0), 2) : state * directions;
    all[i].reversed = i % directions == 1;
    all[i].input_weights = reader.Next({gates, inputs});
    all[i].state_weights = reader.Next({gates, state});
    if (projected) all[i].projection = reader.Next({state, hidden});
    all[i].initial_state = Squeeze(b, SliceAxis(b, n.Input(2), 0, i, 1), {0});
    if (lstm)
      all[i].initial_cell = Squeeze(b, SliceAxis(b, n.Input(3), 0, i, 1), {0});
  }
  for (Recurrence& layer : all) {
    layer.input_bias = reader.Next({gates});
    layer.state_bias = reader.Next({gates});
  }
  return reader.Finish() ? all : std::vector<Recurrence>();
}

// Clipping and lengths, which MXNet has only on GPUs, are refused.
Value Rnn(Builder& b, NodeView& n) {
  n.Ignore({"p", "lstm_state_clip_nan"});
  if (n.Flag("use_sequence_length"))
    return n.Refuse("use_sequence_length", "False");
  const int64_t layers = PositiveInt(n, "num_layers");
  const int directions = n.Flag("bidirectional") ? 2 : 1;
  if (layers > kMaxLayers)
    return n.Refuse("num_layers", absl::StrCat("at most ", kMaxLayers));
  const std::vector<Recurrence> all = ReadLayers(b, n, layers, directions);
  if (!n.ok()) return {};
  Value x = n.Input(0);
  Values states;
  Values cells;
  for (int64_t i = 0; i < layers; ++i) {
    const RecurrentOutputs outputs =
        Recur(b, x, std::span(all).subspan(i * directions, directions));
    x = outputs.sequence;
    states.push_back(outputs.state);
    cells.push_back(outputs.cell);
  }
  if (n.Flag("state_outputs")) {
    n.SetOutput(1, Concat(b, states, 0));
    if (cells[0].valid()) n.SetOutput(2, Concat(b, cells, 0));
  }
  return x;
}

// Time is one of the first two axes, and the batch is the other.
struct Sequences {
  Value data;
  int time_axis = 0;
  // Both broadcast against the data. Lengths are invalid if they are not used.
  Value steps;
  Value lengths;
};

Sequences SequencesOf(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const int axis = n.Choice<int>("axis", {{"0", 0}, {"1", 1}});
  CheckRank(b, x, 2);
  return {x, axis, Positions(b, b.dim(x, axis), axis, b.rank(x)),
          n.Flag("use_sequence_length")
              ? AlongAxis(b, b.Cast(n.Input(1), DType::kI64), x, 1 - axis)
              : Value{}};
}

// The data at `steps`, which may differ between sequences.
Value AtSteps(Builder& b, const Sequences& in, Value steps) {
  if (!b.status().ok()) return {};
  Dims dims = b.dims(in.data);
  dims[in.time_axis] = b.dim(steps, in.time_axis);
  return b.Emit(op::GatherElements{in.time_axis},
                {in.data, Expand(b, steps, dims)});
}

Value SequenceLast(Builder& b, NodeView& n) {
  const Sequences in = SequencesOf(b, n);
  const int axis = in.time_axis;
  const Value last =
      in.lengths.valid()
          ? AtSteps(b, in, Shifted(b, in.lengths, -1))
          : SliceAxis(b, in.data, axis, b.dim(in.data, axis) - 1, 1);
  return Squeeze(b, last, {axis});
}

Value SequenceMask(Builder& b, NodeView& n) {
  const Sequences in = SequencesOf(b, n);
  const Value fill = b.ScalarLike(in.data, n.Float("value", 0));
  if (!in.lengths.valid()) return in.data;
  return b.Select(Less(b, in.steps, in.lengths), in.data, fill);
}

// Steps past a sequence's length stay where they are.
Value SequenceReverse(Builder& b, NodeView& n) {
  const Sequences in = SequencesOf(b, n);
  if (!in.lengths.valid()) return Reverse(b, in.data, in.time_axis);
  const Value mirrored = b.Sub(Shifted(b, in.lengths, -1), in.steps);
  return AtSteps(b, in,
                 b.Select(Less(b, in.steps, in.lengths), mirrored, in.steps));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"RNN", Rnn},
    {"SequenceLast", SequenceLast},
    {"SequenceMask", SequenceMask},
    {"SequenceReverse", SequenceReverse},
});

}  // namespace

Operators SequenceOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
