// A model that is loaded, warmed up and has a queue.

#ifndef SERVER_REPOSITORY_SERVED_MODEL_H_
#define SERVER_REPOSITORY_SERVED_MODEL_H_

#include <functional>
#include <map>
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
#include "server/repository/signature.h"
#include "server/repository/triton_config.h"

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
  int64_t max_picture_pixels = kMaxPicturePixels;
};

// One version's files.
struct ModelSpec {
  std::string name;
  std::string version;
  std::string path;
  std::string folder;  // The model's, above its versions. May be empty.
  ConfigPtr config;
};

// How the costly parts of a load are run.
struct Pace {
  std::function<absl::Status(const std::function<absl::Status()>&)> run;
  int width = 0;  // Of its warm-up runs.
};

// Thread-safe. All its text is valid UTF-8.
class ServedModel {
 public:
  static absl::StatusOr<std::unique_ptr<ServedModel>> Load(
      const ModelSpec& spec, const ServingResources& resources,
      const Pace& pace);
  // Its jobs must have finished.
  ~ServedModel();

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
  // For the Open Inference Protocol.
  const Signature& signature() const { return signature_; }
  const inference::ModelConfig& config() const { return *config_; }
  const std::string& platform() const;
  StatisticsRecorder& statistics() const { return statistics_; }
  const VisionModel& vision() const { return vision_; }
  const ModelMetrics& metrics() const { return metrics_; }

  // Whether a run takes any number of pictures, from any requests. If not, it
  // takes fixed_batch_size() pictures of one request.
  bool batches_pictures() const {
    return network_->batchable() && vision_.has_batch_axis();
  }
  int64_t fixed_batch_size() const { return fixed_batch_size_; }

  // From other names by which requests may call inputs, to their own.
  const std::map<std::string, std::string>& input_aliases() const {
    return input_aliases_;
  }
  // As Model::CheckLoneRequest.
  const absl::Status& lone_request() const { return lone_request_; }
  bool takes_flat_arrays() const { return takes_flat_arrays_; }
  // Whether a run may have inputs that network() does not take.
  bool specializes() const { return specializes_; }
  // Whether pictures go to the network as levels, for the device to normalise.
  bool takes_levels() const { return takes_levels_; }

  // As the batcher's.
  void Submit(Job job) const;
  absl::StatusOr<std::shared_ptr<void>> Screen(const Caller& caller) const;

 private:
  using Networks = std::vector<std::unique_ptr<Network>>;

  ServedModel(const ModelSpec& spec, const Model& model, VisionModel vision,
              const Networks& networks, const ServingResources& resources);

  Replica& AddReplica(const Model& model, Precision precision,
                      std::unique_ptr<Network> network, Metrics& metrics);

  const std::string name_;
  const std::string version_;
  const Network* const network_;
  const std::vector<DataDesc> inputs_;
  const std::vector<DataDesc> outputs_;
  const std::vector<std::string> labels_;
  const int64_t fixed_batch_size_;
  const std::map<std::string, std::string> input_aliases_;
  const absl::Status lone_request_;
  const bool takes_flat_arrays_;
  const bool specializes_;
  const bool takes_levels_;
  const VisionModel vision_;
  const ModelMetrics metrics_;
  Batcher& batcher_;
  Signature signature_;
  ConfigPtr config_;
  mutable StatisticsRecorder statistics_;
  std::vector<std::unique_ptr<Replica>> replicas_;
  Batcher::Queue* queue_ = nullptr;
};

using ModelPtr = std::shared_ptr<const ServedModel>;

}  // namespace inferry

#endif  // SERVER_REPOSITORY_SERVED_MODEL_H_
