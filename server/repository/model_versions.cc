#include "server/repository/model_versions.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "inference/model_config.pb.h"

namespace inferry {

ModelPtr ModelVersions::Latest() const {
  for (const auto& [number, version] : std::views::reverse(versions)) {
    if (version.model != nullptr) return version.model;
  }
  return nullptr;
}

absl::Status ModelVersions::FirstError() const {
  absl::Status first = error;
  for (const auto& [number, version] : std::views::reverse(versions)) {
    first.Update(version.error);
  }
  return first;
}

std::map<int64_t, Version> ChooseVersions(
    const std::map<int64_t, Version>& before, const ModelLayout& layout,
    const inference::ModelConfig& config, bool retries,
    absl::FunctionRef<absl::StatusOr<ModelPtr>(int64_t version)> load) {
  const inference::ModelVersionPolicy& policy = config.version_policy();
  const auto& listed = policy.specific().versions();
  const bool takes_latest = !policy.has_all() && !policy.has_specific();
  const size_t wanted =
      takes_latest ? std::max(policy.latest().num_versions(), 1U) : SIZE_MAX;

  std::set<int64_t, std::greater<>> candidates(listed.begin(), listed.end());
  if (!policy.has_specific()) {
    for (const auto& [number, files] : layout.versions)
      candidates.insert(number);
    for (const auto& [number, version] : before) candidates.insert(number);
  }
  std::map<int64_t, Version> after;
  size_t ready = 0;
  bool any_broken = false;
  for (const int64_t number : candidates) {
    if (ready == wanted) break;
    Version version = before.contains(number) ? before.at(number) : Version();
    const auto files = layout.versions.find(number);
    if (files != layout.versions.end()) {
      if (version.fingerprint != files->second.fingerprint ||
          (retries && !version.error.ok())) {
        absl::StatusOr<ModelPtr> loaded = load(number);
        version.fingerprint = files->second.fingerprint;
        version.error = loaded.status();
        if (loaded.ok()) version.model = *std::move(loaded);
      }
    } else if (policy.has_specific()) {
      version.fingerprint = 0;
      version.error = absl::NotFoundError(absl::StrCat(
          "version_policy asks for version ", number, ", which has no folder"));
    } else if (!takes_latest || !any_broken || version.model == nullptr) {
      continue;
    }
    any_broken |= !version.error.ok();
    ready += version.model != nullptr ? 1 : 0;
    after[number] = std::move(version);
  }
  // Whatever the policy, nothing broken takes the last version out of service.
  for (auto old = before.rbegin(); old != before.rend() && ready == 0; ++old) {
    if (old->second.model == nullptr) continue;
    after[old->first] = old->second;
    ++ready;
  }
  return after;
}

}  // namespace inferry
