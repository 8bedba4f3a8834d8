#include "server/repository/catalog.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "server/base/text.h"

namespace inferry {

const std::string& Catalog::OwnName(const std::string& name) const {
  const auto alias = aliases_.find(name);
  return alias == aliases_.end() ? name : alias->second;
}

absl::Status Catalog::UnknownModel(const std::string& name) const {
  constexpr size_t kMostListed = 100;
  const size_t count = std::min(models_.size(), kMostListed);
  std::string known = absl::StrJoin(
      models_.begin(),
      std::next(models_.begin(), static_cast<ptrdiff_t>(count)), ", ",
      [](std::string* out, const auto& entry) { out->append(entry.first); });
  if (count < models_.size())
    absl::StrAppend(&known, " and ", models_.size() - count, " more");
  if (name.empty()) return Invalid("set `model` to one of: ", known);
  return absl::NotFoundError(
      absl::StrCat("there is no model ", Quoted(name),
                   "; this server has: ", known.empty() ? "none" : known));
}

void Catalog::AddEnsemble(const ModelPtr& ensemble) {
  std::erase_if(ensembles_, [](const auto& weak) { return weak.expired(); });
  ensembles_.push_back(ensemble);
}

absl::StatusOr<ModelPtr> Catalog::Find(const std::string& name,
                                       const std::string& version) const {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(OwnName(name));
  if (found == models_.end()) return UnknownModel(name);
  return found->second.Find(found->first, version);
}

std::optional<uint64_t> Catalog::CountUnloads(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(name);
  if (found == models_.end() || found->second.Latest() == nullptr)
    return std::nullopt;
  return found->second.unloads;
}

ModelPtr Catalog::FindSole(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = name.empty() && models_.size() == 1
                         ? models_.begin()
                         : models_.find(OwnName(name));
  if (found == models_.end()) return nullptr;
  const auto serving = std::ranges::count_if(
      found->second.versions,
      [](const auto& entry) { return entry.second.model != nullptr; });
  return serving == 1 ? found->second.Latest() : nullptr;
}

absl::StatusOr<std::vector<IndexEntry>> Catalog::Index(
    const std::string& name) const {
  std::unique_lock lock(mutex_);
  auto [first, end] = name.empty() ? std::pair(models_.begin(), models_.end())
                                   : models_.equal_range(OwnName(name));
  if (!name.empty() && first == end) return UnknownModel(name);
  std::vector<IndexEntry> entries;
  for (; first != end; ++first)
    first->second.AppendEntries(first->first, entries);
  lock.unlock();
  for (IndexEntry& entry : entries) {
    entry.loads_on_demand = loads_on_demand_ && !entry.is_wanted;
    if (entry.loads_on_demand) entry.reason = "loads on demand";
    if (entry.model == nullptr) continue;
    const absl::Status members = entry.model->CheckMembers();
    if (members.ok()) continue;
    entry = {entry.name, entry.version, IndexEntry::kUnavailable,
             ErrorText(members)};
  }
  return entries;
}

bool Catalog::AllReady() const {
  std::vector<ModelPtr> serving;
  std::unique_lock lock(mutex_);
  for (const auto& [name, model] : models_) {
    // One that is on its way in does not count against the server.
    if (ModelPtr latest = model.Latest()) {
      serving.push_back(std::move(latest));
    } else if (!model.FirstError().ok()) {
      return false;
    }
  }
  lock.unlock();
  return std::ranges::all_of(serving, [](const ModelPtr& model) {
    return model->CheckMembers().ok();
  });
}

void Catalog::Sweep(Clock::duration max_queue_time) const {
  std::unique_lock lock(mutex_);
  const auto ensembles = ensembles_;
  lock.unlock();
  for (const auto& weak : ensembles) {
    if (const ModelPtr ensemble = weak.lock()) ensemble->Sweep(max_queue_time);
  }
}

}  // namespace inferry
