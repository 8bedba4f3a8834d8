#include "server/repository/served_model.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "engine/import/load_model.h"
#include "engine/model/warnings.h"
#include "server/base/log.h"
#include "server/base/text.h"
#include "server/repository/row_cost.h"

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

}  // namespace

absl::StatusOr<std::unique_ptr<ServedModel>> ServedModel::Load(
    const std::string& name, const std::string& path,
    const ServingResources& resources) {
  const auto warn = [&](const std::string& warning) {
    LogWarning(absl::StrCat("model ", Quoted(name), ": ", warning));
  };
  ASSIGN_OR_RETURN(Model model, LoadModel(path));
  std::ranges::for_each(WarningsAbout(model), warn);
  if (model.contexts.empty()) model.contexts = {resources.default_context};
  ASSIGN_OR_RETURN(const Contexts::Opened opened,
                   Annotate(resources.contexts.OpenAll(model.contexts), path));
  std::ranges::for_each(opened.warnings, warn);

  VisionModel vision(model);
  const Precision precision =
      model.precision.value_or(resources.default_precision);
  const NetworkOptions options = OptionsFor(model, vision, precision);
  Networks networks;
  std::vector<Batcher::Executor*> executors;
  for (const Context* context : opened.contexts) {
    auto graph = model.graph;
    if (context == opened.contexts.back()) model.graph = nullptr;
    ASSIGN_OR_RETURN(
        networks.emplace_back(),
        Annotate(Network::Create(std::move(graph), *context, options), path));
    if (const auto warning = networks.back()->WarnIfIdleDevice())
      warn(*warning);
    ASSIGN_OR_RETURN(executors.emplace_back(),
                     resources.executors.For(*context));
  }

  std::unique_ptr<ServedModel> served(
      new ServedModel(name, model, std::move(vision), networks, resources));
  std::vector<Batcher::Placement> placements;
  for (size_t i = 0; i < networks.size(); ++i) {
    const Context& context = *opened.contexts[i];
    const Clock::duration row_cost = context.gpu() == nullptr
                                         ? TimeOneRow(*networks[i])
                                         : Clock::duration::zero();
    served->replicas_.push_back(std::make_unique<Replica>(
        model, precision, std::move(networks[i]),
        served->takes_levels_ ? std::optional(model.image->input)
                              : std::nullopt,
        served->metrics_, resources.metrics.AddContext(name, context.name())));
    placements.push_back({*executors[i], *served->replicas_.back(), row_cost});
  }
  served->queue_ = &resources.batcher.AddQueue(placements);
  return served;
}

ServedModel::ServedModel(std::string name, const Model& model,
                         VisionModel vision, const Networks& networks,
                         const ServingResources& resources)
    : name_(std::move(name)),
      version_(ValidUtf8(model.version)),
      network_(LeastCapable(networks)),
      inputs_(InputsOf(model, *network_)),
      outputs_(WithValidNames(network_->outputs())),
      labels_(model.labels),
      fixed_batch_size_(FixedBatchSize(model)),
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
    const MemoryReport part = replica->network().memory();
    total.weight_bytes += part.weight_bytes;
    total.plan_bytes += part.plan_bytes;
    total.arena_bytes += part.arena_bytes;
  }
  return total;
}

void ServedModel::Submit(Job job) const {
  batcher_.Submit(*queue_, std::move(job));
}

}  // namespace inferry
