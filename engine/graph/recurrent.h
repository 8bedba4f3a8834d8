// Recurrent layers, as a loop around dense layers. Errors stick to the builder.

#ifndef ENGINE_GRAPH_RECURRENT_H_
#define ENGINE_GRAPH_RECURRENT_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include "engine/graph/builder.h"

namespace inferry {

// One direction of one layer, with H hidden units, G gates, and a state of
// P = H elements unless it is projected.
struct Recurrence {
  enum Cell : uint8_t {
    kVanilla,
    kGru,   // Gates in the order reset, update, candidate.
    kLstm,  // Gates in the order input, forget, candidate, output.
  };
  using Activation = std::function<Value(Builder&, Value)>;

  Cell cell = kVanilla;
  bool reversed = false;

  Value input_weights;  // [G * H, inputs]
  Value state_weights;  // [G * H, P]
  // The rest may be invalid.
  Value input_bias;     // [G * H]
  Value state_bias;     // [G * H]
  Value initial_state;  // [N or 1, P]
  Value initial_cell;   // [N or 1, H]
  Value projection;     // [P, H], of an LSTM's state.
  Value peepholes;      // [3 * H], of an LSTM's input, forget and output gates.

  // Where empty: the sigmoid, tanh and tanh.
  Activation gate_activation;
  Activation candidate_activation;  // A vanilla cell has only this one.
  Activation cell_activation;
  // Applied to the input and the state as they enter their products, if it is
  // set. Not for a GRU.
  Activation rounding;

  // A GRU resets the state's product and its bias, rather than the state.
  bool linear_before_reset = false;
  // An LSTM's forget gate is 1 less its input gate.
  bool coupled_gates = false;
  // Bounds what goes into the gates and the candidate, on both sides.
  std::optional<double> gate_clip;
  // The lowest and highest value of an LSTM's cell.
  std::optional<std::pair<double, double>> cell_clip;
};

struct RecurrentOutputs {
  Value sequence;  // [T, N, directions * P]
  Value state;     // [directions, N, P]
  Value cell;      // [directions, N, H], of an LSTM.
};

// Runs each direction over x[T, N, inputs]. With `lengths`[N], of any numeric
// type, a row's steps past its length give zeros and leave its state alone.
RecurrentOutputs Recur(Builder& b, Value x,
                       std::span<const Recurrence> directions,
                       Value lengths = {});

}  // namespace inferry

#endif  // ENGINE_GRAPH_RECURRENT_H_
