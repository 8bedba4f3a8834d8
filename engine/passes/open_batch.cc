// Opening is guesswork, since a size of 1 does not show whether it is the
// batch. The row rules then prove the guess: a graph that treats every row
// alone and alike, and is the original at a batch of 1, is right at every
// batch.

#include <algorithm>
#include <span>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/specialization.h"
#include "engine/passes/batch_guesses.h"
#include "engine/passes/rewriter.h"
#include "engine/passes/row_rules.h"

namespace inferry {
namespace {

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

std::vector<Type> InputsWithRows(const Graph& graph, const BatchGuess& guess,
                                 const Dim& batch) {
  std::vector<Type> types = InputTypes(graph);
  for (size_t i = 0; i < types.size(); ++i) {
    if (guess.axes[i] != BatchAxes::kShared)
      types[i].dims[guess.axes[i]] = batch;
  }
  return types;
}

class BatchOpener {
 public:
  BatchOpener(const Graph& graph, const BatchGuess& guess)
      : graph_(graph),
        opens_(guess.size == 1),
        batch_(opens_ ? Dim::Symbol("batch") : guess.size),
        r_(graph, InputsWithRows(graph, guess, batch_)),
        rows_(graph.value_count()),
        axes_{.inputs = guess.axes} {}

  absl::StatusOr<OpenedBatch> Run(bool outputs_are_first) && {
    for (size_t i = 0; i < axes_.inputs.size(); ++i) {
      if (axes_.inputs[i] != BatchAxes::kShared)
        rows_[graph_.inputs()[i].value.id] = RowAxis{axes_.inputs[i]};
    }
    RETURN_IF_ERROR(AddNodes());
    for (const Port& port : graph_.outputs()) {
      const std::optional<RowAxis>& rows = rows_[port.value.id];
      if (!rows || r_.dim(r_.Map(port.value), rows->axis) != batch_ ||
          (outputs_are_first && rows->axis != 0)) {
        return Unsupported("output \"", port.name,
                           "\" does not have the batch as its first size");
      }
      axes_.outputs.push_back(rows->axis);
    }
    ASSIGN_OR_RETURN(auto opened, std::move(r_).FinishOutputs());
    return OpenedBatch{std::move(opened), std::move(axes_)};
  }

 private:
  // For a branch, or the body of a loop, in the graph of `outer`.
  BatchOpener(const BatchOpener& outer, const Graph& body,
              const std::vector<Type>& inputs, bool in_loop)
      : graph_(body),
        opens_(outer.opens_),
        in_loop_(in_loop),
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
    BatchOpener body(*this, *loop.body, types, /*in_loop=*/true);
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
    return Emit(node, loop, inputs);
  }

  // Opens `branch` in place, and gives its results. Its inputs are the first of
  // `operands`, which it removes.
  std::optional<std::vector<RowOperand>> OpenBranch(
      std::shared_ptr<const Graph>& branch,
      std::span<const RowOperand>& operands) {
    const std::shared_ptr<const Graph> source = branch;
    const size_t count = source->inputs().size();
    std::vector<Type> types;
    for (const RowOperand& operand : operands.first(count))
      types.push_back(operand.type);
    BatchOpener inner(*this, *source, types, in_loop_);
    for (size_t i = 0; i < count; ++i)
      inner.rows_[source->inputs()[i].value.id] = operands[i].rows;
    operands = operands.subspan(count);
    if (!inner.AddNodes().ok()) return std::nullopt;
    std::vector<RowOperand> results;
    results.reserve(source->outputs().size());
    for (size_t i = 0; i < source->outputs().size(); ++i)
      results.push_back(inner.Output(i));
    branch = std::move(inner.r_).FinishOutputs().value_or(nullptr);
    return branch != nullptr ? std::optional(results) : std::nullopt;
  }

