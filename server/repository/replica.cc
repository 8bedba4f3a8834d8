#include "server/repository/replica.h"

#include <utility>

#include "engine/base/status.h"

namespace inferry {

Replica::Replica(const Model& model, Precision precision,
                 std::unique_ptr<Network> network,
                 std::optional<int> levels_input, const ModelMetrics& metrics,
                 ContextMetrics context_metrics, StatisticsRecorder& statistics)
    : network_(std::move(network)),
      specialized_(model.specialize ? std::make_unique<SpecializedNetworks>(
                                          model, network_->context(), precision)
                                    : nullptr),
      levels_input_(levels_input),
      metrics_(metrics),
      context_metrics_(context_metrics),
      statistics_(statistics) {}

absl::StatusOr<std::vector<Tensor>> Replica::RunUncounted(
    std::span<const Tensor> inputs, int width) {
  std::shared_ptr<const Network> special;
  if (specialized_ != nullptr && !network_->CheckInputs(inputs).ok()) {
    ASSIGN_OR_RETURN(special, specialized_->For(inputs));
  }
  const Network& network = special != nullptr ? *special : *network_;
  // Only a picture's source makes levels: a request's tensors have been
  // checked.
  const bool has_levels =
      levels_input_ && inputs[*levels_input_].dtype() == DType::kU8;
  return has_levels ? network.RunOnLevels(inputs, width)
                    : network.Run(inputs, width);
}

absl::StatusOr<std::vector<Tensor>> Replica::Run(std::span<const Tensor> inputs,
                                                 int64_t rows, int width) {
  const Clock::time_point start = Clock::now();
  absl::StatusOr<std::vector<Tensor>> outputs = RunUncounted(inputs, width);
  if (outputs.ok()) statistics_.AddBatch(rows);
  metrics_.ObserveRun(rows, Clock::now() - start);
  context_metrics_.CountRows(rows);
  return outputs;
}

void Replica::OnQueueDepth(int64_t requests) {
  statistics_.SetPending(requests);
}

void Replica::OnWaitEnded(Clock::duration waited) {
  metrics_.ObserveQueueTime(waited);
}

}  // namespace inferry
