// Makes and destroys served models out of the way of requests.

#ifndef SERVER_REPOSITORY_LOADER_H_
#define SERVER_REPOSITORY_LOADER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "engine/base/checkpoint.h"
#include "server/base/alarm.h"
#include "server/repository/load_servable.h"

namespace inferry {

// Thread-safe. It outlives its models.
class Loader {
 public:
  explicit Loader(ServingResources resources);

  Metrics& metrics() const { return resources_.metrics; }

  enum Pacing : uint8_t {
    kAtStart,   // Nothing is served yet.
    kYielding,  // On one thread, at a low priority.
    kAwaited,   // Requests wait for it, so it takes the threads that are idle.
  };
  void SetPacing(Pacing pacing) { pacing_ = pacing; }

  const CacheFolder& cache() const { return resources_.cache; }
  ThreadPool& pool() const { return resources_.contexts.cpu().pool(); }
  // Whether some model that was let go has yet to be freed.
  bool IsFreeing() const { return being_freed_ > 0; }
  // Their weights on the host. Work that needs this room may wait for it.
  size_t bytes_being_freed() const { return bytes_being_freed_; }

  // Ends the load in progress at its next checkpoint, and any later one.
  void Stop() { control_.is_stopped = true; }

  // Waits for the load, and logs how it went.
  absl::StatusOr<ModelPtr> Load(const ModelSpec& spec);

 private:
  struct StopControl final : RunControl {
    absl::Status Checkpoint() override {
      return is_stopped ? ShuttingDown() : absl::OkStatus();
    }
    std::atomic<bool> is_stopped = false;
  };

  const ServingResources resources_;
  StopControl control_;
  std::atomic<Pacing> pacing_ = kAtStart;
  std::atomic<int> being_freed_ = 0;
  std::atomic<size_t> bytes_being_freed_ = 0;
  bool trim_is_due_ = false;  // The reaper's own.
  Alarm background_;
  Alarm reaper_;  // A worker that ends a model's last request must not wait.
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_LOADER_H_
