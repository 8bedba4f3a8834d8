// A model that is loaded, warmed up and has a queue.

#ifndef SERVER_REPOSITORY_SERVED_MODEL_H_
#define SERVER_REPOSITORY_SERVED_MODEL_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"
#include "engine/runtime/contexts.h"
#include "engine/runtime/network.h"
#include "engine/vision/vision_model.h"
#include "server/batching/batcher.h"
#include "server/metrics/metrics.h"
#include "server/repository/executors.h"
#include "server/repository/replica.h"

namespace inferry {

// What all models share. Each must outlive them.
struct ServingResources {
  Contexts& contexts;
  Batcher& batcher;
  Executors& executors;
  Metrics& metrics;
  // For a model whose config does not say.
  std::string default_context;
  Precision default_precision;
};

// Thread-safe. All its text is valid UTF-8.
class ServedModel {
 public:
  static absl::StatusOr<std::unique_ptr<ServedModel>> Load(
      const std::string& name, const std::string& path,
      const ServingResources& resources);

  const std::string& name() const { return name_; }
  const std::string& version() const { return version_; }
  const std::vector<DataDesc>& inputs() const { return inputs_; }
  const std::vector<DataDesc>& outputs() const { return outputs_; }
  const std::vector<std::string>& labels() const { return labels_; }
  // Its inputs and outputs hold for all of the model's contexts.
  const Network& network() const { return *network_; }
  // "cuda:0, cpu".
  std::string ListContexts() const;
  // Over all its contexts.
  MemoryReport memory() const;
  const VisionModel& vision() const { return vision_; }
  const ModelMetrics& metrics() const { return metrics_; }

  // Whether a run takes any number of pictures, from any requests. If not, it
  // takes fixed_batch_size() pictures of one request.
  bool batches_pictures() const {
    return network_->batchable() && vision_.has_batch_axis();
  }
  int64_t fixed_batch_size() const { return fixed_batch_size_; }

  bool takes_flat_arrays() const { return takes_flat_arrays_; }
  // Whether a run may have inputs that network() does not take.
  bool specializes() const { return specializes_; }
  // Whether pictures go to the network as levels, for the device to normalise.
  bool takes_levels() const { return takes_levels_; }

  // As Batcher::Submit.
  void Submit(Job job) const;

 private:
  using Networks = std::vector<std::unique_ptr<Network>>;

  ServedModel(std::string name, const Model& model, VisionModel vision,
              const Networks& networks, const ServingResources& resources);

  const std::string name_;
  const std::string version_;
  const Network* const network_;
  const std::vector<DataDesc> inputs_;
  const std::vector<DataDesc> outputs_;
  const std::vector<std::string> labels_;
  const int64_t fixed_batch_size_;
  const bool takes_flat_arrays_;
  const bool specializes_;
  const bool takes_levels_;
  const VisionModel vision_;
  const ModelMetrics metrics_;
  Batcher& batcher_;
  std::vector<std::unique_ptr<Replica>> replicas_;
  Batcher::Queue* queue_ = nullptr;
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_SERVED_MODEL_H_
