#include "engine/runtime/variants.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "engine/base/checkpoint.h"
#include "engine/base/memory_scope.h"
#include "engine/base/status.h"
#include "engine/graph/specialization.h"

namespace inferry {
namespace {

// A run that waits for the compiler can be stopped this often.
constexpr std::chrono::milliseconds kCompilerPause(2);
constexpr size_t kMaxNetworks = 8;
// Each has its own packed weights and plans. A small process keeps less, and
// the latest stays whatever it needs.
constexpr size_t kMaxBytes = size_t{512} << 20;

}  // namespace

Variants::Variants(std::shared_ptr<const Specialization> specialization,
                   const Context& context, Precision precision)
    : specialization_(std::move(specialization)),
      lower_([this](std::span<const Tensor> inputs) {
        return LowerFor(*specialization_, inputs);
      }),
      context_(context),
      precision_(precision) {}

Variants::Variants(Lower lower, const Context& context, Precision precision)
    : lower_(std::move(lower)), context_(context), precision_(precision) {}

absl::StatusOr<std::shared_ptr<const Network>> Variants::For(
    std::span<const Tensor> inputs) {
  if (auto found = Find(inputs)) return found;
  while (is_compiling_.exchange(true)) {
    RETURN_IF_ERROR(Checkpoint());
    std::this_thread::sleep_for(kCompilerPause);
  }
  const absl::Cleanup release = [this] { is_compiling_ = false; };
  if (auto found = Find(inputs)) return found;
  std::shared_ptr<const Network> network;
  const auto compile = [&] {
    ASSIGN_OR_RETURN(auto graph, lower_(inputs));
    ASSIGN_OR_RETURN(
        network, Network::Create(std::move(graph), context_,
                                 {.warm_up = false, .precision = precision_}));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(LoadInProgress().Run(compile));
  RETURN_IF_ERROR(network->CheckInputs(inputs));
  if (!Takes(*network, inputs))
    return absl::InternalError("no graph holds for inputs of these sizes");
  Add(network);
  return network;
}

std::shared_ptr<const Network> Variants::Find(std::span<const Tensor> inputs) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(
      networks_, [&](const auto& network) { return Takes(*network, inputs); });
  if (found == networks_.end()) return nullptr;
  networks_.splice(networks_.begin(), networks_, found);
  return networks_.front();
}

// A network from a Lower may have variants of its own.
bool Variants::Takes(const Network& network,
                     std::span<const Tensor> inputs) const {
  return (specialization_ == nullptr || network.IsCompiledFor(inputs)) &&
         network.CheckInputs(inputs).ok();
}

void Variants::Add(std::shared_ptr<const Network> network) {
  // Freed after the lock is.
  std::list<std::shared_ptr<const Network>> dropped;
  const std::scoped_lock lock(mutex_);
  networks_.push_front(std::move(network));
  const size_t most = std::min(kMaxBytes, Ledger::Get().capacity() / 8);
  size_t bytes = 0;
  auto end = networks_.begin();
  for (size_t count = 0; end != networks_.end(); ++end, ++count) {
    const MemoryReport memory = (*end)->memory();
    bytes += memory.weight_bytes + memory.plan_bytes;
    if (count == kMaxNetworks || (count > 0 && bytes > most)) break;
  }
  dropped.splice(dropped.end(), networks_, end, networks_.end());
}

MemoryReport Variants::memory() const {
  const std::scoped_lock lock(mutex_);
  MemoryReport total;
  for (const auto& network : networks_) total += network->memory();
  return total;
}

}  // namespace inferry
