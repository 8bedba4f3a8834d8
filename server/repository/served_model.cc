#include "server/repository/served_model.h"

#include <algorithm>
#include <utility>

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

}  // namespace

absl::StatusOr<std::unique_ptr<ServedModel>> ServedModel::Load(
    const std::string& name, const std::string& path,
    const ServingResources& resources) {
  ASSIGN_OR_RETURN(Model model, LoadModel(path));
  for (const std::string& warning : WarningsAbout(model)) {
    LogWarning(absl::StrCat("model ", Quoted(name), ": ", warning));
  }
  VisionModel vision(model);
  ASSIGN_OR_RETURN(
      std::unique_ptr<Network> network,
      Annotate(Network::Create(std::move(model.graph), resources.context,
                               {.example_inputs = vision.ExampleInputs(),
                                .example_sizes_are_fixed =
                                    model.image && model.image->width > 0}),
               path));
  return std::unique_ptr<ServedModel>(new ServedModel(
      name, model, std::move(vision), std::move(network), resources));
}

ServedModel::ServedModel(std::string name, const Model& model,
                         VisionModel vision, std::unique_ptr<Network> network,
                         const ServingResources& resources)
    : name_(std::move(name)),
      version_(ValidUtf8(model.version)),
      inputs_(InputsOf(model, *network)),
      outputs_(WithValidNames(network->outputs())),
      labels_(model.labels),
      fixed_batch_size_(FixedBatchSize(model)),
      takes_flat_arrays_(model.takes_flat_arrays),
      vision_(std::move(vision)),
      network_(std::move(network)),
      specialized_(model.specialize ? std::make_unique<SpecializedNetworks>(
                                          model, resources.context)
                                    : nullptr),
      metrics_(resources.metrics.AddModel(name_)),
      batcher_(resources.batcher),
      queue_(batcher_.AddQueue(*this, TimeOneRow(*network_))) {}

void ServedModel::Submit(Job job) const {
  batcher_.Submit(queue_, std::move(job));
}

absl::StatusOr<std::vector<Tensor>> ServedModel::Run(
    std::span<const Tensor> inputs, int64_t rows, int width) {
  std::shared_ptr<const Network> special;
  if (specializes() && !network_->CheckInputs(inputs).ok()) {
    ASSIGN_OR_RETURN(special, specialized_->For(inputs));
  }
  const Network& network = special != nullptr ? *special : *network_;
  const Clock::time_point start = Clock::now();
  absl::StatusOr<std::vector<Tensor>> outputs = network.Run(inputs, width);
  metrics_.ObserveRun(rows, Clock::now() - start);
  return outputs;
}

void ServedModel::OnQueueDepth(int64_t requests) {
  metrics_.SetQueueDepth(requests);
}

void ServedModel::OnWaitEnded(Clock::duration waited) {
  metrics_.ObserveQueueTime(waited);
}

}  // namespace inferry
