// A model that answers requests: one network, or an ensemble or a pipeline of
// other models.

#ifndef SERVER_SERVABLES_SERVABLE_H_
#define SERVER_SERVABLES_SERVABLE_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/runtime/report.h"
#include "server/base/ticket.h"
#include "server/metrics/metrics.h"
#include "server/servables/query.h"
#include "server/servables/signature.h"

namespace inference {
class ModelConfig;
}  // namespace inference

namespace inferry {

class LoadedNetwork;

// What every kind of servable says of itself. All its text is valid UTF-8.
struct ServableInfo {
  std::string name;
  std::string version;
  Signature signature;
  std::vector<std::string> labels;
  // As clients are shown it. No servable reads it.
  std::shared_ptr<const inference::ModelConfig> config;
};

// Thread-safe. It must be owned by a ModelPtr.
class Servable : public std::enable_shared_from_this<Servable> {
 public:
  // Called exactly once: at once, or later on a worker.
  using Done = std::function<void(absl::StatusOr<Results>)>;

  // Changes an answer, or fails it, before it is counted. It may throw.
  using Finish = std::function<absl::StatusOr<Results>(Results)>;

  virtual ~Servable() = default;

  const std::string& name() const { return info_.name; }
  const std::string& version() const { return info_.version; }
  const Signature& signature() const { return info_.signature; }
  const std::vector<std::string>& labels() const { return info_.labels; }
  const inference::ModelConfig& config() const { return *info_.config; }
  StatisticsRecorder& statistics() const { return statistics_; }

  // FailedPrecondition, saying why, unless it does that task.
  virtual absl::Status Offers(Task task) const = 0;
  // Fails while a model that it needs does not serve, or no longer fits.
  virtual absl::Status CheckMembers() const { return absl::OkStatus(); }
  // How many ensembles or pipelines deep it is.
  virtual size_t nesting() const { return 0; }
  // As Scheduler::Sweep, for requests that wait in the servable itself.
  virtual void Sweep(Clock::duration /*max_queue_time*/) const {}
  // Null if it is not one network.
  virtual const LoadedNetwork* network() const { return nullptr; }
  // "cuda:0, cpu".
  virtual std::string ListContexts() const = 0;
  // Empty if requests may share a batch.
  virtual std::string UnbatchableReason() const = 0;
  virtual std::vector<StepReport> ListSteps() const = 0;
  virtual MemoryReport MeasureMemory() const { return {}; }

  // As Scheduler::Screen.
  virtual absl::StatusOr<std::shared_ptr<const Announcement>> Screen(
      const Caller& caller) const = 0;

  // Never waits for the request to run. `inputs` are what signature() made of
  // the request's. The answer is counted, and an error names the model. This
  // version stays loaded until `done` returns.
  void Ask(Query query, absl::StatusOr<Inputs> inputs, const TicketPtr& ticket,
           Done done, Finish finish = nullptr) const;

  // Counts a request that has ended, and names the model in its error.
  absl::Status Count(Task task, Ticket& ticket,
                     const absl::Status& status) const;

 protected:
  // `metrics` must outlive it.
  Servable(ServableInfo info, Metrics& metrics);

  const ModelMetrics& metrics() const { return own_metrics_; }

 private:
  // Ask, for a task that it offers. It calls `done` unless it fails.
  virtual absl::Status Start(Query query, Inputs inputs,
                             const TicketPtr& ticket, Done done) const = 0;

  const ServableInfo info_;
  Metrics& metrics_;
  const ModelMetrics own_metrics_;
  mutable StatisticsRecorder statistics_;
};

using ModelPtr = std::shared_ptr<const Servable>;

}  // namespace inferry

#endif  // SERVER_SERVABLES_SERVABLE_H_
