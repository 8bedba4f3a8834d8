// The models that the server knows, by name and version, and their loading and
// unloading while it serves.

#ifndef SERVER_REPOSITORY_REPOSITORY_H_
#define SERVER_REPOSITORY_REPOSITORY_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/alarm.h"
#include "server/repository/catalog.h"
#include "server/repository/loader.h"
#include "server/repository/on_demand.h"
#include "server/repository/repository_options.h"
#include "server/repository/updater.h"

namespace inferry {

// Thread-safe. Until Start has succeeded, look-ups give Unavailable.
class Repository {
 public:
  using Done = std::function<void(const absl::Status&)>;

  Repository(RepositoryOptions options, ServingResources resources);
  // No ModelPtr may outlive it.
  ~Repository();

  // Fails if the paths and folders cannot be served at all. Cheap.
  absl::Status CheckSources() const;
  // Loads and warms up the first models, and logs how each went. With kNone, it
  // is an error if all are broken. Call it once.
  absl::Status Start();
  // Lets the requests that wait for a load have it, until `deadline`, and
  // refuses further ones.
  void FinishDemands(Clock::time_point deadline);
  // Ends a load in progress, and refuses further ones.
  void Stop();

  bool loads_on_demand() const { return on_demand_ != nullptr; }
  // Calls `done` once, at once or on another thread, and loads the model first
  // if it loads on demand. Until `done` returns, the model stays. An error says
  // that the caller has gone, or that there is no room now; what is wrong with
  // the model is for Find to say. Calls for one name keep their order. With no
  // name, it takes the only model, if there is just one.
  void WhenLoaded(const std::string& name, const TicketPtr& ticket,
                  Done done) const;

  // An empty `version` takes the highest that is ready. NotFound, with the
  // known names, for an unknown model or version; FailedPrecondition, with the
  // reason, for one that is not loaded. The model stays usable as long as it is
  // held.
  absl::StatusOr<ModelPtr> Find(const std::string& name,
                                const std::string& version = "") const;

  // How often the model of this own name has been unloaded. Unset unless it
  // serves.
  std::optional<uint64_t> CountUnloads(const std::string& name) const;

  // What answers every request for `name`, or with no name every request at
  // all, if that is one version. Else null.
  ModelPtr FindSole(const std::string& name) const;

  // By name and then by version. With a `name`, only its entries, or NotFound.
  // A model that has never been asked to load is listed from the last look at
  // the files.
  absl::StatusOr<std::vector<IndexEntry>> Index(
      const std::string& name = "") const;
  // Calls `done` at once or on another thread, after a new look at the files if
  // that could change the index.
  void Rescan(Done done);
  // Whether every model that should be loaded has a version that is ready.
  bool AllReady() const;

  // These need kExplicit or kOnDemand, where Load pins, or give
  // FailedPrecondition. They never wait: `done` is called once, at once or on
  // another thread. Load also picks up changed files, and leaves what was
  // serving if it fails. `config_json` stands in for config.pbtxt. An
  // ensemble's members load with it, and `with_members` unloads those that were
  // loaded only for it.
  void Load(const std::string& name, std::optional<std::string> config_json,
            Done done);
  void Unload(const std::string& name, Done done, bool with_members = false);

  // Calls Servable::Sweep, and ends the waits for a load that are in vain.
  void Sweep(Clock::duration max_queue_time) const;

  // Brings the metrics that are read from the models up to date.
  void UpdateMetrics() const;

 private:
  // Fails unless the index is complete.
  absl::Status CheckStarted() const;
  // Has the control thread do `work` for the Updater.
  void Control(std::function<absl::Status()> work, Done done);
  // `change` gets the model's own name.
  void Change(const std::string& name,
              std::function<absl::Status(const std::string&)> change,
              Done done);
  void Poll();

  const RepositoryOptions options_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> requests_ = 0;  // To load or unload, not yet answered.
  Loader loader_;
  Catalog catalog_;
  Updater updater_;
  std::unique_ptr<OnDemand> on_demand_;  // Null in the other modes.
  std::string last_scan_error_;
  Alarm control_;  // Last, so that its work ends first.
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_REPOSITORY_H_
