// Networks that are compiled for a request, where a model's files leave even
// the ranks of its inputs open.

#ifndef SERVER_REPOSITORY_SPECIALIZED_NETWORKS_H_
#define SERVER_REPOSITORY_SPECIALIZED_NETWORKS_H_

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"
#include "engine/runtime/context.h"
#include "engine/runtime/network.h"

namespace inferry {

// Keeps the few that were used last. Thread-safe.
class SpecializedNetworks {
 public:
  // `model` has a specializer. `context` must outlive this.
  SpecializedNetworks(const Model& model, const Context& context,
                      Precision precision);

  // One that takes `inputs`, which are in the model's order.
  absl::StatusOr<std::shared_ptr<const Network>> For(
      std::span<const Tensor> inputs);

 private:
  const Specializer specialize_;
  const std::vector<DataDesc> inputs_;
  const Context& context_;
  const Precision precision_;
  std::mutex mutex_;
  std::list<std::shared_ptr<const Network>> networks_;  // Latest first.
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_SPECIALIZED_NETWORKS_H_
