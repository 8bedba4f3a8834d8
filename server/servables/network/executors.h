// The threads that wait for each GPU, so that the pool's never do.

#ifndef SERVER_SERVABLES_NETWORK_EXECUTORS_H_
#define SERVER_SERVABLES_NETWORK_EXECUTORS_H_

#include <map>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "engine/runtime/context.h"
#include "server/scheduling/pool_workers.h"
#include "server/scheduling/scheduler.h"

namespace inferry {

// Thread-safe. Drain the scheduler before destroying it.
class Executors {
 public:
  explicit Executors(Scheduler& scheduler) : scheduler_(scheduler) {}

  // Starts a device's threads when it is first asked for.
  absl::StatusOr<Executor*> For(const Context& context);

 private:
  struct Device {
    std::unique_ptr<ThreadPool> threads;
    std::unique_ptr<PoolWorkers> workers;
    Executor* executor = nullptr;
  };

  Scheduler& scheduler_;
  std::mutex mutex_;
  std::map<const Context*, Device> devices_;
};

}  // namespace inferry

#endif  // SERVER_SERVABLES_NETWORK_EXECUTORS_H_
