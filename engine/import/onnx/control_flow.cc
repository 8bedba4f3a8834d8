// If, Loop and Scan: the members of Scope that lower subgraphs.

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/specialization.h"
#include "engine/import/onnx/axes.h"
#include "engine/import/onnx/scope.h"

namespace inferry::onnx_import {
namespace {

// ONNX ignores the body's condition in a Loop with no condition input. But ONNX
// Runtime heeds it, and ONNX Script writes a `break` so. Either answer would be
// wrong for somebody, so a run in which they part fails.
Value NeverEarly(LoopBuilder& loop, Value most, Value condition) {
  Builder& b = loop.body();
  condition = b.Reshape(b.Cast(condition, DType::kBool), {});
  if (b.KnownElements(condition) == Dims{1}) return condition;
  const Value is_last =
      Less(b, loop.Capture(most), Shifted(b, loop.iteration(), 2));
  return Checked(b, condition, b.Add(condition, is_last),
                 "a Loop with no condition input cannot stop early: ONNX goes "
                 "on, and ONNX Runtime stops. To stop, give it true as that "
                 "input");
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
                         " are not supported: type and rank must be equal, "
                         "unless the inputs' sizes alone choose the branch");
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

using Branch = absl::StatusOr<std::shared_ptr<const Graph>>;

// A branch that fails the run with `error`, and would give the types and ranks
// of `other`.
Branch FailingBranch(const Builder& outer, const absl::Status& error,
                     const Graph& other) {
  Builder b(outer.evaluator());
  b.SetName(outer.name());
  // The If's own condition, since a check of constants would fail the load.
  const Value condition = b.Input("condition", {DType::kBool, {}});
  const Value failed =
      Checked(b, condition, b.Mul(condition, Not(b, condition)),
              absl::StrCat("for inputs of these sizes, ", error.message()));
  for (const Port& port : other.outputs()) {
    const Type& type = other.type(port.value);
    Dims dims = type.dims;
    for (Dim& size : dims) {
      if (IsDefinedIn(other, size)) size = 1;
    }
    b.Output(port.name, Expand(b, b.Cast(failed, type.dtype), dims));
  }
  return std::move(b).Finish();
}

// A branch, and the values that it takes.
struct Alternative {
  Branch graph;
  Values operands;
};

absl::StatusOr<op::If> Choice(const Alternative& then,
                              const Alternative& otherwise) {
  op::If choice;
  ASSIGN_OR_RETURN(choice.then_branch, then.graph);
  ASSIGN_OR_RETURN(choice.else_branch, otherwise.graph);
  RETURN_IF_ERROR(FindResults(choice));
  return choice;
}

// Sizes that suit one branch may not suit the other, which their requests then
// do not take: Silero VAD has a branch for each sampling rate.
void DeferFailure(const Builder& b, Value condition, Alternative& failed,
                  const Alternative& other) {
  if (failed.graph.ok() || !other.graph.ok()) return;
  failed = {FailingBranch(b, failed.graph.status(), **other.graph),
            {condition}};
}

absl::Status SetOutputs(NodeView& node, const Values& outputs) {
  if (std::ssize(outputs) != node.output_count()) {
    return Invalid("it has ", node.output_count(),
                   " outputs, but its subgraph ", outputs.size());
  }
  for (int i = 0; i < node.output_count(); ++i) node.SetOutput(i, outputs[i]);
  return absl::OkStatus();
}

// Adds the axes on which `next` may differ from `carried`, and says whether
// there were any.
bool FindVaryingAxes(const Type& carried, const Type& next, Axes& varying) {
  const size_t before = varying.size();
  for (int axis = 0; axis < std::min(carried.rank(), next.rank()); ++axis) {
    if (carried.dims[axis] != next.dims[axis] &&
        std::ranges::count(varying, axis) == 0) {
      varying.push_back(axis);
    }
  }
  return varying.size() > before;
}

// Moves `axis` to the front, or the first axis to it.
Value MovedAxis(Builder& b, Value x, int64_t axis, bool to_front) {
  const Axes at = ListedAxes(b, Shape{axis}, b.rank(x), 1);
  Axes order = ListedAxes(b, std::nullopt, b.rank(x), b.rank(x));
  if (!b.status().ok()) return {};
  std::rotate(order.begin(), order.begin() + (to_front ? at[0] : 1),
              order.begin() + at[0] + 1);
  return b.Transpose(x, order);
}

// One number for each of `count` values; by default zeros.
Shape OneEach(Builder& b, NodeView& node, const char* name, size_t count) {
  Shape numbers = node.Ints(name, Shape(count, 0));
  if (numbers.size() != count)
    b.Fail(Invalid("attribute \"", name, "\" must hold ", count, " numbers"));
  numbers.resize(count);
  return numbers;
}

}  // namespace

Scope::ControlFlow Scope::FindControlFlow(const std::string& type) {
  struct Operator {
    const char* type;
    ControlFlow lower;
  };
  constexpr auto kOperators = std::to_array<Operator>({
      {"If", &Scope::LowerIf},
      {"Loop", &Scope::LowerLoop},
      {"Scan", &Scope::LowerScan},
  });
  for (const Operator& entry : kOperators) {
    if (type == entry.type) return entry.lower;
  }
  return nullptr;
}

absl::Status Scope::LowerIf(NodeView& node) {
  const Value condition = node.ScalarInput(0);
  const GraphDef* then_def = node.Subgraph("then_branch");
  const GraphDef* else_def = node.Subgraph("else_branch");
  RETURN_IF_ERROR(b_.status());
  const auto take = [&](bool truth) {
    ASSIGN_OR_RETURN(const Values outputs,
                     Inline(truth ? *then_def : *else_def));
    return SetOutputs(node, outputs);
  };
  if (const std::optional<double> known = SingleConstant(b_, condition))
    return take(*known != 0);

  Alternative then;
  Alternative otherwise;
  then.graph = BuildBranch(*then_def, then.operands);
  otherwise.graph = BuildBranch(*else_def, otherwise.operands);
  absl::StatusOr<op::If> choice = Choice(then, otherwise);
  if (!choice.ok()) {
    if (const std::optional<bool> assumed = AssumeCondition(b_, condition))
      return take(*assumed);
    if (!HasAssumed()) return choice.status();
    DeferFailure(b_, condition, then, otherwise);
    DeferFailure(b_, condition, otherwise, then);
    ASSIGN_OR_RETURN(choice, Choice(then, otherwise));
  }
  Values operands = {condition};
  for (const Values* more : {&then.operands, &otherwise.operands})
    operands.insert(operands.end(), more->begin(), more->end());
  const Values outputs = b_.EmitAll(*std::move(choice), operands);
  RETURN_IF_ERROR(b_.status());
  return SetOutputs(node, outputs);
}

absl::StatusOr<Values> Scope::Inline(const GraphDef& branch) {
  Scope scope = Nested(b_);
  for (const std::string& name : branch.captures)
    scope.names_[name] = Find(name);
  return scope.Lower(branch);
}

absl::StatusOr<std::shared_ptr<const Graph>> Scope::BuildBranch(
    const GraphDef& branch, Values& operands) {
  Builder builder(b_.evaluator());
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

absl::StatusOr<Scope> Scope::Inside(LoopBuilder& loop, const GraphDef& body) {
  Scope scope = Nested(loop.body());
  for (const std::string& name : body.captures) {
    ASSIGN_OR_RETURN(const Value value, Find(name));
    scope.Bind(name, loop.Capture(value));
  }
  return scope;
}

absl::StatusOr<Values> Scope::LowerBody(LoopBuilder& loop, const GraphDef& body,
                                        const Values& inputs) {
  RETURN_IF_ERROR(b_.status());
  if (body.inputs.size() != inputs.size())
    return Invalid("its body must take ", inputs.size(), " inputs");
  ASSIGN_OR_RETURN(Scope scope, Inside(loop, body));
  for (size_t i = 0; i < inputs.size(); ++i)
    scope.Bind(body.inputs[i].name, inputs[i]);
  return scope.Lower(body);
}

absl::Status Scope::LowerLoop(NodeView& node) {
  const GraphDef* body = node.Subgraph("body");
  const bool conditional = node.OptionalInput(1).valid();
  if (!conditional && !node.OptionalInput(0).valid())
    return Invalid("with neither a trip count nor a condition, it never ends");
  const Value most =
      node.OptionalInput(0).valid()
          ? node.ScalarInput(0)
          : b_.Reshape(b_.FromSizes({std::numeric_limits<int64_t>::max()}), {});
  const Value condition =
      conditional ? node.ScalarInput(1) : b_.Scalar(DType::kBool, 1);
  RETURN_IF_ERROR(b_.status());
  const int count = std::max(node.input_count() - 2, 0);
  if (body->inputs.size() < 2 || std::ssize(body->outputs) <= count)
    return Invalid("its body lacks inputs or outputs");
  // Sizes are taken to stay as they are, until the body shows otherwise.
  std::vector<Axes> varying(count);
  while (true) {
    LoopBuilder loop(b_, most, condition);
    Builder& inner = loop.body();
    Values inputs = {loop.iteration(), inner.Scalar(DType::kBool, 1)};
    for (int i = 0; i < 2; ++i) {
      if (body->inputs[i].sizes.size() == 1)
        inputs[i] = inner.WithRank(inputs[i], 1);
    }
    for (int i = 0; i < count; ++i)
      inputs.push_back(loop.Carry(node.Input(2 + i), varying[i]));
    ASSIGN_OR_RETURN(const Values outputs, LowerBody(loop, *body, inputs));
    bool again = false;
    for (int i = 0; i < count; ++i) {
      again |= FindVaryingAxes(inner.type(inputs[2 + i]),
                               inner.type(outputs[1 + i]), varying[i]);
    }
    if (again) continue;
    const auto collected = outputs.begin() + 1 + count;
    const Value goes_on =
        conditional ? outputs[0] : NeverEarly(loop, most, outputs[0]);
    return SetOutputs(node, loop.Finish({outputs.begin() + 1, collected},
                                        {collected, outputs.end()}, goes_on));
  }
}

absl::StatusOr<Values> Scope::Scan(const GraphDef& body, const Values& states,
                                   const Values& sequences) {
  const Dim length = b_.dim(sequences[0], 0);
  LoopBuilder loop(b_, length);
  Values inputs;
  for (const Value state : states) inputs.push_back(loop.Carry(state));
  for (const Value sequence : sequences) {
    // The reshape checks that the lengths are equal.
    Dims dims = b_.dims(sequence);
    if (!CheckRank(b_, sequence, 1)) break;
    dims[0] = length;
    inputs.push_back(loop.Row(b_.Reshape(sequence, dims)));
  }
  ASSIGN_OR_RETURN(const Values outputs, LowerBody(loop, body, inputs));
  const auto collected = outputs.begin() + std::ssize(states);
  return loop.Finish({outputs.begin(), collected}, {collected, outputs.end()});
}

absl::StatusOr<Values> Scope::ScanRows(const GraphDef& body,
                                       const Values& states,
                                       const Values& sequences) {
  LoopBuilder loop(b_, b_.dim(sequences[0], 0));
  const auto rows = [&](Values values) {
    for (Value& value : values) value = loop.Row(value);
    return values;
  };
  ASSIGN_OR_RETURN(Scope scope, Inside(loop, body));
  ASSIGN_OR_RETURN(const Values outputs,
                   scope.Scan(body, rows(states), rows(sequences)));
  return loop.Finish({}, outputs);
}

absl::Status Scope::LowerScan(NodeView& node) {
  const GraphDef* body = node.Subgraph("body");
  const bool batched = node.opset() < 9;
  if (batched && node.OptionalInput(0).valid())
    return Unsupported("input \"sequence_lens\" is not supported");
  Values states;
  for (int i = batched ? 1 : 0; i < node.input_count(); ++i)
    states.push_back(node.Input(i));
  const int64_t count = node.Int("num_scan_inputs");
  RETURN_IF_ERROR(b_.status());
  if (count < 1 || count > std::ssize(states) ||
      std::ssize(body->outputs) < std::ssize(states) - count) {
    return Invalid(
        "attribute \"num_scan_inputs\" does not fit the inputs and the body");
  }
  Values sequences(states.end() - count, states.end());
  states.resize(states.size() - count);
  const Shape axes = OneEach(b_, node, "scan_input_axes", count);
  const Shape reversed = OneEach(
      b_, node, batched ? "directions" : "scan_input_directions", count);
  for (int i = 0; i < count; ++i) {
    sequences[i] = MovedAxis(b_, sequences[i], axes[i], true);
    if (reversed[i] != 0)
      sequences[i] = Reverse(b_, sequences[i], batched ? 1 : 0);
  }
  ASSIGN_OR_RETURN(Values outputs, batched ? ScanRows(*body, states, sequences)
                                           : Scan(*body, states, sequences));
  const size_t collected = outputs.size() - states.size();
  const Shape output_axes = OneEach(b_, node, "scan_output_axes", collected);
  const Shape prepended =
      OneEach(b_, node, "scan_output_directions", collected);
  for (size_t i = 0; i < collected; ++i) {
    Value& output = outputs[states.size() + i];
    if (prepended[i] != 0) output = Reverse(b_, output, 0);
    output = MovedAxis(b_, output, output_axes[i], false);
  }
  return SetOutputs(node, outputs);
}

}  // namespace inferry::onnx_import
