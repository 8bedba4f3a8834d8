#include "engine/download/fetch_model.h"

#include <optional>

#include "engine/base/status.h"
#include "engine/download/needed_files.h"
#include "engine/import/hub/hub_folder.h"

namespace inferry {
namespace {

absl::StatusOr<std::string> FromCache(const HubCache& cache) {
  const std::optional<std::string> commit = cache.FindCommit();
  if (!commit) return absl::NotFoundError("it is not in the cache");
  ASSIGN_OR_RETURN(const HubFiles files, cache.ListFiles(*commit));
  const HubFolder snapshot(cache.SnapshotOf(*commit));
  return FetchNeededFiles(files, snapshot.path(), [&](const std::string& name) {
    return snapshot.Has(name) ? absl::OkStatus()
                              : absl::NotFoundError("it is not in the cache");
  });
}

absl::StatusOr<std::string> FromHub(const HubClient& client,
                                    const HubCache& cache,
                                    const DownloadProgress& progress) {
  ASSIGN_OR_RETURN(const std::string commit, client.FindCommit());
  ASSIGN_OR_RETURN(const HubFiles files, client.ListFiles(commit));
  ASSIGN_OR_RETURN(
      std::string path,
      FetchNeededFiles(
          files, cache.SnapshotOf(commit), [&](const std::string& name) {
            return cache.Fetch(client, commit, name, files.at(name), progress);
          }));
  // A cache that is whole may be read-only.
  cache.NoteFiles(commit, files).IgnoreError();
  RETURN_IF_ERROR(cache.NoteCommit(commit));
  return path;
}

absl::StatusOr<std::string> Fetch(const HubName& model,
                                  const DownloadReports& reports) {
  ASSIGN_OR_RETURN(const HubEnvironment environment, HubEnvironment::Read());
  const HubCache cache(environment.cache, model);
  if (environment.is_offline)
    return Annotate(FromCache(cache),
                    absl::StrCat("offline, as HF_HUB_OFFLINE asks, with ",
                                 environment.cache.string()));
  absl::StatusOr<std::string> path =
      FromHub(HubClient(environment, model), cache, reports.progress);
  if (!absl::IsUnavailable(path.status())) return path;
  absl::StatusOr<std::string> cached = FromCache(cache);
  // Unavailable would tell of Inferry's own server.
  if (!cached.ok())
    return absl::FailedPreconditionError(
        absl::StrCat(path.status().message(), "; ", cached.status().message()));
  reports.warn(absl::StrCat(
      model.repository(), " comes from the cache: ", path.status().message()));
  return cached;
}

}  // namespace

absl::StatusOr<std::string> FetchModel(const std::string& address,
                                       const DownloadReports& reports) {
  ASSIGN_OR_RETURN(const HubName model, HubName::Parse(address));
  return Annotate(CatchExceptions([&] { return Fetch(model, reports); }),
                  address);
}

}  // namespace inferry
