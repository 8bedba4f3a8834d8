#include "engine/import/onnx/onnx_importer.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/backends/reference/evaluate.h"
#include "engine/base/status.h"
#include "engine/import/onnx/definition.h"
#include "engine/import/onnx/node_order.h"
#include "engine/import/onnx/scope.h"

namespace inferry {
namespace onnx_import {
namespace {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 27;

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

absl::StatusOr<Type> TypeOf(const InputDef& input,
                            std::map<std::string, Dim>& symbols) {
  RETURN_IF_ERROR(input.status);
  if (input.sizes.size() > kMaxRank)
    return Unsupported("a rank above ", kMaxRank, " is not supported");
  Type type = {input.dtype, {}};
  for (const InputDef::Size& size : input.sizes) {
    if (size.fixed) {
      type.dims.emplace_back(*size.fixed);
      continue;
    }
    const std::string name = NamesOneSize(input, size.name)
                                 ? size.name
                                 : absl::StrCat(input.name, ":", type.rank());
    type.dims.push_back(symbols.emplace(name, Dim::Symbol(name)).first->second);
  }
  return type;
}

absl::StatusOr<OnnxFile> ImportFile(const std::string& path) {
  ASSIGN_OR_RETURN(ModelDef model, ReadModelDef(path));
  RETURN_IF_ERROR(CheckOperators(model));
  if (model.opset < kOldestOpset || model.opset > kNewestOpset) {
    return Unsupported("opset ", model.opset,
                       " is not supported; export or convert the model to an "
                       "opset from ",
                       kOldestOpset, " to ", kNewestOpset);
  }
  if (model.graph.outputs.empty()) return Invalid("the graph has no outputs");
  Builder builder(reference::Evaluate);
  Import import = {model};
  Scope scope(import, builder);
  std::map<std::string, Dim> symbols;
  for (const InputDef& input : model.graph.inputs) {
    ASSIGN_OR_RETURN(Type type,
                     Annotate(TypeOf(input, symbols),
                              absl::StrCat("input \"", input.name, "\"")));
    scope.Bind(input.name, builder.Input(input.name, std::move(type)));
  }
  RETURN_IF_ERROR(builder.status());
  ASSIGN_OR_RETURN(const Values outputs, scope.Lower(model.graph));
  for (size_t i = 0; i < outputs.size(); ++i)
    builder.Output(model.graph.outputs[i], outputs[i]);
  ASSIGN_OR_RETURN(auto graph, std::move(builder).Finish());
  return OnnxFile{std::move(graph), std::move(model.metadata)};
}

}  // namespace
}  // namespace onnx_import

absl::StatusOr<OnnxFile> ImportOnnx(const std::string& path) {
  return Annotate(
      CatchExceptions([&] { return onnx_import::ImportFile(path); }), path);
}

}  // namespace inferry
