#include "engine/import/mxnet/mxnet_importer.h"

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/describe.h"
#include "engine/import/mxnet/checkpoint_files.h"
#include "engine/import/mxnet/conventions.h"
#include "engine/import/mxnet/deploy_form.h"
#include "engine/import/mxnet/file_names.h"
#include "engine/import/mxnet/input_choices.h"
#include "engine/model/config_file.h"
#include "engine/model/labels.h"

namespace inferry {
namespace mxnet_import {
namespace {

absl::StatusOr<Symbol> ReadSymbol(CheckpointFiles& files,
                                  const StatedInputs& stated,
                                  std::span<const DataDesc> request) {
  std::set<std::string> supplied;
  for (const StatedInput& input : stated.inputs)
    supplied.insert(input.desc.name);
  for (const DataDesc& input : request) supplied.insert(input.name);
  const std::string path = files.PathOf(files.symbol_name());
  ASSIGN_OR_RETURN(const std::string text, files.Take(files.symbol_name()));
  ASSIGN_OR_RETURN(Symbol symbol, Annotate(ParseSymbol(text), path));
  return Annotate(DeployForm(std::move(symbol), supplied), path);
}

absl::StatusOr<Params> ReadParams(CheckpointFiles& files,
                                  const config::ModelConfig& stated,
                                  std::vector<Setting>& settings) {
  ASSIGN_OR_RETURN(
      const std::string name,
      Annotate(ChooseParams(files.names(), *PrefixOfSymbol(files.symbol_name()),
                            stated.has_epoch() ? std::optional(stated.epoch())
                                               : std::nullopt),
               files.PathOf(files.symbol_name())));
  settings.push_back(
      {"epoch", absl::StrCat(ParseParamsName(name)->epoch), name});
  ASSIGN_OR_RETURN(const std::string bytes, files.Take(name));
  return Annotate(ParseParams(bytes), files.PathOf(name));
}

// Open sizes first, so that one graph serves every request of these ranks.
Specializer SpecializerOf(Checkpoint checkpoint) {
  return [shared = std::make_shared<const Checkpoint>(std::move(checkpoint))](
             std::span<const DataDesc> request)
             -> absl::StatusOr<std::shared_ptr<const Graph>> {
    const Inputs exact(request.begin(), request.end());
    Inputs open = exact;
    for (DataDesc& input : open) std::ranges::fill(input.shape, kOpenSize);
    absl::StatusOr<Lowered> lowered = LowerSymbol(*shared, {open, exact});
    if (lowered.ok()) return lowered->graph;
    return Invalid(lowered.status().message());
  };
}

// A stated layout counts where the graph shows none, and must not contradict
// it.
absl::Status ApplyLayouts(const StatedInputs& stated, Model& model) {
  for (const StatedInput& input : stated.inputs) {
    const Layout layout = input.desc.layout;
    const auto desc =
        std::ranges::find(model.inputs, input.desc.name, &DataDesc::name);
    if (desc == model.inputs.end() || layout == Layout::kUndefined) continue;
    if (desc->layout != Layout::kUndefined && desc->layout != layout) {
      return Invalid(stated.source, " gives \"", desc->name, "\" the layout ",
                     NameOf(layout), ", but the network reads it as ",
                     NameOf(desc->layout));
    }
    desc->layout = layout;
  }
  return absl::OkStatus();
}

absl::StatusOr<ConfigLayer> ReadSynset(CheckpointFiles& files) {
  ASSIGN_OR_RETURN(const std::string text, files.Take(kSynsetFile));
  ASSIGN_OR_RETURN(const std::vector<std::string> labels,
                   Annotate(ParseLabels(text), files.PathOf(kSynsetFile)));
  ConfigLayer layer = {.source = kSynsetFile};
  layer.config.mutable_label_names()->Assign(labels.begin(), labels.end());
  return layer;
}

absl::StatusOr<std::vector<ConfigLayer>> ReadOwnSettings(
    CheckpointFiles& files, const Symbol& symbol, const Lowered& lowered,
    const config::ModelConfig& stated) {
  std::vector<ConfigLayer> layers = {
      ConventionalSettings(symbol, lowered, stated)};
  if (stated.label_names_size() > 0 || !files.Has(kSynsetFile)) return layers;
  ASSIGN_OR_RETURN(ConfigLayer synset, ReadSynset(files));
  // As in a config, labels with no detector to use them are a classifier's.
  const config::ModelConfig& own = layers[0].config;
  if ((own.has_image() || stated.has_image()) && !own.has_detector() &&
      !stated.has_detector()) {
    synset.config.mutable_classifier();
  }
  layers.push_back(std::move(synset));
  return layers;
}

absl::StatusOr<MxnetCheckpoint> Import(CheckpointFiles files,
                                       const config::ModelConfig& stated,
                                       std::span<const DataDesc> request) {
  MxnetCheckpoint imported;
  Model& model = imported.model;
  ASSIGN_OR_RETURN(const StatedInputs inputs, ReadStatedInputs(stated, files));
  Checkpoint checkpoint;
  if (stated.has_random_seed()) {
    checkpoint.random_seed = stated.random_seed();
    model.settings.push_back(
        {"random_seed", absl::StrCat(stated.random_seed()), kConfigFileName});
  }
  ASSIGN_OR_RETURN(checkpoint.symbol, ReadSymbol(files, inputs, request));
  ASSIGN_OR_RETURN(checkpoint.params,
                   ReadParams(files, stated, model.settings));

  const std::string path = files.PathOf(files.symbol_name());
  ASSIGN_OR_RETURN(const InputChoices chosen,
                   Annotate(ChooseInputs(checkpoint, inputs, request), path));
  const absl::StatusOr<Lowered> lowered =
      LowerSymbol(checkpoint, chosen.choices);
  if (!lowered.ok()) {
    const bool may_need_shapes = inputs.source.empty() && request.empty();
    return absl::Status(
        lowered.status().code(),
        absl::StrCat(path, ": ", lowered.status().message(),
                     may_need_shapes
                         ? ". No file gives the inputs' shapes; "
                           "see \"inputs\" in docs/reference/config.md"
                         : ""));
  }
  model.graph = lowered->graph;
  model.inputs = DescribeInputs(*model.graph);
  model.outputs = DescribeOutputs(*model.graph);
  RETURN_IF_ERROR(Annotate(ApplyLayouts(inputs, model), path));
  model.settings.push_back({"inputs", ListOf(model.inputs),
                            inputs.source.empty() ? "graph" : inputs.source});
  model.takes_flat_arrays = true;
  ASSIGN_OR_RETURN(imported.own_files,
                   ReadOwnSettings(files, checkpoint.symbol, *lowered, stated));
  if (chosen.is_guess) model.specialize = SpecializerOf(std::move(checkpoint));
  return imported;
}

}  // namespace
}  // namespace mxnet_import

absl::StatusOr<MxnetCheckpoint> ImportMxnet(const std::filesystem::path& path,
                                            const config::ModelConfig& stated,
                                            std::span<const DataDesc> request) {
  ASSIGN_OR_RETURN(auto files, mxnet_import::CheckpointFiles::Open(path));
  return mxnet_import::Import(std::move(files), stated, request);
}

}  // namespace inferry
