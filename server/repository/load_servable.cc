#include "server/repository/load_servable.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "engine/import/load_model.h"
#include "engine/model/warnings.h"
#include "inference/model_config.pb.h"
#include "server/base/log.h"
#include "server/base/text.h"
#include "server/repository/configured_signature.h"
#include "server/repository/ensemble_config.h"
#include "server/repository/pipeline_config.h"
#include "server/repository/sequence_config.h"
#include "server/repository/stated_warm_up.h"
#include "server/servables/ensemble/ensemble.h"
#include "server/servables/network/network_servable.h"
#include "server/servables/pipeline/pipeline.h"
#include "server/servables/text_ports.h"

namespace inferry {
namespace {

using Loaded = absl::StatusOr<std::unique_ptr<Servable>>;

void Warn(const ModelSpec& spec, const std::string& warning) {
  LogWarning(absl::StrCat("model ", Quoted(spec.name), ": ", warning));
}

ServableInfo InfoOf(const ModelSpec& spec, const ServingResources& resources,
                    Signature signature, std::vector<std::string> labels) {
  signature.picture_limits = resources.picture_limits;
  ConfigPtr config = Completed(*spec.config, spec.name, signature);
  return {spec.name, spec.version, std::move(signature), std::move(labels),
          std::move(config)};
}

// A config cannot change a text port, so it must state the port as it is.
template <typename Stated>
absl::Status CheckTextPort(const Stated& stated, const WirePort& port,
                           bool has_batch) {
  Shape shape(stated.dims().begin(), stated.dims().end());
  if (has_batch) shape.insert(shape.begin(), kOpenSize);
  const inference::DataType type = DataTypeOf(port);
  if (stated.data_type() == type && Fits(port.shape, shape) &&
      !stated.has_reshape())
    return absl::OkStatus();
  return Invalid("the config must state ", Quoted(port.name), " as ",
                 inference::DataType_Name(type), " of shape ",
                 ToString(port.shape), ", where the first axis is the batch");
}

// A packed encoder's own tensors would be of no use to a client.
absl::Status AddAllPorts(const ModelSpec& spec, const Model& model,
                         const LoadedNetwork& network, Signature& signature) {
  const inference::ModelConfig& config = *spec.config;
  if (!network.packs_texts()) {
    RETURN_IF_ERROR(AddPorts(config, spec.folder, model, signature));
    if (model.text)
      signature.text_view = std::make_shared<Signature>(
          WithTextPorts(signature, network.text(), model.labels));
    return absl::OkStatus();
  }
  signature = WithTextPorts(std::move(signature), network.text(), model.labels);
  const bool has_batch = config.max_batch_size() > 0;
  if (has_batch) {
    if (signature.max_batch_size == 0)
      return Invalid(
          "max_batch_size must be 0, since entities have no row for each text");
    signature.max_batch_size = config.max_batch_size();
    signature.limits_batch = true;
  }
  for (const auto& input : config.input()) {
    RETURN_IF_ERROR(signature.CheckInput(input.name()));
    RETURN_IF_ERROR(
        CheckTextPort(input, *signature.FindInput(input.name()), has_batch));
  }
  for (const auto& output : config.output()) {
    RETURN_IF_ERROR(signature.CheckOutput(output.name()));
    RETURN_IF_ERROR(
        CheckTextPort(output, *signature.FindOutput(output.name()), has_batch));
  }
  if (config.model_warmup().empty()) return absl::OkStatus();
  return Unsupported(
      "model_warmup is not supported for a text encoder, which warms up by "
      "itself");
}

void Report(const CacheOutcome& outcome, const ModelSpec& spec,
            Metrics& metrics) {
  if (outcome.kind == CacheOutcome::kUnused) return;
  if (outcome.kind == CacheOutcome::kFailed) {
    LogInfo(absl::StrCat(
        "model ", Quoted(spec.name),
        " could not be saved to the cache: ", outcome.problem.message()));
    return metrics.loads().CountCache(LoadMetrics::kUnwritable);
  }
  metrics.loads().CountCache(outcome.kind == CacheOutcome::kReused
                                 ? LoadMetrics::kHit
                                 : LoadMetrics::kMiss);
}

// So that a picture alone is still enough.
void SendDefaultWithPictures(const std::string& name, const Tensor& value,
                             Model& model) {
  const auto input =
      static_cast<int>(std::ranges::find(model.inputs, name, &DataDesc::name) -
                       model.inputs.begin());
  if (!model.image || input == std::ssize(model.inputs) ||
      input == model.image->input || model.IsAuxiliary(input))
    return;
  model.auxiliary_inputs.push_back(
      {input, AuxiliaryInput::Kind::kDefault, value.shape()});
}

Loaded LoadNetwork(const ModelSpec& spec, const ServingResources& resources,
                   const Pace& pace) {
  const inference::ModelConfig& config = *spec.config;
  const auto warn = [&](const std::string& warning) { Warn(spec, warning); };
  Model model;
  ModelSources sources;
  std::vector<std::string> stated_inputs;
  for (const auto& input : config.input())
    stated_inputs.push_back(input.name());
  RETURN_IF_ERROR(pace.run([&] {
    const ModelSources::Recording recording(sources);
    ASSIGN_OR_RETURN(
        model, LoadVersion(spec.path, spec.folder,
                           config.default_model_filename(), stated_inputs));
    return absl::OkStatus();
  }));
  std::ranges::for_each(WarningsAbout(model), warn);
  for (const auto& input : config.input()) {
    if (!input.optional()) continue;
    const auto value = model.input_defaults.find(input.name());
    if (value != model.input_defaults.end()) {
      SendDefaultWithPictures(input.name(), value->second, model);
    } else {
      warn(absl::StrCat("input ", Quoted(input.name()),
                        " is optional, but the model's file has no default "
                        "for it, so requests must give it"));
    }
  }

  // Not at the load's pace: a device's threads inherit their maker's priority.
  if (model.contexts.empty())
    model.contexts = ContextsOf(config, resources.default_context);
  if (model.contexts.empty()) model.contexts = {resources.default_context};
  ASSIGN_OR_RETURN(
      const Contexts::Opened opened,
      Annotate(resources.contexts.OpenAll(model.contexts), spec.path));
  std::ranges::for_each(opened.warnings, warn);
  std::vector<NetworkServable::Site> sites;
  for (const Context* context : opened.contexts) {
    ASSIGN_OR_RETURN(sites.emplace_back().executor,
                     resources.executors.For(*context));
  }

  std::unique_ptr<LoadedNetwork> network;
  Signature signature;
  RETURN_IF_ERROR(pace.run([&] {
    const CompileOptions options = {
        opened.contexts, model.precision.value_or(resources.default_precision),
        pace.width, resources.cache, warn};
    ASSIGN_OR_RETURN(
        network,
        Annotate(LoadedNetwork::Compile(model, sources,
                                        resources.max_picture_pixels, options),
                 spec.path));
    Report(network->cache_outcome(), spec, resources.metrics);
    signature = network->Sign(model);
    RETURN_IF_ERROR(Annotate(AddAllPorts(spec, model, *network, signature),
                             kTritonConfigName));
    for (size_t i = 0; i < sites.size(); ++i) {
      RETURN_IF_ERROR(RunStatedWarmUp(
          config, spec.folder, signature, [&](std::span<const Tensor> inputs) {
            return network->Run(i, {.inputs = inputs, .width = pace.width})
                .status();
          }));
      sites[i].row_cost = {network->row_time(i).time,
                           network->row_time(i).values};
    }
    return AddSequencing(config, spec.folder, model, signature);
  }));
  QueuePolicy policy = QueuePolicyOf(config);
  // Its batches are bounded in tokens.
  if (network->packs_texts()) {
    policy.max_rows = 0;
    policy.preferred_rows.clear();
  }
  return std::make_unique<NetworkServable>(
      InfoOf(spec, resources, std::move(signature), std::move(model.labels)),
      std::move(network), sites, std::move(policy), resources.scheduler,
      resources.metrics);
}

Loaded LoadEnsemble(const ModelSpec& spec, const ServingResources& resources) {
  ASSIGN_OR_RETURN(Signature signature,
                   EnsembleSignature(*spec.config, spec.folder));
  ASSIGN_OR_RETURN(
      EnsemblePlan plan,
      EnsemblePlan::Make(signature, StepsOf(*spec.config), spec.find_member));
  return std::make_unique<Ensemble>(
      InfoOf(spec, resources, std::move(signature), {}), std::move(plan),
      spec.config->ensemble_scheduling().max_inflight_requests(),
      spec.find_member, resources.metrics);
}

Loaded LoadPipeline(const ModelSpec& spec, std::vector<PipelineStep> steps,
                    const ServingResources& resources) {
  if (spec.config->input_size() + spec.config->output_size() > 0 ||
      spec.config->max_batch_size() > 0) {
    return Invalid(kTritonConfigName,
                   ": a pipeline may not have input, output or max_batch_size");
  }
  ASSIGN_OR_RETURN(const std::vector<PipelineMember> members,
                   FitMembers(steps, spec.find_member));
  ASSIGN_OR_RETURN(const size_t nesting, NestingAbove(ModelsOf(members)));
  ServableInfo info =
      InfoOf(spec, resources, PipelineSignature(resources.picture_limits),
             ObjectClassesOf(members));
  return std::make_unique<Pipeline>(
      std::move(info),
      Pipeline::Plan{std::move(steps), spec.find_member, nesting,
                     resources.max_picture_pixels},
      resources.scheduler, resources.metrics);
}

}  // namespace

Loaded LoadServable(const ModelSpec& spec, const ServingResources& resources,
                    const Pace& pace) {
  if (const auto unused = UnusedFields(*spec.config); !unused.empty()) {
    Warn(spec, absl::StrCat("these fields of its config have no effect: ",
                            absl::StrJoin(unused, ", ")));
  }
  if (IsEnsemble(*spec.config))
    return Annotate(LoadEnsemble(spec, resources), kTritonConfigName);
  ASSIGN_OR_RETURN(std::vector<PipelineStep> steps,
                   ReadPipeline(spec.path, spec.folder));
  return steps.empty() ? LoadNetwork(spec, resources, pace)
                       : LoadPipeline(spec, std::move(steps), resources);
}

}  // namespace inferry
