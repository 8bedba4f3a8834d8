#include "engine/import/onnx/scope.h"

#include <algorithm>
#include <utility>

#include "engine/base/checkpoint.h"
#include "engine/base/status.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

// Functions can call themselves, or multiply a small file's nodes without end.
constexpr int kMaxDepth = 32;
constexpr int64_t kMaxNodes = 500000;

}  // namespace

bool Scope::Supports(const ModelDef& model, const std::string& type) {
  return FindControlFlow(type) != nullptr || FindLowering(type) != nullptr ||
         model.functions.contains(type);
}

absl::StatusOr<Values> Scope::Lower(const GraphDef& graph) {
  if (depth_ > kMaxDepth)
    return Invalid("subgraphs and functions nest more than ", kMaxDepth,
                   " deep");
  for (const auto& [name, tensor] : graph.initializers) {
    if (tensor.ok()) {
      Bind(name, b_.Constant(tensor));
    } else {
      names_[name] =
          Annotate(tensor.status(), absl::StrCat("initializer \"", name, "\""));
    }
  }
  for (const NodeDef& node : graph.nodes) {
    ASSIGN_OR_RETURN(Values outputs, Annotate(LowerNode(node), node.Label()));
    outputs.resize(node.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].valid()) {
        Bind(node.outputs[i], outputs[i]);
      } else {
        names_[node.outputs[i]] = Unsupported(
            "output ", i, " of ", node.Label(), " is not supported");
      }
    }
  }
  Values outputs;
  for (const std::string& name : graph.outputs) {
    ASSIGN_OR_RETURN(outputs.emplace_back(), Find(name));
  }
  return outputs;
}

Scope Scope::Nested(Builder& builder) const {
  Scope scope(import_, builder);
  scope.opset_ = opset_;
  scope.depth_ = depth_ + 1;
  scope.call_attributes_ = call_attributes_;
  return scope;
}

absl::StatusOr<Value> Scope::Find(const std::string& name) const {
  if (name.empty()) return Value{};
  const auto found = names_.find(name);
  if (found != names_.end()) return found->second;
  return Invalid("no input, initializer or node defines \"", name, "\"");
}

absl::StatusOr<Values> Scope::LowerNode(const NodeDef& node) {
  if (++import_.nodes_lowered > kMaxNodes)
    return Invalid("the model expands to more than ", kMaxNodes, " nodes");
  Values inputs;
  for (const std::string& name : node.inputs) {
    ASSIGN_OR_RETURN(inputs.emplace_back(), Find(name));
  }
  const Lowering lower = FindLowering(node.type);
  const ControlFlow control = FindControlFlow(node.type);
  if (lower == nullptr && control == nullptr) {
    const auto function = import_.model.functions.find(node.type);
    if (function == import_.model.functions.end())
      return Unsupported("the operator is not supported");
    return Call(function->second, inputs, AttributesOf(node));
  }
  RETURN_IF_ERROR(Checkpoint());
  b_.SetName(node.name);
  NodeView view(b_, node, AttributesOf(node), std::move(inputs), opset_);
  if (lower != nullptr) {
    view.SetOutput(0, lower(b_, view));
  } else {
    RETURN_IF_ERROR((this->*control)(view));
  }
  Values outputs = view.Finish();
  RETURN_IF_ERROR(b_.status());
  return outputs;
}

Attributes Scope::AttributesOf(const NodeDef& node) const {
  Attributes attributes;
  for (const auto& [name, value] : node.attributes) {
    const auto* reference = std::get_if<AttributeReference>(&value);
    if (reference == nullptr || call_attributes_ == nullptr) {
      attributes.emplace(name, value);
    } else if (call_attributes_->contains(reference->name)) {
      attributes.emplace(name, call_attributes_->at(reference->name));
    }
  }
  return attributes;
}

absl::StatusOr<Values> Scope::Call(const FunctionDef& function,
                                   const Values& inputs,
                                   Attributes attributes) {
  const std::vector<InputDef>& parameters = function.body.inputs;
  if (inputs.size() > parameters.size())
    return Invalid("the function takes ", parameters.size(), " inputs");
  attributes.insert(function.defaults.begin(), function.defaults.end());
  Scope scope = Nested(b_);
  scope.opset_ = function.opset;
  scope.call_attributes_ = &attributes;
  for (size_t i = 0; i < parameters.size(); ++i)
    scope.Bind(parameters[i].name, i < inputs.size() ? inputs[i] : Value{});
  return scope.Lower(function.body);
}

}  // namespace inferry::onnx_import
