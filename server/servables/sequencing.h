// What a model with state needs at each step of a sequence, beside the
// request's own tensors. Plain values.

#ifndef SERVER_SERVABLES_SEQUENCING_H_
#define SERVER_SERVABLES_SEQUENCING_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <vector>

#include "engine/model/model.h"
#include "server/base/clock.h"
#include "server/servables/signature.h"

namespace inferry {

// An input by which Triton's models learn of their place in a sequence.
struct ControlInput {
  enum Kind : uint8_t { kStart, kReady, kEnd, kId };  // As in its config.

  Kind kind = kStart;
  int input = 0;
  // For false and true. For kId, these give only the type and the shape.
  std::array<Tensor, 2> values;
};

struct Sequencing {
  // The model as a step's request sees it: without what the server supplies.
  Signature step_view;
  // The place among the model's inputs of each of that view's.
  std::vector<int> given_inputs;
  std::vector<StateSpec> state;
  std::vector<ControlInput> controls;
  Clock::duration idle_time = std::chrono::minutes(1);
};

// The view that clients are shown.
inline const Signature& ShownView(const Signature& signature) {
  return signature.sequencing ? signature.sequencing->step_view : signature;
}
const Signature& ShownView(Signature&&) = delete;

}  // namespace inferry

#endif  // SERVER_SERVABLES_SEQUENCING_H_
