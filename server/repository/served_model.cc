#include "server/repository/served_model.h"

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/import/load_model.h"
#include "engine/model/warnings.h"
#include "inference/model_config.pb.h"
#include "server/base/log.h"
#include "server/base/text.h"
#include "server/repository/configured_signature.h"
#include "server/repository/row_cost.h"
#include "server/repository/stated_warm_up.h"

namespace inferry {
namespace {

std::vector<DataDesc> WithValidNames(std::vector<DataDesc> descs) {
  for (DataDesc& desc : descs) {
    desc.name = ValidUtf8(desc.name);
    for (std::string& name : desc.size_names) name = ValidUtf8(name);
  }
  return descs;
}

// The image's layout may be known only from the model's settings.
std::vector<DataDesc> InputsOf(const Model& model, const Network& network) {
  std::vector<DataDesc> inputs = WithValidNames(network.inputs());
  if (model.image) inputs[model.image->input].layout = model.image->layout;
  return inputs;
}

int64_t FixedBatchSize(const Model& model) {
  if (!model.image) return 1;
  const Shape& shape = model.inputs[model.image->input].shape;
  return shape.size() == 4 ? std::max<int64_t>(shape.front(), 1) : 1;
}

NetworkOptions OptionsFor(const Model& model, const VisionModel& vision,
                          Precision precision) {
  NetworkOptions options = {
      .example_inputs = vision.ExampleInputs(),
      .example_sizes_are_fixed = model.image && model.image->width > 0,
      .precision = precision};
  // A model that specialises takes a request's own u8 tensor as it is.
  if (model.image && !model.specialize) {
    const ImageSpec& image = *model.image;
    const int channels = image.channel_count();
    options.levels = {image.input,
                      AxesOf(image.layout).channel,
                      {image.mean.begin(), image.mean.begin() + channels},
                      {image.std.begin(), image.std.begin() + channels}};
  }
  return options;
}

// If one network cannot be batched, no request may count on it.
const Network* LeastCapable(
    const std::vector<std::unique_ptr<Network>>& networks) {
  return std::ranges::min_element(networks, {}, &Network::batchable)->get();
}

absl::StatusOr<Model> Import(const ModelSpec& spec) {
  std::string path = spec.path;
  const std::string& named = spec.config->default_model_filename();
  std::error_code ignored;
  if (!named.empty()) {
    ASSIGN_OR_RETURN(
        path, Annotate(PathInside(spec.path, named), "default_model_filename"));
  } else if (std::filesystem::is_directory(path + "/model.onnx", ignored)) {
    // Triton's place for a model that has external data.
    path += "/model.onnx";
  }
  std::vector<std::string> config_folders;
  if (path != spec.path) config_folders.push_back(spec.path);
  if (path != spec.folder && !spec.folder.empty())
    config_folders.push_back(spec.folder);
  return LoadModel(path, {}, config_folders, IfStateful::kLoad);
}

}  // namespace

absl::StatusOr<std::unique_ptr<ServedModel>> ServedModel::Load(
    const ModelSpec& spec, const ServingResources& resources,
    const Pace& pace) {
  const inference::ModelConfig& config = *spec.config;
  const auto warn = [&](const std::string& warning) {
    LogWarning(absl::StrCat("model ", Quoted(spec.name), ": ", warning));
  };
  Model model;
  RETURN_IF_ERROR(pace.run([&] {
    ASSIGN_OR_RETURN(model, Import(spec));
    return absl::OkStatus();
  }));
  std::ranges::for_each(WarningsAbout(model), warn);
  if (const auto unused = UnusedFields(config); !unused.empty()) {
    warn(absl::StrCat("these fields of its config have no effect: ",
                      absl::StrJoin(unused, ", ")));
  }

  // Not at the load's pace: a device's threads inherit their maker's priority.
  if (model.contexts.empty())
    model.contexts = ContextsOf(config, resources.default_context);
  if (model.contexts.empty()) model.contexts = {resources.default_context};
  ASSIGN_OR_RETURN(
      const Contexts::Opened opened,
      Annotate(resources.contexts.OpenAll(model.contexts), spec.path));
  std::ranges::for_each(opened.warnings, warn);
  std::vector<Batcher::Executor*> executors;
  for (const Context* context : opened.contexts) {
    ASSIGN_OR_RETURN(executors.emplace_back(),
                     resources.executors.For(*context));
  }

  std::unique_ptr<ServedModel> served;
  std::vector<Batcher::Placement> placements;
  RETURN_IF_ERROR(pace.run([&] {
    VisionModel vision(model, resources.max_picture_pixels);
    const Precision precision =
        model.precision.value_or(resources.default_precision);
    NetworkOptions options = OptionsFor(model, vision, precision);
    options.warm_up_width = pace.width;
    Networks networks;
    for (const Context* context : opened.contexts) {
      auto graph = model.graph;
      if (context == opened.contexts.back()) model.graph = nullptr;
      ASSIGN_OR_RETURN(
          networks.emplace_back(),
          Annotate(Network::Create(std::move(graph), *context, options),
                   spec.path));
      if (const auto warning = networks.back()->WarnIfIdleDevice())
        warn(*warning);
    }
    const absl::Status fit = vision.CheckAgainst(
        [&](auto inputs) { return networks[0]->Probe(inputs, pace.width); });
    if (!fit.ok()) warn(std::string(fit.message()));
    served.reset(
        new ServedModel(spec, model, std::move(vision), networks, resources));
    ASSIGN_OR_RETURN(served->signature_,
                     Annotate(SignatureOf(config, spec.folder, model,
                                          served->inputs_, served->outputs_,
                                          served->network_->has_variants()),
                              kTritonConfigName));
    served->config_ = Completed(config, spec.name, served->signature_);
    for (size_t i = 0; i < networks.size(); ++i) {
      Replica& replica = served->AddReplica(
          model, precision, std::move(networks[i]), resources.metrics);
      RETURN_IF_ERROR(RunStatedWarmUp(config, spec.folder, served->signature_,
                                      replica, pace.width));
      const bool is_on_cpu = opened.contexts[i]->gpu() == nullptr;
      placements.push_back({*executors[i], replica,
                            is_on_cpu ? TimeOneRow(replica.network())
                                      : Clock::duration::zero()});
    }
    return absl::OkStatus();
  }));
  served->queue_ =
      &resources.batcher.AddQueue(placements, QueuePolicyOf(config));
  return served;
}

Replica& ServedModel::AddReplica(const Model& model, Precision precision,
                                 std::unique_ptr<Network> network,
                                 Metrics& metrics) {
  const ContextMetrics on_context =
      metrics.AddContext(name_, network->context().name());
  return *replicas_.emplace_back(std::make_unique<Replica>(
      model, precision, std::move(network),
      takes_levels_ ? std::optional(model.image->input) : std::nullopt,
      metrics_, on_context, statistics_));
}

ServedModel::~ServedModel() {
  if (queue_ != nullptr) batcher_.RemoveQueue(*queue_);
}

const std::string& ServedModel::platform() const { return config_->platform(); }

ServedModel::ServedModel(const ModelSpec& spec, const Model& model,
                         VisionModel vision, const Networks& networks,
                         const ServingResources& resources)
    : name_(spec.name),
      version_(spec.version),
      network_(LeastCapable(networks)),
      inputs_(InputsOf(model, *network_)),
      outputs_(WithValidNames(network_->outputs())),
      labels_(model.labels),
      fixed_batch_size_(FixedBatchSize(model)),
      input_aliases_(model.input_aliases),
      lone_request_(model.CheckLoneRequest()),
      takes_flat_arrays_(model.takes_flat_arrays),
      specializes_(model.specialize != nullptr),
      takes_levels_(std::ranges::all_of(networks, &Network::takes_levels)),
      vision_(std::move(vision)),
      metrics_(resources.metrics.AddModel(name_)),
      batcher_(resources.batcher) {}

std::string ServedModel::ListContexts() const {
  return absl::StrJoin(replicas_, ", ",
                       [](std::string* out, const auto& replica) {
                         out->append(replica->network().context().name());
                       });
}

MemoryReport ServedModel::memory() const {
  MemoryReport total;
  for (const std::unique_ptr<Replica>& replica : replicas_) {
    total += replica->network().memory();
  }
  return total;
}

void ServedModel::Submit(Job job) const {
  batcher_.Submit(*queue_, std::move(job));
}

absl::StatusOr<std::shared_ptr<void>> ServedModel::Screen(
    const Caller& caller) const {
  return batcher_.Screen(*queue_, caller);
}

}  // namespace inferry
