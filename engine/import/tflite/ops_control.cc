// Operators that call subgraphs or touch resource variables.

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/specialization.h"
#include "engine/graph/subgraph.h"
#include "engine/import/tflite/budget.h"
#include "engine/import/tflite/operators.h"
#include "engine/import/tflite/options.h"

namespace inferry::tflite_import {
namespace {

// A loop is written out for as long as its condition is known, up to about this
// many operators and operands. Its sizes are then fixed, and it may be batched.
constexpr int64_t kMaxUnrolledSteps = 1 << 15;

// Sets all outputs, and returns the first.
Value Give(Builder& b, NodeView& n, const Values& outputs) {
  if (std::ssize(outputs) != n.output_count()) {
    return b.Fail(Invalid("it has ", n.output_count(),
                          " outputs, but its subgraph ", outputs.size()));
  }
  for (int i = 0; i < n.output_count(); ++i) n.SetOutput(i, outputs[i]);
  return outputs.empty() ? Value{} : outputs[0];
}

Value CallOnce(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::CallOnceOptions>(n);
  return Give(
      b, n, n.scope().Initialize(options.init_subgraph_index(), n.AllInputs()));
}

int64_t DecompositionOf(const schema::Operator& composite) {
  return OrEmpty(composite.builtin_options_2_as_StableHLOCompositeOptions())
      .decomposition_subgraph_index();
}

Value Composite(Builder& b, NodeView& n) {
  return Give(b, n, n.scope().Lower(DecompositionOf(n.table()), n.AllInputs()));
}

std::shared_ptr<const Graph> Branch(Builder& b, NodeView& n, int64_t subgraph,
                                    Values inputs, Values& operands) {
  Builder inner(b.evaluator());
  const Capturer capture = [&](Value value) {
    return Capture(b, value, "captured", inner, operands);
  };
  std::ranges::transform(inputs, inputs.begin(), capture);
  for (const Value output :
       Scope(n.scope(), inner, capture).Lower(subgraph, inputs)) {
    inner.Output("result", output);
  }
  absl::StatusOr<std::shared_ptr<const Graph>> graph =
      std::move(inner).Finish();
  b.Fail(graph.status());
  return graph.value_or(nullptr);
}

Value If(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::IfOptions>(n);
  const int64_t if_true = options.then_subgraph_index();
  const int64_t if_false = options.else_subgraph_index();
  const Value condition = b.Reshape(n.Input(0), {});
  if (!n.ok()) return {};
  Values inputs = n.AllInputs();
  inputs.erase(inputs.begin());
  const auto take = [&](bool truth) {
    return Give(b, n, n.scope().Lower(truth ? if_true : if_false, inputs));
  };
  if (const std::optional<double> known = SingleConstant(b, condition))
    return take(*known != 0);
  op::If choice;
  Values operands = {condition};
  choice.then_branch = Branch(b, n, if_true, inputs, operands);
  if (!n.ok()) return {};
  choice.else_branch = Branch(b, n, if_false, inputs, operands);
  if (!n.ok()) return {};
  const Graph& then = *choice.then_branch;
  const Graph& otherwise = *choice.else_branch;
  if (then.outputs().empty() ||
      then.outputs().size() != otherwise.outputs().size())
    return b.Fail(Invalid("the branches must have as many outputs, and some"));
  for (size_t i = 0; i < then.outputs().size(); ++i) {
    Type result = then.type(then.outputs()[i].value);
    const Type& other = otherwise.type(otherwise.outputs()[i].value);
    if (result.dtype != other.dtype || result.rank() != other.rank()) {
      if (const std::optional<bool> assumed = AssumeCondition(b, condition))
        return take(*assumed);
      return b.Fail(Unsupported("branches that give ", ToString(result),
                                " and ", ToString(other),
                                " are not supported"));
    }
    for (int axis = 0; axis < result.rank(); ++axis) {
      Dim& size = result.dims[axis];
      if (size != other.dims[axis] || IsDefinedIn(then, size))
        size = choice.symbols.emplace_back(Dim::Symbol("chosen"));
    }
    choice.results.push_back(std::move(result));
  }
  return Give(b, n, b.EmitAll(std::move(choice), operands));
}

struct While {
  Value Condition(Scope& scope, const Values& values) const {
    const Values outputs = scope.LowerInLoop(test, values);
    Builder& b = scope.builder();
    if (outputs.size() != 1) return b.Fail(Invalid("expected one condition"));
    return b.Cast(b.Reshape(outputs[0], {}), DType::kBool);
  }

  Values Next(Scope& scope, const Values& values) const {
    Values next = scope.LowerInLoop(body, values);
    if (next.size() != values.size())
      scope.builder().Fail(Invalid("its body must give what it takes"));
    next.resize(values.size());
    return next;
  }

