// A model file, compiled and warmed up on each of its contexts.

#ifndef SERVER_SERVABLES_NETWORK_LOADED_NETWORK_H_
#define SERVER_SERVABLES_NETWORK_LOADED_NETWORK_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/compile/compile_model.h"
#include "engine/model/model.h"
#include "engine/runtime/network.h"
#include "engine/runtime/variants.h"
#include "engine/text/text_model.h"
#include "engine/vision/vision_model.h"
#include "server/scheduling/batch.h"
#include "server/servables/signature.h"

namespace inferry {

// Thread-safe. The contexts must outlive it.
class LoadedNetwork {
 public:
  // As CompileModel.
  static absl::StatusOr<std::unique_ptr<LoadedNetwork>> Compile(
      Model& model, const ModelSources& sources, int64_t max_picture_pixels,
      const CompileOptions& options);

  // The model's view of a signature. `model` is the one that was compiled.
  Signature Sign(const Model& model) const;

  // Its inputs and outputs hold for all of the contexts.
  const Network& network() const { return *least_capable_; }
  // One for each context.
  size_t replica_count() const { return replicas_.size(); }
  const Network& replica(size_t index) const {
    return *replicas_[index].network;
  }
  const RowTime& row_time(size_t index) const {
    return replicas_[index].row_time;
  }
  const CacheOutcome& cache_outcome() const { return cache_outcome_; }
  const VisionModel& vision() const { return vision_; }
  const TextModel& text() const { return text_; }
  // Whether texts of any lengths share a batch.
  bool packs_texts() const {
    return text_.spec() != nullptr && text_.spec()->is_packed;
  }

  // Whether a run takes any number of pictures, from any requests. If not, it
  // takes fixed_batch_size() pictures of one request.
  bool batches_pictures() const {
    return network().batchable() && vision_.has_batch_axis();
  }
  int64_t fixed_batch_size() const { return fixed_batch_size_; }
  // Whether rows of pictures are records, for a device to finish.
  bool takes_records() const { return takes_records_; }
  // Whether a run may have inputs that network() does not take.
  bool specializes() const { return replicas_.front().specialized != nullptr; }

  // Over all of the contexts.
  MemoryReport memory() const;

  absl::StatusOr<std::vector<Tensor>> Run(size_t replica,
                                          const BatchRun& run) const;

 private:
  struct Replica {
    std::unique_ptr<Network> network;
    std::unique_ptr<Variants> specialized;  // Null for most.
    RowTime row_time;
  };

  LoadedNetwork(const Model& model, int64_t max_picture_pixels);

  VisionModel vision_;
  const TextModel text_;
  const int64_t fixed_batch_size_;
  std::vector<Replica> replicas_;
  const Network* least_capable_ = nullptr;
  bool takes_records_ = true;
  CacheOutcome cache_outcome_;
};

}  // namespace inferry

#endif  // SERVER_SERVABLES_NETWORK_LOADED_NETWORK_H_
