// Lowers ONNX graphs, with their subgraphs and functions, into a builder.

#ifndef ENGINE_IMPORT_ONNX_SCOPE_H_
#define ENGINE_IMPORT_ONNX_SCOPE_H_

#include <cstdint>
#include <string>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "engine/graph/builder.h"
#include "engine/graph/subgraph.h"
#include "engine/import/onnx/definition.h"
#include "engine/import/onnx/node_view.h"

namespace inferry::onnx_import {

// What all scopes of one import share.
struct Import {
  const ModelDef& model;
  int64_t nodes_lowered = 0;
};

// The names of one graph, subgraph or function call. Not thread-safe.
class Scope {
 public:
  Scope(Import& import, Builder& builder)
      : import_(import), b_(builder), opset_(import.model.opset) {}

  void Bind(const std::string& name, Value value) { names_[name] = value; }

  // Returns the outputs of `graph`, whose inputs and captures must be bound.
  absl::StatusOr<Values> Lower(const GraphDef& graph);

  // Whether a node of this type can be lowered.
  static bool Supports(const ModelDef& model, const std::string& type);

 private:
  // An empty scope one level further in.
  Scope Nested(Builder& builder) const;
  absl::StatusOr<Value> Find(const std::string& name) const;
  absl::StatusOr<Values> LowerNode(const NodeDef& node);
  Attributes AttributesOf(const NodeDef& node) const;
  absl::StatusOr<Values> Call(const FunctionDef& function, const Values& inputs,
                              Attributes attributes);

  // control_flow.cc has the rest.
  using ControlFlow = absl::Status (Scope::*)(NodeView& node);
  // Null unless the operator has subgraphs.
  static ControlFlow FindControlFlow(const std::string& type);
  absl::Status LowerIf(NodeView& node);
  absl::Status LowerLoop(NodeView& node);
  absl::Status LowerScan(NodeView& node);
  // A scope for the body of `loop`, which sees what `body` captures.
  absl::StatusOr<Scope> Inside(LoopBuilder& loop, const GraphDef& body);
  // Returns the outputs of `body`, given its inputs in the loop's body.
  absl::StatusOr<Values> LowerBody(LoopBuilder& loop, const GraphDef& body,
                                   const Values& inputs);
  // The last states, then the collected outputs. Sequences go by their first
  // axis.
  absl::StatusOr<Values> Scan(const GraphDef& body, const Values& states,
                              const Values& sequences);
  // The same for each row of a batch, as in opset 8.
  absl::StatusOr<Values> ScanRows(const GraphDef& body, const Values& states,
                                  const Values& sequences);
  absl::StatusOr<Values> Inline(const GraphDef& branch);
  // Adds the values that the branch takes as inputs to `operands`.
  absl::StatusOr<std::shared_ptr<const Graph>> BuildBranch(
      const GraphDef& branch, Values& operands);

  Import& import_;
  Builder& b_;
  int64_t opset_;
  int depth_ = 0;
  const Attributes* call_attributes_ = nullptr;  // Inside a function.
  // An invalid Value is an optional input that a call leaves out.
  std::unordered_map<std::string, absl::StatusOr<Value>> names_;
};

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_SCOPE_H_
