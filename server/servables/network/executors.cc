#include "server/servables/network/executors.h"

#include "engine/base/status.h"

namespace inferry {

absl::StatusOr<Executor*> Executors::For(const Context& context) {
  if (context.gpu() == nullptr) return &scheduler_.host();
  const std::lock_guard lock(mutex_);
  Device& device = devices_[&context];
  if (device.executor == nullptr) {
    ASSIGN_OR_RETURN(device.threads,
                     ThreadPool::Create(context.ReportDevice().lanes));
    device.workers =
        std::make_unique<PoolWorkers>(*device.threads, context.pool());
    device.executor = &scheduler_.AddDevice(*device.workers);
  }
  return device.executor;
}

}  // namespace inferry
