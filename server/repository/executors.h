// The threads that wait for each GPU, so that the pool's never do.

#ifndef SERVER_REPOSITORY_EXECUTORS_H_
#define SERVER_REPOSITORY_EXECUTORS_H_

#include <map>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "engine/runtime/context.h"
#include "server/batching/batcher.h"
#include "server/batching/pool_workers.h"

namespace inferry {

// Thread-safe. Drain the batcher before destroying it.
class Executors {
 public:
  explicit Executors(Batcher& batcher) : batcher_(batcher) {}

  // Starts a device's threads when it is first asked for.
  absl::StatusOr<Batcher::Executor*> For(const Context& context);

 private:
  struct Device {
    std::unique_ptr<ThreadPool> threads;
    std::unique_ptr<PoolWorkers> workers;
    Batcher::Executor* executor = nullptr;
  };

  Batcher& batcher_;
  std::mutex mutex_;
  std::map<const Context*, Device> devices_;
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_EXECUTORS_H_
