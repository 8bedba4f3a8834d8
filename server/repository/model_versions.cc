#include "server/repository/model_versions.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "engine/import/model_files.h"
#include "inference/model_config.pb.h"
#include "server/base/overload.h"
#include "server/base/text.h"

namespace inferry {
namespace {

std::string ReasonOf(const absl::Status& status) {
  return status.ok() ? "" : ErrorText(status);
}

absl::Status NotReady(const std::string& name, const absl::Status& error) {
  return absl::FailedPreconditionError(absl::StrCat(
      "model ", Quoted(name),
      error.ok() ? " is not loaded" : " did not load: ", error.message()));
}

}  // namespace

ModelPtr ModelVersions::Latest() const {
  for (const auto& [number, version] : std::views::reverse(versions)) {
    if (version.model != nullptr) return version.model;
  }
  return nullptr;
}

ModelLayout ModelVersions::LayoutAt(const std::string& path) const {
  ModelLayout layout = ReadLayout(path);
  const size_t others = std::hash<std::string>()(
      absl::StrCat(claims.size(), config_json.value_or("")));
  layout.fingerprint ^= others;
  for (auto& [number, files] : layout.versions) files.fingerprint ^= others;
  return layout;
}

bool ModelVersions::IsHeld() const {
  return std::ranges::any_of(versions, [](const auto& entry) {
    return entry.second.model.use_count() > 1;
  });
}

absl::Status ModelVersions::FirstError() const {
  absl::Status first = error;
  for (const auto& [number, version] : std::views::reverse(versions)) {
    first.Update(version.error);
  }
  return first;
}

absl::StatusOr<ModelPtr> ModelVersions::Find(const std::string& name,
                                             const std::string& version) const {
  ModelPtr latest = Latest();
  if (latest == nullptr) return NotReady(name, FirstError());
  if (version.empty()) return latest;
  const auto asked = versions.find(VersionNumber(version));
  if (asked == versions.end()) {
    return absl::NotFoundError(
        absl::StrCat("model ", Quoted(name), " serves no version ",
                     Quoted(version), "; its latest is ", latest->version()));
  }
  if (asked->second.model == nullptr)
    return NotReady(name, asked->second.error);
  return asked->second.model;
}

void ModelVersions::AppendEntries(const std::string& name,
                                  std::vector<IndexEntry>& entries) const {
  std::map<int64_t, Version> all = versions;
  if (loading) all[*loading];
  for (const auto& [number, version] : all) {
    IndexEntry& entry = entries.emplace_back(IndexEntry{
        name, absl::StrCat(number), IndexEntry::kReady,
        ReasonOf(error.ok() ? version.error : error), version.model});
    if (version.model != nullptr) continue;
    entry.state =
        loading == number ? IndexEntry::kLoading : IndexEntry::kUnavailable;
    if (entry.state == IndexEntry::kLoading) entry.reason.clear();
  }
  if (!all.empty()) return;
  entries.push_back({.name = name,
                     .reason = is_wanted ? ReasonOf(error) : "unloaded",
                     .is_wanted = is_wanted});
}

absl::Status CheckNoCycle(const Models& models, const std::string& name) {
  // Each model that was reached, and from which.
  std::map<std::string, std::string> callers;
  for (std::vector<std::string> open = {name}; !open.empty();) {
    const std::string caller = std::move(open.back());
    open.pop_back();
    for (const std::string& member : models.at(caller).members) {
      if (models.contains(member) && callers.emplace(member, caller).second)
        open.push_back(member);
    }
  }
  if (!callers.contains(name)) return absl::OkStatus();
  std::vector<std::string> cycle = {Quoted(name)};
  for (std::string at = callers[name]; at != name; at = callers[at])
    cycle.push_back(Quoted(at));
  return Invalid("pipelines or ensembles form a cycle: ", Quoted(name),
                 " calls ",
                 absl::StrJoin(cycle.rbegin(), cycle.rend(), ", which calls "));
}

bool IsPassing(const absl::Status& error) {
  return OverloadOf(error) || absl::IsAborted(error);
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
  bool is_held_up = false;
  for (const int64_t number : candidates) {
    if (ready == wanted) break;
    Version version = before.contains(number) ? before.at(number) : Version();
    if (is_held_up && version.model == nullptr) continue;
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
    is_held_up = ready == 0 && IsPassing(version.error);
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
