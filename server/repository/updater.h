// Brings the catalog in line with the models' files and with what is wanted.

#ifndef SERVER_REPOSITORY_UPDATER_H_
#define SERVER_REPOSITORY_UPDATER_H_

#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/repository/catalog.h"
#include "server/repository/early_loads.h"
#include "server/repository/hub_models.h"
#include "server/repository/loader.h"
#include "server/repository/repository_options.h"

namespace inferry {

// One thread at a time does its work, inside Work(). While that waits for the
// loader, others may do theirs in TryWork(), but leave alone what IsInHand.
class Updater {
 public:
  // All must outlive it. Loads end early once `stopping` is set.
  Updater(const RepositoryOptions& options, Catalog& catalog, Loader& loader,
          const std::atomic<bool>& stopping)
      : options_(options),
        catalog_(catalog),
        models_(catalog.models()),
        loader_(loader),
        stopping_(stopping) {}

  // Turns what `work` throws into an error.
  absl::Status Work(absl::FunctionRef<absl::Status()> work);
  // Does nothing if another thread is at work.
  void TryWork(absl::FunctionRef<void()> work);
  bool IsInHand(const std::string& name) const {
    return in_hand_.contains(name);
  }

  // Loads the first models.
  absl::Status LoadAtStart();
  // Finds the models that have come or gone.
  absl::Status Discover();
  // Also reloads the wanted ones whose files have changed and then settled.
  // Returns whether some have yet to settle.
  absl::StatusOr<bool> FollowFiles();

  // The own name of a model, after a look at its own files and at the others'
  // names.
  absl::StatusOr<std::string> Locate(const std::string& name);
  // These take such a name.
  // Of a broken one: whether its files or its members have changed since, or
  // the room that it lacked.
  bool MayLoadNow(const std::string& name) const;
  // Makes it wanted, and loads what is not loaded of it and its members.
  absl::Status Load(const std::string& name);
  void Drop(const std::string& name, bool with_members, const char* why = "");
  // Likewise, but a pinned model stays so, and a poll loads it again.
  void DropForNow(const std::string& name, const char* why);

 private:
  // One pass over some models, in which each is looked at once.
  struct Round {
    bool waits_to_settle = false;
    bool is_settling = false;
    bool tolerates_changes = false;  // To a model's folder during its load.
    std::set<std::string> seen;
    std::set<std::string> changed;
    std::set<std::string> brought_in;  // Members that were not wanted before.
    int depth = 0;                     // Of ensembles that wait for a member.
  };

  // It looks inside a model that it knows only if that `may_have_changed`.
  absl::Status DiscoverBut(
      absl::FunctionRef<bool(const std::string&, ModelVersions&)>
          may_have_changed);
  // FollowFiles for one model that loads on demand.
  void FollowLoaded(const std::string& name, Round& round);
  // Where models load on demand. They then bring it back at their next request.
  void DropCallers(const std::string& name);
  absl::Status Update(const std::string& name, Round& round);
  absl::Status UpdateAtStart(const std::string& name, Round& round);
  absl::StatusOr<ModelPtr> AwaitLoad(const ModelSpec& spec,
                                     const VersionFiles& files);
  absl::Status Reject(const std::string& name, const absl::Status& error);
  // Fails for a cycle; the ensemble's own load names a member that is missing.
  absl::Status UpdateMembers(const std::string& name, Round& round);
  // Whether the error of a model with unchanged files may be over.
  bool DeservesRetry(const ModelVersions& model) const;
  // Whether it is loaded, though nobody asked for it and no ensemble that
  // serves calls it.
  bool IsUnneeded(const std::string& member) const;

  const RepositoryOptions& options_;
  Catalog& catalog_;
  Models& models_;
  Loader& loader_;
  const std::atomic<bool>& stopping_;

  std::mutex working_;
  HubModels hub_{stopping_};
  EarlyLoads early_;
  bool has_started_ = false;
  Fingerprint names_ = 0;  // Of the repositories, at the last discovery.
  bool has_skipped_folders_ = false;
  std::set<std::string> in_hand_;
  // These two are for models that load on demand.
  std::set<std::string> absent_pins_;
  Clock::time_point unpinned_at_;
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_UPDATER_H_
