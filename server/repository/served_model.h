// A model that is loaded, warmed up and has a queue.

#ifndef SERVER_REPOSITORY_SERVED_MODEL_H_
#define SERVER_REPOSITORY_SERVED_MODEL_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"
#include "engine/runtime/context.h"
#include "engine/runtime/network.h"
#include "engine/vision/vision_model.h"
#include "server/batching/batcher.h"
#include "server/metrics/metrics.h"
#include "server/repository/specialized_networks.h"

namespace inferry {

// What all models share. Each must outlive them.
struct ServingResources {
  const Context& context;
  Batcher& batcher;
  Metrics& metrics;
};

// Thread-safe. All its text is valid UTF-8.
class ServedModel final : private BatchTarget {
 public:
  static absl::StatusOr<std::unique_ptr<ServedModel>> Load(
      const std::string& name, const std::string& path,
      const ServingResources& resources);

  const std::string& name() const { return name_; }
  const std::string& version() const { return version_; }
  const std::vector<DataDesc>& inputs() const { return inputs_; }
  const std::vector<DataDesc>& outputs() const { return outputs_; }
  const std::vector<std::string>& labels() const { return labels_; }
  const Network& network() const { return *network_; }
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
  bool specializes() const { return specialized_ != nullptr; }

  // As Batcher::Submit.
  void Submit(Job job) const;

 private:
  ServedModel(std::string name, const Model& model, VisionModel vision,
              std::unique_ptr<Network> network,
              const ServingResources& resources);

  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs,
                                          int64_t rows, int width) override;
  void OnQueueDepth(int64_t requests) override;
  void OnWaitEnded(Clock::duration waited) override;

  const std::string name_;
  const std::string version_;
  const std::vector<DataDesc> inputs_;
  const std::vector<DataDesc> outputs_;
  const std::vector<std::string> labels_;
  const int64_t fixed_batch_size_;
  const bool takes_flat_arrays_;
  const VisionModel vision_;
  const std::unique_ptr<Network> network_;
  const std::unique_ptr<SpecializedNetworks> specialized_;
  const ModelMetrics metrics_;
  Batcher& batcher_;
  Batcher::Queue& queue_;
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_SERVED_MODEL_H_
