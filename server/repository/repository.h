// The models that the server knows, by name.

#ifndef SERVER_REPOSITORY_REPOSITORY_H_
#define SERVER_REPOSITORY_REPOSITORY_H_

#include <atomic>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/repository/discovery.h"
#include "server/repository/served_model.h"

namespace inferry {

// Thread-safe. Until Load has succeeded, look-ups give Unavailable.
class Repository {
 public:
  // Each model, or why it did not load.
  using Index =
      std::map<std::string, absl::StatusOr<std::unique_ptr<ServedModel>>>;

  // Loads and warms up every model, and logs how each went. A broken one keeps
  // its place in the index; it is an error only if all are broken. Call it
  // once.
  absl::Status Load(const ModelPaths& paths, const ServingResources& resources);

  absl::StatusOr<const Index*> List() const;

  // NotFound, with the known names, for any other.
  absl::StatusOr<const Index::value_type*> FindEntry(
      const std::string& name) const;

  // Also FailedPrecondition, with the reason, for a model that did not load.
  absl::StatusOr<const ServedModel*> Find(const std::string& name) const;

  void UpdateMemoryMetrics() const;

 private:
  Index index_;  // Constant once loaded_ is set.
  std::atomic<bool> loaded_ = false;
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_REPOSITORY_H_
