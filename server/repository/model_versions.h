// Which versions of one model serve, and how that follows its files.

#ifndef SERVER_REPOSITORY_MODEL_VERSIONS_H_
#define SERVER_REPOSITORY_MODEL_VERSIONS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/repository/model_layout.h"
#include "server/repository/triton_config.h"
#include "server/servables/servable.h"

namespace inferry {

struct Version {
  ModelPtr model;  // From the last files that loaded. May be null.
  // Of the last files that were tried.
  Fingerprint fingerprint = 0;
  absl::Status error;
};

// One version of a model, or a model that has none.
struct IndexEntry {
  enum State : uint8_t { kReady, kLoading, kUnavailable };

  std::string name;
  std::string version;  // May be empty.
  State state = kUnavailable;
  // Why it is unavailable, or why a ready one's changed files did not load.
  std::string reason;
  ModelPtr model;                // Set if it is ready.
  bool is_wanted = true;         // If not, it is unavailable through no fault.
  bool loads_on_demand = false;  // It is not wanted, but would be at a request.
};

// A plain value.
struct ModelVersions {
  // The highest that serves, or null.
  ModelPtr Latest() const;
  // The model's own error, or else that of its highest broken version.
  absl::Status FirstError() const;
  // Its files at `path`, with fingerprints that also cover `config_json`.
  ModelLayout LayoutAt(const std::string& path) const;
  // Whether a request, a sequence or a pipeline holds a version.
  bool IsHeld() const;
  // As Catalog::Find and Index, for the model `name`, which is this one.
  absl::StatusOr<ModelPtr> Find(const std::string& name,
                                const std::string& version) const;
  void AppendEntries(const std::string& name,
                     std::vector<IndexEntry>& entries) const;

  std::vector<std::string> claims;  // The paths that give its name.
  bool is_wanted = false;
  bool is_asked_for = false;  // By name, and not only as a member.
  std::optional<std::string> config_json;
  uint64_t unloads = 0;

  std::map<int64_t, Version> versions;
  absl::Status error;  // One that no version is to blame for.
  std::optional<int64_t> loading;
  std::set<std::string> members;  // By the last config that could be read.
  std::set<std::string> members_in_use;  // By the versions that serve.
  // Of all its files: at the last look, and when they were last acted on.
  Fingerprint seen = 0;
  Fingerprint tried = 0;
  std::optional<Fingerprint> glance;  // Unset before the first.
  bool needs_look = true;             // The glance has changed since `seen`.
  Clock::time_point changed_at;       // When the glance last did.

  Clock::time_point tried_at;
  Clock::duration load_time = {};  // Of the version that loaded last.
  // Of the versions that serve: in the host's memory, and on each device.
  size_t weight_bytes = 0;
  std::map<std::string, size_t> device_weight_bytes;
  Clock::time_point used_at;    // Kept only where models load on demand.
  Clock::time_point looked_at;  // For a request, while it is not loaded.
  // New requests wait, so that it falls idle and can make room for another.
  bool is_draining = false;
};

using Models = std::map<std::string, ModelVersions>;

// Fails, naming the way round, if the members of `name` lead back to it.
absl::Status CheckNoCycle(const Models& models, const std::string& name);

// Whether the same files may load a moment later: there was no room, or they
// changed during the load.
bool IsPassing(const absl::Status& error);

// The versions that should serve now, by the config's version_policy. One whose
// files have changed is loaded, as with `retries` is one that was broken. The
// place of a broken version goes to what served before, or to the next lower,
// but no lower one is loaded in place of one whose error IsPassing.
std::map<int64_t, Version> ChooseVersions(
    const std::map<int64_t, Version>& before, const ModelLayout& layout,
    const inference::ModelConfig& config, bool retries,
    absl::FunctionRef<absl::StatusOr<ModelPtr>(int64_t version)> load);

}  // namespace inferry

#endif  // SERVER_REPOSITORY_MODEL_VERSIONS_H_
