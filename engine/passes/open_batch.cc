// Opening is guesswork, since a size of 1 does not show whether it is the
// batch. The row rules then prove the guess: a graph that treats every row
// alone and alike, and is the original at a batch of 1, is right at every
// batch.

#include <algorithm>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/passes/rewriter.h"
#include "engine/passes/row_rules.h"

namespace inferry {
namespace {

// The first input's first size, if those of all inputs are 1 or all are open.
absl::StatusOr<Dim> CommonFirstSize(const Graph& graph) {
  if (graph.inputs().empty()) return Unsupported("the model has no inputs");
  std::optional<Dim> common;
  for (const Port& port : graph.inputs()) {
    const Type& type = graph.type(port.value);
    const auto refuse = [&](const char* why) {
      return Unsupported("input \"", port.name, "\" is ", ToString(type), why);
    };
    if (type.rank() == 0 || (type.dims[0] != 1 && !type.dims[0].symbol())) {
      return refuse(", whose first size is neither open nor 1");
    }
    if (!common) common = type.dims[0];
    if (type.dims[0].is_constant() != common->is_constant()) {
      return refuse(", whose first size is not that of the first input");
    }
    for (const Port& other : graph.inputs()) {
      const Dims& dims = graph.type(other.value).dims;
      if (Product(dims, 1, dims.size()).Mentions(type.dims[0])) {
        return refuse(", whose first size is used on another axis too");
      }
    }
  }
  return common.value_or(1);
}

// Exporters often give each input's first size a name of its own.
Rewritten WithOneFirstSize(const Graph& graph, const Dim& first_size) {
  Substitution substitution;
  std::vector<SymbolId> replaced;
  for (const Port& port : graph.inputs()) {
    const Dim& size = graph.type(port.value).dims[0];
    if (size == first_size) continue;
    replaced.push_back(size.symbols()[0]);
    substitution.Replace(replaced.back(), first_size);
  }
  const auto substitute = [&](Rewriter& r, const Node&, Op& op, Values&) {
    ForEachSize(op, [&](Dim& size) { size = substitution.Apply(size); });
    const std::vector<SymbolId> used = SymbolsUsedBy(op);
    if (std::ranges::find_first_of(used, replaced) == used.end())
      return Value{};
    return r.Fail(Unsupported("a branch depends on the batch size"));
  };
  return Rewrite(graph, substitute, first_size);
}

// The axis of a reshape's `dims` that should take rows with `outside` elements
// outside them.
std::optional<int> AxisForRows(const Dims& dims, const Dim& outside) {
  const int rank = static_cast<int>(dims.size());
  for (int axis = 0; axis < rank; ++axis) {
    const Dim before = Product(dims, 0, axis);
    if (before == outside) {
      // Dense layers want the last axis to themselves.
      const bool joins_features =
          axis > 0 && axis == rank - 1 && dims[axis] != 1;
      return joins_features ? axis - 1 : axis;
    }
    const Dim through = before * dims[axis];
    if (ExactQuotient(through, outside) &&
        (through != outside || axis == rank - 1)) {
      return axis;
    }
  }
  return std::nullopt;
}

// Rows would share the numbers, or get them by their place in the batch.
bool DrawsRandomNumbers(const Node& node) {
  return IsAnyOf<op::Random>(node.op) ||
         std::ranges::any_of(SubgraphsOf(node.op), [](const Graph* graph) {
           return std::ranges::any_of(graph->nodes(), DrawsRandomNumbers);
         });
}

class BatchOpener {
 public:
  BatchOpener(const Graph& graph, const Dim& first_size)
      : graph_(graph),
        opens_(first_size == 1),
        batch_(opens_ ? Dim::Symbol("batch") : first_size),
        r_(graph, batch_),
        rows_(graph.value_count()) {}

  Rewritten Run() && {
    for (const Port& port : graph_.inputs()) rows_[port.value.id] = RowAxis{};
    RETURN_IF_ERROR(AddNodes());
    for (const Port& port : graph_.outputs()) {
      if (rows_[port.value.id] != RowAxis{} ||
          r_.dim(r_.Map(port.value), 0) != batch_) {
        return Unsupported("output \"", port.name,
                           "\" does not have the batch as its first size");
      }
    }
    return std::move(r_).FinishOutputs();
  }

 private:
  // For the body of a loop in the graph of `outer`.
  BatchOpener(const BatchOpener& outer, const Graph& body,
              const std::vector<Type>& inputs)
      : graph_(body),
        opens_(outer.opens_),
        in_loop_(true),
        batch_(outer.batch_),
        r_(body, inputs),
        rows_(body.value_count()) {}

  absl::Status AddNodes() {
    for (const Node& node : graph_.nodes()) {
      if (DrawsRandomNumbers(node) || !Add(node)) {
        return Unsupported(node.Label(), " does not keep rows apart");
      }
    }
    return absl::OkStatus();
  }

  RowOperand Output(size_t index) {
    const Value old = graph_.outputs()[index].value;
    return {r_.type(r_.Map(old)), rows_[old.id]};
  }

