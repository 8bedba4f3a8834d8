#include "server/repository/discovery.h"

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "engine/base/status.h"
#include "engine/import/load_model.h"
#include "server/base/log.h"
#include "server/base/text.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<std::vector<std::string>> ModelsIn(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::string path = entry->path().string();
    if (absl::StartsWith(entry->path().filename().string(), ".")) continue;
    std::error_code ignored;
    if (LooksLikeModel(path)) {
      paths.push_back(std::move(path));
    } else if (entry->is_directory(ignored)) {
      LogInfo(absl::StrCat("skipping ", path, ": it holds no model"));
    }
  }
  const std::string where = absl::StrCat("--model-repository ", folder);
  if (error) return Invalid(where, ": ", error.message());
  if (paths.empty()) {
    return Invalid(where,
                   ": it holds no model; put model files or model folders "
                   "directly inside it");
  }
  std::ranges::sort(paths);
  return paths;
}

bool IsSameFile(const std::string& a, const std::string& b) {
  std::error_code ignored;
  return a == b || fs::equivalent(a, b, ignored);
}

}  // namespace

absl::StatusOr<ModelPaths> DiscoverModels(std::vector<std::string> paths,
                                          const std::string& repository) {
  if (!repository.empty()) {
    ASSIGN_OR_RETURN(const std::vector<std::string> found,
                     ModelsIn(repository));
    paths.insert(paths.end(), found.begin(), found.end());
  }
  ModelPaths models;
  for (const std::string& path : paths) {
    std::vector<std::string>& claims = models[ValidUtf8(ModelNameOf(path))];
    const auto same = [&](const std::string& other) {
      return IsSameFile(path, other);
    };
    if (std::ranges::none_of(claims, same)) claims.push_back(path);
  }
  return models;
}

}  // namespace inferry
