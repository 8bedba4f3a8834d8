#include "engine/import/tflite/tflite_importer.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/graph/describe.h"
#include "engine/graph/specialization.h"
#include "engine/import/tflite/budget.h"
#include "engine/import/tflite/operators.h"
#include "engine/import/tflite/settings.h"
#include "engine/weights/whole_file.h"

namespace inferry {
namespace tflite_import {
namespace {

constexpr uint64_t kMaxFileBytes = uint64_t{16} << 30;

// With its graph and its carried state alone.
using Lowered = absl::StatusOr<Model>;

// Lists what cannot be lowered, in the subgraphs that are called too.
absl::Status CheckOperators(const FileDef& file) {
  std::set<int> codes;
  std::vector<int64_t> reached = {0};
  std::set<int64_t> seen = {0};
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const OperatorDef& node : file.subgraphs[reached[i]].operators) {
      codes.insert(node.code);
      for (const int64_t called :
           SubgraphsCalledBy(file.operator_names[node.code], *node.table)) {
        if (called >= 0 && called < std::ssize(file.subgraphs) &&
            seen.insert(called).second) {
          reached.push_back(called);
        }
      }
    }
  }
  std::set<std::string> refused;
  for (const int code : codes) {
    const std::string& name = file.operator_names[code];
    if (FindOperator(name) == nullptr) refused.insert(name);
  }
  if (refused.empty()) return absl::OkStatus();
  return Unsupported(
      "these operators are not supported: ", absl::StrJoin(refused, ", "),
      refused.contains("edgetpu-custom-op")
          ? "; use the model from before the Edge TPU compiler"
          : "");
}

Type TypeOf(const TensorDef& def, const std::string& name, bool opens_batch) {
  Type type = {def.dtype, ToDims(def.shape)};
  if (def.signature.size() != def.shape.size()) return type;
  for (int i = opens_batch ? 0 : 1; i < std::min(type.rank(), kMaxRank); ++i) {
    if (def.signature[i] != kOpenSize) continue;
    type.dims[i] = Dim::Symbol(i == 0 ? "batch" : absl::StrCat(name, ":", i));
  }
  return type;
}

// Gives `b` the main subgraph, with the file's own inputs and outputs.
absl::StatusOr<StateTrace> LowerMain(const FileDef& file, bool opens_batch,
                                     Builder& b, ExposedState* exposed) {
  const SubgraphDef& graph = file.subgraphs[0];
  Values inputs;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const std::string& name = file.input_names[i];
    inputs.push_back(b.Input(
        name, TypeOf(graph.tensors[graph.inputs[i]], name, opens_batch)));
  }
  DeclareInputs(b, inputs);
  Scope scope(file, b, exposed);
  const Values outputs = scope.Lower(0, inputs);
  RETURN_IF_ERROR(scope.status());
  for (size_t i = 0; i < outputs.size(); ++i)
    b.Output(file.output_names[i], outputs[i]);
  return scope.state();
}

Lowered LowerFile(const FileDef& file, size_t file_bytes, bool opens_batch) {
  const Budget budget(file_bytes);
  Builder b(Budget::Evaluate);
  ASSIGN_OR_RETURN(const StateTrace trace,
                   LowerMain(file, opens_batch, b, nullptr));
  Model model = {.carried_state = trace.Carried()};
  ASSIGN_OR_RETURN(model.graph, std::move(b).Finish());
  return model;
}

// Whether a reshape can hold the elements of only one batch size.
bool FixesBatch(const Graph& graph) {
  Dim batches = 1;
  for (const Port& port : graph.inputs()) {
    const Dims& dims = graph.type(port.value).dims;
    if (!dims.empty() && !dims[0].is_constant()) batches = batches + dims[0];
  }
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    if (!IsAnyOf<op::Reshape>(node.op)) return false;
    const Dim from = Product(graph.type(node.inputs[0]).dims);
    return Product(node.as<op::Reshape>()->dims).is_constant() &&
           std::ranges::find_first_of(from.symbols(), batches.symbols()) !=
               from.symbols().end();
  });
}

// A file may call its batch open and still spell out a batch of 1 inside. It is
// then read with that batch, which OpenBatch opens where it can.
Lowered LowerWithBestBatch(const FileDef& file, size_t file_bytes) {
  const SubgraphDef& graph = file.subgraphs[0];
  if (std::ranges::any_of(graph.inputs, [&](int tensor) {
        const Shape& signature = graph.tensors[tensor].signature;
        return !signature.empty() && signature[0] == kOpenSize;
      })) {
    Lowered open = LowerFile(file, file_bytes, true);
    // A graph that assumes a batch of 1 has variants for others.
    if (open.ok() && (HasAssumed() || !FixesBatch(*open->graph))) return open;
  }
  return LowerFile(file, file_bytes, false);
}

// For other sizes, with its own copy of the file.
ModelLowering LoweringOf(const std::string& bytes,
                         std::vector<std::string> input_names) {
  return [copy = std::make_shared<const std::string>(bytes),
          names = std::move(
              input_names)]() -> absl::StatusOr<std::shared_ptr<const Graph>> {
    ASSIGN_OR_RETURN(FileDef file, ReadFileDef(*copy));
    file.input_names = names;
    ASSIGN_OR_RETURN(const Model model, LowerWithBestBatch(file, copy->size()));
    return model.graph;
  };
}