  // Adds the loop and updates `values`, unless the body changes sizes that
  // `varying` lacks. It then adds those instead, and returns false.
  bool TryLoop(Scope& outer, Value condition, std::vector<Axes>& varying,
               Values& values) const {
    Builder& b = outer.builder();
    const SubgraphDef* graph = outer.Subgraph(body);
    if (graph == nullptr) return true;
    const Dim endless = std::numeric_limits<int64_t>::max();
    LoopBuilder loop(b, b.Reshape(b.FromSizes({endless}), {}), condition);
    Builder& inner = loop.body();
    // Weights and handles pass through, and must stay constants.
    std::vector<size_t> carried;
    Values before;
    for (size_t i = 0; i < values.size(); ++i) {
      const bool stays = i < graph->inputs.size() &&
                         i < graph->outputs.size() &&
                         graph->inputs[i] == graph->outputs[i];
      if (!stays) carried.push_back(i);
      before.push_back(stays ? loop.Capture(values[i])
                             : loop.Carry(values[i], varying[i]));
    }
    Scope scope(outer, inner, [&](Value value) { return loop.Capture(value); });
    const Values after = Next(scope, before);
    const Value goes_on = Condition(scope, after);
    b.Fail(inner.status());
    Values next;
    bool is_settled = true;
    for (const size_t i : carried) {
      next.push_back(after[i]);
      const int rank = std::min(inner.rank(before[i]), inner.rank(after[i]));
      for (int axis = 0; axis < rank; ++axis) {
        if (inner.dim(before[i], axis) == inner.dim(after[i], axis) ||
            std::ranges::count(varying[i], axis) > 0)
          continue;
        varying[i].push_back(axis);
        is_settled = false;
      }
    }
    if (!b.status().ok() || carried.empty()) return true;
    if (!is_settled) return false;
    const Values results = loop.Finish(next, {}, goes_on);
    for (size_t k = 0; k < carried.size(); ++k) values[carried[k]] = results[k];
    return true;
  }

  int64_t test;
  int64_t body;
};

Value Repeat(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::WhileOptions>(n);
  const While loop = {options.cond_subgraph_index(),
                      options.body_subgraph_index()};
  Values values = n.AllInputs();
  Value condition = loop.Condition(n.scope(), values);
  const int64_t limit = Budget::steps_spent() + kMaxUnrolledSteps;
  while (n.ok() && SingleConstant(b, condition) == 1 &&
         Budget::steps_spent() < limit) {
    values = loop.Next(n.scope(), values);
    condition = loop.Condition(n.scope(), values);
  }
  std::vector<Axes> varying(values.size());
  for (bool is_done = SingleConstant(b, condition) == 0; !is_done;)
    is_done = loop.TryLoop(n.scope(), condition, varying, values);
  return Give(b, n, values);
}

Value Handle(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::VarHandleOptions>(n);
  const std::string container = TextOf(options.container());
  const std::string name = TextOf(options.shared_name());
  // Many operators may share one name.
  b.Fail(Budget::SpendElements(container.size() + name.size()));
  return n.scope().HandleOf(
      absl::StrCat(container, container.empty() ? "" : "/", name));
}

Value Read(Builder& /*b*/, NodeView& n) {
  return n.scope().ReadVariable(n.Input(0));
}

Value Assign(Builder& /*b*/, NodeView& n) {
  n.scope().AssignVariable(n.Input(0), n.Input(1));
  return {};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ASSIGN_VARIABLE", Assign, Handling::kEffects},
    // Each run is a first one.
    {"CALL_ONCE", CallOnce, Handling::kEffects},
    {"IF", If, Handling::kEffects},
    {"READ_VARIABLE", Read, Handling::kEffects},
    {"STABLEHLO_COMPOSITE", Composite, Handling::kEffects},
    {"VAR_HANDLE", Handle, Handling::kEffects},
    {"WHILE", Repeat, Handling::kEffects},
});

}  // namespace

std::vector<int64_t> SubgraphsCalledBy(const std::string& name,
                                       const schema::Operator& node) {
  if (name == "IF") {
    const auto& options = OptionsOf<schema::IfOptions>(node);
    return {options.then_subgraph_index(), options.else_subgraph_index()};
  }
  if (name == "WHILE") {
    const auto& options = OptionsOf<schema::WhileOptions>(node);
    return {options.cond_subgraph_index(), options.body_subgraph_index()};
  }
  if (name == "CALL_ONCE")
    return {OptionsOf<schema::CallOnceOptions>(node).init_subgraph_index()};
  if (name == "STABLEHLO_COMPOSITE") return {DecompositionOf(node)};
  return {};
}

Operators ControlOperators() { return kOperators; }

}  // namespace inferry::tflite_import