  // An If keeps rows apart if all take the same branch, and both branches do so
  // and leave them in the same places.
  bool AddIf(const Node& node, const Values& inputs,
             std::span<const RowOperand> operands) {
    op::If choice = *node.as<op::If>();
    if (operands[0].rows) return false;
    operands = operands.subspan(1);
    const auto one = OpenBranch(choice.then_branch, operands);
    const auto other = OpenBranch(choice.else_branch, operands);
    if (!one || !other) return false;
    for (size_t i = 0; i < choice.results.size(); ++i) {
      const std::optional<RowAxis>& rows = (*one)[i].rows;
      if (rows != (*other)[i].rows) return false;
      rows_[node.outputs[i].id] = rows;
      if (!rows) continue;
      const Dim& size = (*one)[i].type.dims[rows->axis];
      Dim& stated = choice.results[i].dims[rows->axis];
      // Later nodes may name a size that the branch decides.
      if (size != (*other)[i].type.dims[rows->axis] ||
          std::ranges::find(choice.symbols, stated) != choice.symbols.end()) {
        return false;
      }
      stated = size;
    }
    return Emit(node, choice, inputs);
  }

  bool Emit(const Node& node, const Op& op, const Values& inputs) {
    const Values outputs = r_.EmitAll(op, inputs);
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
    if (with_rows.rows && IsAnyOf<op::If>(op))
      return AddIf(node, inputs, operands);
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
  BatchAxes axes_;
};

absl::StatusOr<OpenedBatch> Prove(const std::shared_ptr<const Graph>& graph,
                                  const BatchGuess& guess,
                                  bool outputs_are_first) {
  ASSIGN_OR_RETURN(auto tied, WithOneBatchSize(*graph, guess));
  ASSIGN_OR_RETURN(tied, DropIdentityGathers(*tied));
  ASSIGN_OR_RETURN(OpenedBatch opened,
                   BatchOpener(*tied, guess).Run(outputs_are_first));
  // A graph that was open stays as it is: its batch sizes need not be equal.
  if (guess.size != 1) opened.graph = graph;
  return opened;
}

absl::StatusOr<OpenedBatch> OpenFirstAxes(
    const std::shared_ptr<const Graph>& graph) {
  ASSIGN_OR_RETURN(const BatchGuess guess, GuessFirstAxes(*graph));
  return Prove(graph, guess, /*outputs_are_first=*/true);
}

// Joining requests changes the batch size, which must not decide a rank.
bool KeepsAssumptions(const Graph& graph, const BatchGuess& guess) {
  const auto& specialization = graph.specialization();
  if (specialization == nullptr) return true;
  if (guess.size == 1) return false;
  for (size_t i = 0; i < guess.axes.size(); ++i) {
    if (guess.axes[i] == BatchAxes::kShared) continue;
    for (const Assumption& assumed : specialization->assumptions) {
      if (assumed.question.Mentions(
              specialization->inputs[i].dims[guess.axes[i]])) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace

Rewritten OpenBatch(const std::shared_ptr<const Graph>& graph) {
  ASSIGN_OR_RETURN(OpenedBatch opened, OpenFirstAxes(graph));
  return std::move(opened.graph);
}

absl::StatusOr<OpenedBatch> OpenBatchOnAnyAxis(
    const std::shared_ptr<const Graph>& graph) {
  const auto& specialization = graph->specialization();
  absl::StatusOr<OpenedBatch> first =
      specialization == nullptr
          ? OpenFirstAxes(graph)
          : Unsupported("the rank that node \"",
                        specialization->assumptions[0].node,
                        "\" gives depends on the inputs' sizes");
  if (first.ok()) return first;
  for (const BatchGuess& guess : GuessOtherAxes(*graph)) {
    if (!KeepsAssumptions(*graph, guess)) continue;
    auto opened = Prove(graph, guess, /*outputs_are_first=*/false);
    if (opened.ok()) return opened;
  }
  return first;
}

}  // namespace inferry