Lowered LowerModel(const FileDef& file, const std::string& bytes) {
  Model model;
  const auto lower = [&]() -> absl::StatusOr<std::shared_ptr<const Graph>> {
    ASSIGN_OR_RETURN(model, LowerWithBestBatch(file, bytes.size()));
    return model.graph;
  };
  const auto keep = [&] { return LoweringOf(bytes, file.input_names); };
  ASSIGN_OR_RETURN(model.graph, LowerForLikelySizes(lower, keep));
  return model;
}

std::vector<std::optional<LevelScale>> ScalesOf(const SubgraphDef& graph,
                                                const std::vector<int>& ports) {
  std::vector<std::optional<LevelScale>> scales(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    const TensorDef& def = graph.tensors[ports[i]];
    if (def.scales.size() == 1) scales[i] = {def.scales[0], def.zeros[0]};
  }
  return scales;
}

// Where the signature names an input, its tensor's name is the alias.
std::map<std::string, std::string> NameAliases(
    FileDef& file, std::span<const DataDesc> request) {
  std::map<std::string, std::string> aliases;
  const SubgraphDef& graph = file.subgraphs[0];
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const std::string& alias = graph.tensors[graph.inputs[i]].name;
    std::string& name = file.input_names[i];
    if (alias.empty() || std::ranges::count(file.input_names, alias) > 0)
      continue;
    if (std::ranges::count(request, alias, &DataDesc::name) > 0) {
      name = alias;
    } else {
      aliases.emplace(alias, name);
    }
  }
  return aliases;
}

absl::StatusOr<TfliteFile> Import(const std::string& bytes,
                                  std::span<const DataDesc> request) {
  ASSIGN_OR_RETURN(FileDef file, ReadFileDef(bytes));
  RETURN_IF_ERROR(CheckOperators(file));
  std::map<std::string, std::string> aliases = NameAliases(file, request);
  ASSIGN_OR_RETURN(Model model, LowerModel(file, bytes));
  model.input_aliases = std::move(aliases);
  model.inputs = DescribeInputs(*model.graph);
  model.outputs = DescribeOutputs(*model.graph);
  const SubgraphDef& graph = file.subgraphs[0];
  model.input_scales = ScalesOf(graph, graph.inputs);
  model.output_scales = ScalesOf(graph, graph.outputs);
  std::vector<ConfigLayer> own_files = ReadSettings(file, bytes, model);
  return TfliteFile{std::move(model), std::move(own_files)};
}

absl::StatusOr<StateTrace> TraceState(const FileDef& file, size_t file_bytes) {
  const Budget budget(file_bytes);
  Builder b(Budget::Evaluate);
  return LowerMain(file, /*opens_batch=*/false, b, nullptr);
}

absl::Status ExposeState(const std::string& bytes, Model& model) {
  ASSIGN_OR_RETURN(FileDef file, ReadFileDef(bytes));
  if (file.input_names.size() != model.inputs.size() ||
      file.output_names.size() != model.outputs.size())
    return Invalid("it changed while it was read");
  RETURN_IF_ERROR(CheckOperators(file));
  for (size_t i = 0; i < model.inputs.size(); ++i)
    file.input_names[i] = model.inputs[i].name;
  ASSIGN_OR_RETURN(const StateTrace trace, TraceState(file, bytes.size()));

  const Budget budget(bytes.size());
  Builder b(Budget::Evaluate);
  ExposedState exposed(b, trace.CarriedResources());
  RETURN_IF_ERROR(LowerMain(file, /*opens_batch=*/false, b, &exposed).status());
  int input = static_cast<int>(model.inputs.size());
  int output = static_cast<int>(model.outputs.size());
  for (Tensor& first : exposed.Finish())
    model.state.push_back({input++, output++, std::move(first)});
  ASSIGN_OR_RETURN(model.graph, std::move(b).Finish());
  model.inputs = DescribeInputs(*model.graph);
  model.outputs = DescribeOutputs(*model.graph);
  model.input_scales.resize(input);
  model.output_scales.resize(output);
  model.image.reset();
  model.auxiliary_inputs.clear();
  model.detector.reset();
  model.classifier.reset();
  model.embedder.reset();
  return absl::OkStatus();
}

}  // namespace
}  // namespace tflite_import

absl::StatusOr<TfliteFile> ImportTfliteBytes(
    const std::string& bytes, std::span<const DataDesc> request) {
  return CatchExceptions([&] { return tflite_import::Import(bytes, request); });
}

absl::StatusOr<TfliteFile> ImportTflite(const std::string& path,
                                        std::span<const DataDesc> request) {
  WholeFile file;
  RETURN_IF_ERROR(file.Read(path, tflite_import::kMaxFileBytes));
  return Annotate(ImportTfliteBytes(file.bytes(), request), path);
}

absl::Status ExposeTfliteState(const std::string& path, Model& model) {
  ASSIGN_OR_RETURN(const std::string bytes,
                   ReadFile(path, tflite_import::kMaxFileBytes));
  return Annotate(tflite_import::ExposeState(bytes, model),
                  absl::StrCat(path, ": keeping ", model.carried_state));
}

}  // namespace inferry
