// The models that the server knows, by name and version.

#ifndef SERVER_REPOSITORY_CATALOG_H_
#define SERVER_REPOSITORY_CATALOG_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/repository/model_versions.h"

namespace inferry {

// The look-ups are thread-safe, and are as Repository's.
class Catalog {
 public:
  explicit Catalog(bool loads_on_demand) : loads_on_demand_(loads_on_demand) {}

  absl::StatusOr<ModelPtr> Find(const std::string& name,
                                const std::string& version) const;
  std::optional<uint64_t> CountUnloads(const std::string& name) const;
  ModelPtr FindSole(const std::string& name) const;
  absl::StatusOr<std::vector<IndexEntry>> Index(const std::string& name) const;
  bool AllReady() const;
  void Sweep(Clock::duration max_queue_time) const;

  // The rest needs this lock. Only the Updater's work may read without it, but
  // not a model's `used_at`, `looked_at` or `is_draining`.
  std::unique_lock<std::mutex> Lock() const { return std::unique_lock(mutex_); }

  Models& models() { return models_; }
  void SetAliases(std::map<std::string, std::string> aliases) {
    aliases_ = std::move(aliases);
  }
  // The model's own name for OWNER/NAME, and else `name`.
  const std::string& OwnName(const std::string& name) const;
  absl::Status UnknownModel(const std::string& name) const;
  // So that Sweep reaches it for as long as its requests hold it.
  void AddEnsemble(const ModelPtr& ensemble);

 private:
  const bool loads_on_demand_;
  mutable std::mutex mutex_;
  Models models_;
  std::map<std::string, std::string> aliases_;  // As Discovery's.
  std::vector<std::weak_ptr<const Servable>> ensembles_;
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_CATALOG_H_
