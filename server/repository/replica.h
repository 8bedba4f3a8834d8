// A model on one of its contexts.

#ifndef SERVER_REPOSITORY_REPLICA_H_
#define SERVER_REPOSITORY_REPLICA_H_

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"
#include "engine/runtime/network.h"
#include "server/batching/batch.h"
#include "server/metrics/metrics.h"
#include "server/repository/specialized_networks.h"

namespace inferry {

// Thread-safe.
class Replica final : public BatchTarget {
 public:
  // `levels_input` is set if that input may come as levels, which `network`
  // then takes.
  Replica(const Model& model, Precision precision,
          std::unique_ptr<Network> network, std::optional<int> levels_input,
          const ModelMetrics& metrics, ContextMetrics context_metrics,
          StatisticsRecorder& statistics);

  const Network& network() const { return *network_; }

  // Leaves the metrics alone.
  absl::StatusOr<std::vector<Tensor>> RunUncounted(
      std::span<const Tensor> inputs, int width);

  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs,
                                          int64_t rows, int width) override;
  void OnQueueDepth(int64_t requests) override;
  void OnWaitEnded(Clock::duration waited) override;

 private:
  const std::unique_ptr<Network> network_;
  const std::unique_ptr<SpecializedNetworks> specialized_;
  const std::optional<int> levels_input_;
  const ModelMetrics metrics_;
  const ContextMetrics context_metrics_;
  StatisticsRecorder& statistics_;
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_REPLICA_H_
