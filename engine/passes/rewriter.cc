#include "engine/passes/rewriter.h"

#include <utility>

#include "engine/backends/reference/evaluate.h"
#include "engine/base/checkpoint.h"
#include "engine/base/status.h"

namespace inferry {

std::vector<Type> InputTypes(const Graph& graph) {
  std::vector<Type> types;
  for (const Port& port : graph.inputs())
    types.push_back(graph.type(port.value));
  return types;
}

Rewriter::Rewriter(const Graph& source)
    : Rewriter(source, InputTypes(source)) {}

Rewriter::Rewriter(const Graph& source, const std::vector<Type>& inputs)
    : Builder(reference::Evaluate),
      source_(source),
      use_counts_(source.UseCounts()),
      mapped_(source.value_count()) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = source.inputs()[i];
    Replace(port.value, Input(port.name, inputs[i]));
  }
}

Value Rewriter::Map(Value old) {
  const Tensor* tensor = source_.constant(old);
  if (tensor != nullptr && !mapped_[old.id].valid()) {
    Replace(old, Constant(*tensor));
  }
  return mapped_[old.id];
}

Values Rewriter::Map(const Values& old) {
  Values values;
  values.reserve(old.size());
  for (const Value value : old) values.push_back(Map(value));
  return values;
}

Rewritten Rewriter::FinishOutputs() && {
  for (const Port& port : source_.outputs()) {
    Output(port.name, Cast(Map(port.value), source_.type(port.value).dtype));
  }
  return std::move(*this).Finish();
}

Rewritten Rewrite(const Graph& graph, Rule rule) {
  return Rewrite(graph, rule, InputTypes(graph));
}

Rewritten Rewrite(const Graph& graph, Rule rule,
                  const std::vector<Type>& input_types) {
  Rewriter r(graph, input_types);
  for (const Node& node : graph.nodes()) {
    RETURN_IF_ERROR(Checkpoint());
    r.SetName(node.name);
    Op op = node.op;
    Values inputs = r.Map(node.inputs);
    const Value replacement = rule(r, node, op, inputs);
    const Values outputs =
        replacement.valid() ? Values{replacement} : r.EmitAll(op, inputs);
    if (!r.status().ok()) return Annotate(r.status(), node.Label());
    for (size_t i = 0; i < outputs.size(); ++i) {
      r.Replace(node.outputs[i], outputs[i]);
    }
  }
  return std::move(r).FinishOutputs();
}

}  // namespace inferry
