#include "engine/import/mxnet/lower_symbol.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "engine/backends/reference/evaluate.h"
#include "engine/base/status.h"
#include "engine/graph/specialization.h"
#include "engine/import/mxnet/deploy_form.h"
#include "engine/import/mxnet/operators.h"
#include "engine/model/model.h"

namespace inferry::mxnet_import {
namespace {

// Whether it fills a shape with a size for MXNet to infer.
bool LeavesSizeOpen(const SymbolNode& node) {
  if (!node.Is({"_zeros", "_ones", "_full"})) return false;
  Builder scratch(reference::Evaluate);
  const Shape shape =
      NodeView(scratch, node.name, node.op, node.attributes, {}, {})
          .Ints("shape");
  return shape.empty() || std::ranges::min(shape) < 1;
}

// One attempt, for one set of inputs.
class SymbolWalk {
 public:
  explicit SymbolWalk(const Checkpoint& checkpoint)
      : symbol_(checkpoint.symbol),
        params_(checkpoint.params),
        seed_(checkpoint.random_seed) {}

  int64_t nodes_done() const { return std::ssize(outputs_); }

  absl::StatusOr<Lowered> Run(const Inputs& inputs) {
    RETURN_IF_ERROR(AddInputs(inputs));
    Lowered lowered;
    for (const SymbolNode& node : symbol_.nodes) {
      ASSIGN_OR_RETURN(
          Values outputs,
          Annotate(Lower(node),
                   absl::StrCat("node \"", node.name, "\" (", node.op, ")")));
      lowered.node_types.push_back(b_.type(outputs[0]));
      outputs_.push_back(std::move(outputs));
    }
    RETURN_IF_ERROR(AddOutputs());
    ASSIGN_OR_RETURN(lowered.graph, std::move(b_).Finish());
    return lowered;
  }

 private:
  absl::Status AddInputs(const Inputs& inputs) {
    std::map<std::string, Dim> open_sizes;
    Values values;
    for (const DataDesc& input : inputs) {
      Type type = {input.dtype, ToDims(input.shape)};
      for (int axis = 0; axis < type.rank(); ++axis) {
        if (input.shape[axis] != kOpenSize) continue;
        const bool is_named = axis < std::ssize(input.size_names) &&
                              !input.size_names[axis].empty();
        const std::string name = is_named ? input.size_names[axis]
                                          : absl::StrCat(input.name, ":", axis);
        type.dims[axis] =
            open_sizes.emplace(name, Dim::Symbol(name)).first->second;
      }
      values.push_back(b_.Input(input.name, std::move(type)));
      variables_[input.name] = values.back();
    }
    DeclareInputs(b_, values);
    return b_.status();
  }

  absl::StatusOr<Value> ValueOf(const Entry& entry) const {
    if (entry.node == kNoNode) return Value{};
    const Values& outputs = outputs_[entry.node];
    if (entry.output < std::ssize(outputs)) return outputs[entry.output];
    return Invalid("node \"", symbol_.nodes[entry.node].name,
                   "\" has no output ", entry.output, " in inference");
  }

  absl::StatusOr<Values> Lower(const SymbolNode& node) {
    const bool is_inferred =
        LeavesSizeOpen(node) ||
        std::ranges::any_of(node.inputs, [&](const Entry& input) {
          return input.node != kNoNode && is_inferred_[input.node];
        });
    is_inferred_.push_back(is_inferred);
    if (node.is_variable()) {
      Value& value = variables_[node.name];
      if (!value.valid()) value = b_.Constant(params_.at(node.name));
      return Values{value};
    }
    Values inputs;
    for (const Entry& input : node.inputs) {
      ASSIGN_OR_RETURN(inputs.emplace_back(), ValueOf(input));
    }
    return LowerNode(
        b_, node.name, node.op, node.attributes, inputs,
        seed_ ? std::optional(*seed_ + outputs_.size()) : std::nullopt,
        is_inferred);
  }

  // Gluon names many nodes alike, but callers tell outputs apart by name.
  absl::Status AddOutputs() {
    std::map<std::string, int> uses;
    for (const Entry& head : symbol_.heads) {
      ASSIGN_OR_RETURN(const Value value, ValueOf(head));
      const SymbolNode& node = symbol_.nodes[head.node];
      std::string name = node.is_variable() ? node.name : node.name + "_output";
      if (head.output > 0 || node.Is({"SliceChannel", "split"}))
        absl::StrAppend(&name, head.output);
      while (const int earlier = uses[name]++)
        absl::StrAppend(&name, "_", earlier);
      b_.Output(name, value);
    }
    return absl::OkStatus();
  }

  const Symbol& symbol_;
  const Params& params_;
  const std::optional<uint64_t> seed_;
  Builder b_{reference::Evaluate};
  std::map<std::string, Value> variables_;
  // By node.
  std::vector<Values> outputs_;
  std::vector<bool> is_inferred_;
};

absl::StatusOr<Lowered> LowerFirstThatSuits(const Checkpoint& checkpoint,
                                            const std::vector<Inputs>& choices,
                                            size_t& chosen) {
  absl::Status error = absl::InternalError("there are no inputs to try");
  int64_t furthest = -1;
  for (chosen = 0; chosen < choices.size(); ++chosen) {
    const Inputs& inputs = choices[chosen];
    SymbolWalk walk(checkpoint);
    absl::StatusOr<Lowered> lowered = walk.Run(inputs);
    if (lowered.ok()) return lowered;
    if (walk.nodes_done() <= furthest) continue;
    furthest = walk.nodes_done();
    error = inputs.empty()
                ? lowered.status()
                : Annotate(lowered.status(), "with " + ListOf(inputs));
  }
  return error;
}

// For other sizes. The copy of the checkpoint shares its arrays.
ModelLowering LoweringOf(const Checkpoint& checkpoint, const Inputs& inputs) {
  return [copy = std::make_shared<const Checkpoint>(checkpoint),
          inputs]() -> absl::StatusOr<std::shared_ptr<const Graph>> {
    ASSIGN_OR_RETURN(const Lowered lowered, SymbolWalk(*copy).Run(inputs));
    return lowered.graph;
  };
}

}  // namespace

absl::StatusOr<Lowered> LowerSymbol(const Checkpoint& checkpoint,
                                    const std::vector<Inputs>& choices) {
  Lowered lowered;
  size_t chosen = 0;
  const auto lower = [&]() -> absl::StatusOr<std::shared_ptr<const Graph>> {
    ASSIGN_OR_RETURN(lowered, LowerFirstThatSuits(checkpoint, choices, chosen));
    return lowered.graph;
  };
  const auto keep = [&] { return LoweringOf(checkpoint, choices[chosen]); };
  ASSIGN_OR_RETURN(lowered.graph, LowerForLikelySizes(lower, keep));
  return lowered;
}

}  // namespace inferry::mxnet_import
