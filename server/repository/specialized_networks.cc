#include "server/repository/specialized_networks.h"

#include <utility>

#include "engine/base/status.h"

namespace inferry {
namespace {

// Each has its own packed weights.
constexpr size_t kMaxNetworks = 4;

}  // namespace

SpecializedNetworks::SpecializedNetworks(const Model& model,
                                         const Context& context,
                                         Precision precision)
    : specialize_(model.specialize),
      inputs_(model.inputs),
      context_(context),
      precision_(precision) {}

absl::StatusOr<std::shared_ptr<const Network>> SpecializedNetworks::For(
    std::span<const Tensor> inputs) {
  // Held while compiling, so that a burst of like requests compiles once.
  const std::lock_guard lock(mutex_);
  for (auto network = networks_.begin(); network != networks_.end();
       ++network) {
    if (!(*network)->CheckInputs(inputs).ok()) continue;
    networks_.splice(networks_.begin(), networks_, network);
    return networks_.front();
  }
  std::vector<DataDesc> request;
  request.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    request.push_back({inputs_[i].name, inputs[i].dtype(), inputs[i].shape()});
  ASSIGN_OR_RETURN(auto graph,
                   CatchExceptions([&] { return specialize_(request); }));
  ASSIGN_OR_RETURN(
      std::shared_ptr<const Network> network,
      Network::Create(std::move(graph), context_,
                      {.warm_up = false, .precision = precision_}));
  networks_.push_front(network);
  if (networks_.size() > kMaxNetworks) networks_.pop_back();
  return network;
}

}  // namespace inferry
