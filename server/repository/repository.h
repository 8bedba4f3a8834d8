// The models that the server knows, by name and version, and their loading and
// unloading while it serves.

#ifndef SERVER_REPOSITORY_REPOSITORY_H_
#define SERVER_REPOSITORY_REPOSITORY_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/alarm.h"
#include "server/repository/hub_models.h"
#include "server/repository/loader.h"
#include "server/repository/model_versions.h"
#include "server/servables/servable.h"

namespace inferry {

enum class ControlMode : uint8_t {
  kNone,      // Every model loads at the start, and stays.
  kPoll,      // The models follow their files.
  kExplicit,  // They load and unload on request.
};

struct RepositoryOptions {
  std::vector<std::string> paths;  // Each is one model, on disk or on the hub.
  std::vector<std::string> folders;  // Each holds models.
  ControlMode mode = ControlMode::kNone;
  // For kExplicit: what loads at the start besides `paths`. "*" is all.
  std::vector<std::string> startup_models;
  Clock::duration poll_interval = std::chrono::seconds(15);
  // If set, a model's configs/NAME.pbtxt stands in for its config.pbtxt.
  std::string config_name;
  // Whether Start fails if any model does.
  bool exit_on_error = false;
};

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
  // Ends a load in progress, and refuses further ones.
  void Stop();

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

  // These need kExplicit, or give FailedPrecondition. They never wait: `done`
  // is called once, at once or on another thread. Load also picks up changed
  // files, and leaves what was serving if it fails. `config_json` stands in for
  // config.pbtxt. An ensemble's members load with it, and `with_members`
  // unloads those that were loaded only for it.
  void Load(const std::string& name, std::optional<std::string> config_json,
            Done done);
  void Unload(const std::string& name, Done done, bool with_members = false);

  // Calls Servable::Sweep.
  void Sweep(Clock::duration max_queue_time) const;

  // Brings the metrics that are read from the models up to date.
  void UpdateMetrics() const;

 private:
  // It gets the model's own name.
  using ModelChange =
      std::function<absl::Status(const std::string&, ModelVersions&)>;

  // One pass over some models, in which each is looked at once.
  struct Round {
    bool waits_to_settle = false;
    std::set<std::string> seen;
    std::set<std::string> changed;
    std::set<std::string> brought_in;  // Members that were not wanted before.
    int depth = 0;                     // Of ensembles that wait for a member.
  };

  // Find, even before Start has succeeded.
  absl::StatusOr<ModelPtr> FindLoaded(const std::string& name,
                                      const std::string& version) const;
  // Fails unless the index is complete.
  absl::Status CheckStarted() const;
  // These two need mutex_, or the control thread. The first gives the model's
  // own name for OWNER/NAME, and else `name`.
  const std::string& OwnName(const std::string& name) const;
  absl::Status UnknownModel(const std::string& name) const;
  void Control(std::function<absl::Status()> work, Done done);
  void Change(const std::string& name, ModelChange change, Done done);

  // These run on the control thread, or in Start.
  // For a model that is `asked` for, it does not look inside the others that it
  // knows.
  absl::Status Discover(const std::string& asked = "");
  absl::Status Update(const std::string& name, Round& round);
  absl::Status UpdateAtStart(const std::string& name, Round& round);
  absl::Status Reject(const std::string& name, const absl::Status& error);
  // Fails for a cycle; the ensemble's own load names a member that is missing.
  absl::Status UpdateMembers(const std::string& name, Round& round);
  void Drop(const std::string& name, bool with_members);
  // Whether it is loaded, though nobody asked for it and no ensemble that
  // serves calls it.
  bool IsUnneeded(const std::string& member) const;
  void Poll();

  const RepositoryOptions options_;
  Loader loader_;

  mutable std::mutex mutex_;  // Only the control thread writes under it.
  Models models_;
  std::map<std::string, std::string> aliases_;  // As Discovery's.
  // An unloaded one stays for as long as its requests do.
  std::vector<std::weak_ptr<const Servable>> ensembles_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> requests_ = 0;  // To load or unload, not yet answered.
  HubModels hub_{stopping_};
  bool is_settling_ = false;
  std::string last_scan_error_;
  Alarm control_;  // Last, so that its work ends first.
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_REPOSITORY_H_
