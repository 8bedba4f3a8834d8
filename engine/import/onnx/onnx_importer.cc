#include "engine/import/onnx/onnx_importer.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/backends/reference/evaluate.h"
#include "engine/base/status.h"
#include "engine/graph/fold_budget.h"
#include "engine/graph/specialization.h"
#include "engine/import/onnx/class_names.h"
#include "engine/import/onnx/definition.h"
#include "engine/import/onnx/domains.h"
#include "engine/import/onnx/export_faults.h"
#include "engine/import/onnx/idle_squeezes.h"
#include "engine/import/onnx/node_order.h"
#include "engine/import/onnx/scope.h"
#include "engine/import/onnx/tied_sizes.h"

namespace inferry {
namespace onnx_import {
namespace {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 29;

// Lists what cannot be lowered, in subgraphs and called functions too.
absl::Status CheckOperators(const ModelDef& model) {
  std::set<std::string> seen;
  std::map<std::string, std::string> first_use;
  std::vector<const GraphDef*> graphs = {&model.graph};
  for (size_t i = 0; i < graphs.size(); ++i) {
    for (const NodeDef& node : graphs[i]->nodes) {
      for (const GraphDef* subgraph : SubgraphsOf(node))
        graphs.push_back(subgraph);
      if (!seen.insert(node.type).second) continue;
      if (!Scope::Supports(model, node.type)) first_use[node.type] = node.name;
      if (model.functions.contains(node.type))
        graphs.push_back(&model.functions.at(node.type).body);
    }
  }
  if (first_use.empty()) return absl::OkStatus();
  const auto print = [](std::string* out, const auto& entry) {
    absl::StrAppend(out, entry.first, " (node \"", entry.second, "\")");
  };
  return Unsupported("these operators are not supported: ",
                     absl::StrJoin(first_use, ", ", print));
}

// Exporters write some names to mean no more than "open", even twice in a
// shape.
bool NamesOneSize(const InputDef& input, const std::string& name) {
  if (name.empty() || name == "?" || name == "None" || name == "-1")
    return false;
  const auto same = [&](const InputDef::Size& size) {
    return size.name == name;
  };
  return std::count_if(input.sizes.begin(), input.sizes.end(), same) == 1;
}

// Of each open size of the inputs, in turn.
std::vector<std::string> NamesOfOpenSizes(const GraphDef& graph) {
  std::vector<std::string> names;
  for (const InputDef& input : graph.inputs) {
    for (size_t axis = 0; axis < input.sizes.size(); ++axis) {
      const InputDef::Size& size = input.sizes[axis];
      if (size.fixed) continue;
      names.push_back(NamesOneSize(input, size.name)
                          ? size.name
                          : absl::StrCat(input.name, ":", axis));
    }
  }
  return names;
}

absl::Status CheckInput(const InputDef& input) {
  RETURN_IF_ERROR(input.status);
  if (input.sizes.size() <= kMaxRank) return absl::OkStatus();
  return Unsupported("a rank above ", kMaxRank, " is not supported");
}

// `open_sizes` has the symbol of each open size of the inputs, in turn.
absl::StatusOr<std::shared_ptr<const Graph>> Lower(const ModelDef& model,
                                                   const Dims& open_sizes) {
  Builder builder(reference::Evaluate);
  Import import = {model};
  Scope scope(import, builder);
  Values inputs;
  auto open = open_sizes.begin();
  for (const InputDef& input : model.graph.inputs) {
    Type type = {input.dtype, {}};
    for (const InputDef::Size& size : input.sizes)
      type.dims.push_back(size.fixed ? Dim(*size.fixed) : *open++);
    inputs.push_back(builder.Input(input.name, std::move(type)));
    scope.Bind(input.name, inputs.back());
  }
  RETURN_IF_ERROR(builder.status());
  DeclareInputs(builder, inputs);
  ASSIGN_OR_RETURN(const Values outputs, scope.Lower(model.graph));
  for (size_t i = 0; i < outputs.size(); ++i)
    builder.Output(model.graph.outputs[i], outputs[i]);
  return std::move(builder).Finish();
}

// Sizes of one name share a symbol where the graph ties them, which passes and
// the proof of a batch rely on. A sketch with a symbol for each shows where.
Dims SymbolsOfOpenSizes(const ModelDef& model) {
  const std::vector<std::string> names = NamesOfOpenSizes(model.graph);
  Dims apart;
  Dims by_name;
  std::map<std::string, Dim> firsts;
  for (const std::string& name : names) {
    apart.push_back(Dim::Symbol(name));
    by_name.push_back(firsts.emplace(name, apart.back()).first->second);
  }
  if (firsts.size() == names.size()) return apart;
  ModelLowering lower = [&] {
    const FoldBudget folds(FoldBudget::SizesOnly{});
    return Lower(model, apart);
  };
  const auto sketch = LowerForLikelySizes(lower, [&] { return lower; });
  if (!sketch.ok()) return by_name;
  Dims tied;
  for (const int group : FindTiedSizes(**sketch)) tied.push_back(apart[group]);
  return tied;
}

// Makes inputs of those `names` that have initializers, and returns these.
absl::StatusOr<std::map<std::string, Tensor>> TakeDefaults(
    std::span<const std::string> names, GraphDef& graph) {
  std::map<std::string, Tensor> defaults;
  for (const InputDef& input : graph.inputs_with_defaults) {
    if (std::ranges::count(names, input.name) == 0) continue;
    const auto initializer = graph.initializers.extract(input.name);
    if (initializer.empty()) continue;
    ASSIGN_OR_RETURN(
        defaults[input.name],
        Annotate(initializer.mapped(),
                 absl::StrCat("initializer \"", input.name, "\"")));
    graph.inputs.push_back(input);
  }
  return defaults;
}

absl::StatusOr<OnnxFile> ImportFile(
    const std::string& path, std::span<const std::string> stated_inputs) {
  ASSIGN_OR_RETURN(ModelDef model, ReadModelDef(path));
  ASSIGN_OR_RETURN(auto defaults, TakeDefaults(stated_inputs, model.graph));
  RETURN_IF_ERROR(CheckDomains(model));
  RETURN_IF_ERROR(CheckOperators(model));
  if ((model.opset < kOldestOpset && !IsAllClassical(model)) ||
      model.opset > kNewestOpset) {
    return Unsupported("opset ", model.opset,
                       " is not supported; export or convert the model to an "
                       "opset from ",
                       kOldestOpset, " to ", kNewestOpset);
  }
  if (model.graph.outputs.empty()) return Invalid("the graph has no outputs");
  RETURN_IF_ERROR(CheckExport(model.graph));
  ASSIGN_OR_RETURN(auto class_names, NumberClasses(model.graph));
  DropIdleSqueezes(model.graph);
  for (const InputDef& input : model.graph.inputs) {
    RETURN_IF_ERROR(Annotate(CheckInput(input),
                             absl::StrCat("input \"", input.name, "\"")));
  }
  OnnxFile file = {.metadata = std::move(model.metadata),
                   .class_names = std::move(class_names),
                   .input_defaults = std::move(defaults)};
  const auto shared = std::make_shared<const ModelDef>(std::move(model));
  ModelLowering lower = [shared, sizes = SymbolsOfOpenSizes(*shared)] {
    return Lower(*shared, sizes);
  };
  ASSIGN_OR_RETURN(file.graph,
                   LowerForLikelySizes(lower, [&] { return lower; }));
  return file;
}

}  // namespace
}  // namespace onnx_import

absl::StatusOr<OnnxFile> ImportOnnx(
    const std::string& path, std::span<const std::string> stated_inputs) {
  return Annotate(CatchExceptions([&] {
                    return onnx_import::ImportFile(path, stated_inputs);
                  }),
                  path);
}

}  // namespace inferry
