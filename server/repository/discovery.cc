#include "server/repository/discovery.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <iterator>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "engine/base/status.h"
#include "engine/download/hub_name.h"
#include "engine/import/model_source.h"
#include "server/base/text.h"
#include "server/repository/model_layout.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<std::vector<std::string>> ModelsIn(
    const std::string& folder, const std::map<std::string, std::string>& known,
    Discovery& found) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::string path = entry->path().string();
    if (absl::StartsWith(entry->path().filename().string(), ".")) continue;
    std::error_code ignored;
    if (known.contains(path) || LooksLikeModel(path) || HasTritonLayout(path)) {
      paths.push_back(std::move(path));
    } else if (entry->is_directory(ignored)) {
      found.skipped.push_back(std::move(path));
    }
  }
  if (error)
    return Invalid("--model-repository ", folder, ": ", error.message());
  if (paths.empty()) found.empty_folders.push_back(folder);
  std::ranges::sort(paths);
  return paths;
}

bool IsSameFile(const std::string& a, const std::string& b) {
  std::error_code ignored;
  return a == b || fs::equivalent(a, b, ignored);
}

absl::Status AddHubModels(const std::set<std::string>& addresses,
                          Discovery& found) {
  std::map<std::string, std::set<std::string>> owners;  // By name.
  std::map<std::string, HubName> models;
  for (const std::string& address : addresses) {
    ASSIGN_OR_RETURN(models[address], HubName::Parse(address));
    owners[models[address].name].insert(models[address].owner);
  }
  for (const auto& [address, model] : models) {
    const bool is_shared = owners[model.name].size() > 1;
    found.models[is_shared ? model.repository() : model.name].push_back(
        address);
    if (!is_shared) found.aliases[model.repository()] = model.name;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Discovery> DiscoverModels(
    std::vector<std::string> paths, const std::vector<std::string>& folders,
    const std::map<std::string, std::string>& known) {
  Discovery found;
  std::set<std::string> addresses;
  std::ranges::copy_if(paths, std::inserter(addresses, addresses.end()),
                       IsHubAddress);
  std::erase_if(paths, IsHubAddress);
  for (const std::string& folder : folders) {
    ASSIGN_OR_RETURN(const std::vector<std::string> inside,
                     ModelsIn(folder, known, found));
    paths.insert(paths.end(), inside.begin(), inside.end());
  }
  for (const std::string& path : paths) {
    const auto name = known.find(path);
    std::vector<std::string>& claims =
        found.models[name != known.end() ? name->second
                                         : ValidUtf8(ModelNameOf(path))];
    const auto same = [&](const std::string& other) {
      return IsSameFile(path, other);
    };
    if (std::ranges::none_of(claims, same)) claims.push_back(path);
  }
  RETURN_IF_ERROR(AddHubModels(addresses, found));
  return found;
}

}  // namespace inferry
