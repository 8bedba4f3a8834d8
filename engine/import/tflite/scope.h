// Lowers subgraphs into one builder, to which errors stick. Not thread-safe.

#ifndef ENGINE_IMPORT_TFLITE_SCOPE_H_
#define ENGINE_IMPORT_TFLITE_SCOPE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/graph/builder.h"
#include "engine/import/tflite/definition.h"
#include "engine/import/tflite/exposed_state.h"
#include "engine/import/tflite/state_trace.h"

namespace inferry::tflite_import {

// What a tensor holds.
struct Binding {
  Value stored;     // Its levels if it is quantized; its real part if complex.
  Value imaginary;  // Valid if it is complex.
  Value numbers;    // What its levels stand for, once that has been asked.
};

// Brings a value from the builder around a branch or a loop's body into theirs.
using Capturer = std::function<Value(Value)>;

class Scope {
 public:
  // Without `exposed`, every run starts from the variables' first values.
  Scope(const FileDef& file, Builder& b, ExposedState* exposed)
      : file_(file), b_(b), exposed_(exposed) {}
  // For a branch or a loop's body.
  Scope(Scope& outer, Builder& b, Capturer capture);

  Builder& builder() { return b_; }
  // Of the outermost scope: the builder's, with the operator at fault.
  absl::Status status() const;

  // Takes and gives tensors as they are stored. Gives none after an error.
  Values Lower(int64_t subgraph, const Values& inputs);
  // Null after an error.
  const SubgraphDef* Subgraph(int64_t index);

  // Resource variables, whose handles are constant numbers. They last a run.
  Value HandleOf(const std::string& name);
  Value ReadVariable(Value handle);
  void AssignVariable(Value handle, Value value);
  // Lowers a subgraph that only a model's first call runs.
  Values Initialize(int64_t subgraph, const Values& inputs);
  StateTrace& state() { return Outermost().state_; }
  // Null if the variables are not exposed, or if that has just failed.
  ExposedState* ExposedHere();

  // Lowers the condition or the body of a loop.
  Values LowerInLoop(int64_t subgraph, const Values& inputs);
  bool is_in_loop() { return Outermost().loop_depth_ > 0; }

 private:
  friend class Frame;

  Scope& Outermost();
  // Null after an error.
  const std::string* VariableOf(Value handle);
  Value ValueOf(const std::string& variable);
  void NoteFailure(const std::string& where);

  const FileDef& file_;
  Builder& b_;
  ExposedState* exposed_ = nullptr;
  Scope* outer_ = nullptr;
  Capturer capture_;
  int depth_ = 0;
  int loop_depth_ = 0;
  std::string failed_at_;
  // Weights and what comes of them alone, which every call of a subgraph
  // shares.
  std::unordered_map<const TensorDef*, Binding> constants_;
  std::map<std::string, int> handles_;
  std::vector<std::string> variable_names_;  // By handle.
  std::map<std::string, Value> variables_;
  StateTrace state_;
};

// The tensors of one call of a subgraph.
class Frame {
 public:
  Frame(Scope& scope, const SubgraphDef& graph)
      : scope_(scope), b_(scope.b_), graph_(graph) {}

  Scope& scope() { return scope_; }
  const TensorDef& def(int tensor) const { return graph_.tensors[tensor]; }

  // Whether an operator or the caller has given it a value.
  bool IsBound(int tensor) const { return bindings_.contains(tensor); }
  void Bind(int tensor, const Binding& binding);
  Binding& Find(int tensor);
  // Dequantized, if it is quantized.
  Value Numbers(int tensor);

  void LowerOperator(const OperatorDef& node);

 private:
  Binding ReadBinding(const TensorDef& def);
  Value DequantizeBlocks(Value levels, const TensorDef& def);
  bool IsWeights(int tensor) const;

  Scope& scope_;
  Builder& b_;
  const SubgraphDef& graph_;
  std::unordered_map<int, Binding> bindings_;
};

// Between the levels of a tensor like `def` and the numbers that they stand
// for. For one that is not quantized, ToNumbers does nothing and ToStored
// casts.
Value ToNumbers(Builder& b, Value levels, const TensorDef& def);
Value ToStored(Builder& b, Value numbers, const TensorDef& def);

}  // namespace inferry::tflite_import

#endif  // ENGINE_IMPORT_TFLITE_SCOPE_H_
