#include "engine/import/onnx/scope.h"

#include <algorithm>
#include <utility>

#include "engine/backends/reference/evaluate.h"
#include "engine/base/status.h"
#include "engine/import/onnx/idioms.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

// Functions can call themselves, or multiply a small file's nodes without end.
constexpr int kMaxDepth = 32;
constexpr int64_t kMaxNodes = 500000;

// `value` of `outer` as a branch sees it. What is known of it stays known.
Value Capture(Builder& outer, Value value, const std::string& name,
              Builder& branch, Values& operands) {
  if (!value.valid()) return value;
  if (const std::optional<Tensor> tensor = outer.constant(value))
    return branch.Constant(*tensor);
  if (const std::optional<Node> node = outer.producer(value);
      node && node->as<op::SizeValues>() != nullptr) {
    return branch.Emit(node->op, {});
  }
  operands.push_back(value);
  return branch.Input(name, outer.type(value));
}

bool IsDefinedIn(const Graph& graph, const Dim& size) {
  for (const Node& node : graph.nodes()) {
    for (const Dim& symbol : SymbolsDefinedBy(node.op)) {
      if (size.Mentions(symbol)) return true;
    }
  }
  return false;
}

// A size that the two branches do not share gets a symbol of its own.
absl::Status FindResults(op::If& choice) {
  const Graph& then = *choice.then_branch;
  const Graph& otherwise = *choice.else_branch;
  if (then.outputs().size() != otherwise.outputs().size())
    return Invalid("the branches have different numbers of outputs");
  for (size_t i = 0; i < then.outputs().size(); ++i) {
    Type result = then.type(then.outputs()[i].value);
    const Type& other = otherwise.type(otherwise.outputs()[i].value);
    if (result.dtype != other.dtype || result.rank() != other.rank()) {
      return Unsupported("branches that give ", ToString(result), " and ",
                         ToString(other),
                         " are not supported: type and rank must be equal");
    }
    for (int axis = 0; axis < result.rank(); ++axis) {
      Dim& size = result.dims[axis];
      if (size == other.dims[axis] && !IsDefinedIn(then, size)) continue;
      size = choice.symbols.emplace_back(
          Dim::Symbol(absl::StrCat("if", i, "_", axis)));
    }
    choice.results.push_back(std::move(result));
  }
  return absl::OkStatus();
}

}  // namespace

bool Scope::Supports(const ModelDef& model, const std::string& type) {
  return type == "If" || FindLowering(type) != nullptr ||
         model.functions.contains(type);
}

absl::StatusOr<Values> Scope::Lower(const GraphDef& graph) {
  if (depth_ > kMaxDepth)
    return Invalid("branches and functions nest more than ", kMaxDepth,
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
  if (lower == nullptr && node.type != "If") {
    const auto function = import_.model.functions.find(node.type);
    if (function == import_.model.functions.end())
      return Unsupported("the operator is not supported");
    return Call(function->second, inputs, AttributesOf(node));
  }
  b_.SetName(node.name);
  NodeView view(b_, node, AttributesOf(node), std::move(inputs), opset_);
  if (lower != nullptr) {
    view.SetOutput(0, lower(b_, view));
  } else {
    RETURN_IF_ERROR(LowerIf(view));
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

absl::Status Scope::LowerIf(NodeView& node) {
  const Value condition = node.ScalarInput(0);
  const GraphDef* then = node.Subgraph("then_branch");
  const GraphDef* otherwise = node.Subgraph("else_branch");
  RETURN_IF_ERROR(b_.status());
  Values outputs;
  if (const std::optional<double> known = SingleConstant(b_, condition)) {
    ASSIGN_OR_RETURN(outputs, Inline(*known != 0 ? *then : *otherwise));
  } else {
    op::If choice;
    Values operands = {condition};
    ASSIGN_OR_RETURN(choice.then_branch, BuildBranch(*then, operands));
    ASSIGN_OR_RETURN(choice.else_branch, BuildBranch(*otherwise, operands));
    RETURN_IF_ERROR(FindResults(choice));
    outputs = b_.EmitAll(std::move(choice), operands);
    RETURN_IF_ERROR(b_.status());
  }
  if (std::ssize(outputs) != node.output_count()) {
    return Invalid("it has ", node.output_count(), " outputs, but its branch ",
                   outputs.size());
  }
  for (int i = 0; i < node.output_count(); ++i) node.SetOutput(i, outputs[i]);
  return absl::OkStatus();
}

absl::StatusOr<Values> Scope::Inline(const GraphDef& branch) {
  Scope scope = Nested(b_);
  for (const std::string& name : branch.captures)
    scope.names_[name] = Find(name);
  return scope.Lower(branch);
}

absl::StatusOr<std::shared_ptr<const Graph>> Scope::BuildBranch(
    const GraphDef& branch, Values& operands) {
  Builder builder(reference::Evaluate);
  Scope scope = Nested(builder);
  for (const std::string& name : branch.captures) {
    ASSIGN_OR_RETURN(const Value value, Find(name));
    scope.Bind(name, Capture(b_, value, name, builder, operands));
  }
  ASSIGN_OR_RETURN(const Values outputs, scope.Lower(branch));
  for (size_t i = 0; i < outputs.size(); ++i)
    builder.Output(branch.outputs[i], outputs[i]);
  return std::move(builder).Finish();
}

}  // namespace inferry::onnx_import
