// Makes and destroys served models out of the way of requests.

#ifndef SERVER_REPOSITORY_LOADER_H_
#define SERVER_REPOSITORY_LOADER_H_

#include <atomic>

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

  // From now on, loads run on one thread, at a low priority.
  void YieldToRequests() { yields_ = true; }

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
  std::atomic<bool> yields_ = false;
  bool trim_is_due_ = false;  // The reaper's own.
  Alarm background_;
  Alarm reaper_;  // A worker that ends a model's last request must not wait.
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_LOADER_H_