  // A loop keeps rows apart if it runs as often for all, and its body does so
  // and leaves the rows of each carried value where they were. `repeated` says
  // that shared first values have been given rows.
  bool AddLoop(const Node& node, Values inputs,
               std::vector<RowOperand> operands, bool repeated = false) {
    op::Loop loop = *node.as<op::Loop>();
    // Trying nested loops twice each would take exponential time.
    if (in_loop_ || !loop.symbols.empty()) return false;
    std::vector<Type> types = {operands[0].type};
    for (size_t i = 2; i < operands.size(); ++i)
      types.push_back(operands[i].type);
    BatchOpener body(*this, *loop.body, types);
    for (size_t i = 1; i < types.size(); ++i)
      body.rows_[loop.body->inputs()[i].value.id] = operands[i + 1].rows;
    if (!body.AddNodes().ok()) return false;

    bool settled = true;
    for (size_t i = 0; i < loop.results.size(); ++i) {
      RowOperand result = body.Output(i + 1);
      if (i < loop.carried.size()) {
        const int index = loop.carried[i] + 1;
        RowOperand& first = operands[index];
        settled =
            settled && first.rows == result.rows && first.type == result.type;
        if (result.rows && !first.rows) {
          inputs[index] = Expand(r_, inputs[index], result.type.dims);
          first = {r_.type(inputs[index]), result.rows};
        }
      } else {
        result.type.dims.insert(result.type.dims.begin(),
                                loop.results[i].dims[0]);
        if (result.rows) ++result.rows->axis;
      }
      loop.results[i] = result.type;
      rows_[node.outputs[i].id] = result.rows;
    }
    if (!settled)
      return opens_ && !repeated && AddLoop(node, inputs, operands, true);

    const Rewritten opened = std::move(body.r_).FinishOutputs();
    if (!opened.ok()) return false;
    loop.body = *opened;
    const Values outputs = r_.EmitAll(loop, inputs);
    for (size_t i = 0; i < outputs.size(); ++i)
      r_.Replace(node.outputs[i], outputs[i]);
    return r_.status().ok();
  }

  // Puts the batch into the sizes that `op` spells out for a batch of 1.
  void OpenSizes(const RowOperand& x, Op& op) const {
    if (!x.rows) return;
    const int axis = x.rows->axis;
    Dim* size = nullptr;
    if (auto* reshape = std::get_if<op::Reshape>(&op)) {
      const std::optional<int> target =
          AxisForRows(reshape->dims, SizeBeforeRows(x.type, *x.rows));
      if (target) size = &reshape->dims[*target];
    } else if (auto* slice = std::get_if<op::Slice>(&op)) {
      size = &slice->sizes[axis];
    } else if (auto* broadcast = std::get_if<op::Broadcast>(&op)) {
      size = &broadcast->dims[axis];
    } else if (auto* resize = std::get_if<op::Resize>(&op)) {
      size = &resize->dims[axis];
    }
    if (size != nullptr) *size = *size * batch_;
  }

  // Gives each row its copy of a shared operand, such as a class token, where
  // `op` does not broadcast by itself.
  void RepeatShared(const Op& op, const RowOperand& with_rows, Values& inputs,
                    std::vector<RowOperand>& operands) {
    if (!with_rows.rows ||
        !IsAnyOf<op::Concat, op::GatherElements, op::ScatterElements,
                 op::GridSample, op::Survivors>(op)) {
      return;
    }
    const int axis = with_rows.rows->axis;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Type& type = operands[i].type;
      if (operands[i].rows || type.dims[axis] != 1 ||
          with_rows.type.dims[axis] != batch_) {
        continue;
      }
      type.dims[axis] = batch_;
      inputs[i] = Expand(r_, inputs[i], type.dims);
      operands[i].rows = with_rows.rows;
    }
  }

  bool UsesBatchSize(const Op& op) const {
    const std::vector<SymbolId> used = SymbolsUsedBy(op);
    return std::ranges::find_first_of(used, batch_.symbols()) != used.end();
  }

  bool Add(const Node& node) {
    r_.SetName(node.name);
    Op op = node.op;
    Values inputs = r_.Map(node.inputs);
    std::vector<RowOperand> operands;
    RowOperand with_rows;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Value old = node.inputs[i];
      operands.push_back(
          {r_.type(inputs[i]), rows_[old.id], graph_.constant(old)});
      if (rows_[old.id]) with_rows = operands.back();
    }
    if (with_rows.rows && IsAnyOf<op::Loop>(op))
      return AddLoop(node, inputs, operands);
    if (opens_ && with_rows.rows) {
      OpenSizes(operands[0], op);
      RepeatShared(op, with_rows, inputs, operands);
    }
    const Values outputs = r_.EmitAll(op, inputs);
    if (!r_.status().ok()) return false;
    std::optional<RowAxis> rows;
    if (with_rows.rows || UsesBatchSize(op)) {
      if (IsDataDependent(op)) return false;
      rows = RowsAfter(op, operands, r_.type(outputs[0]), batch_);
      if (!rows) return false;
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      r_.Replace(node.outputs[i], outputs[i]);
      rows_[node.outputs[i].id] = rows;
    }
    return true;
  }

  const Graph& graph_;
  const bool opens_;
  const bool in_loop_ = false;
  const Dim batch_;
  Rewriter r_;
  std::vector<std::optional<RowAxis>> rows_;  // By the source's value ids.
};

}  // namespace

Rewritten OpenBatch(const std::shared_ptr<const Graph>& graph) {
  ASSIGN_OR_RETURN(const Dim first_size, CommonFirstSize(*graph));
  ASSIGN_OR_RETURN(auto opened, WithOneFirstSize(*graph, first_size));
  ASSIGN_OR_RETURN(opened, DropIdentityGathers(*opened));
  ASSIGN_OR_RETURN(opened, BatchOpener(*opened, first_size).Run());
  // A graph that was open stays as it is: its first sizes need not be equal.
  return first_size == 1 ? opened : graph;
}

}  // namespace inferry
