#include "server/repository/evictor.h"

#include <algorithm>
#include <vector>

#include "server/repository/eviction_policy.h"

namespace inferry {
namespace {

// What a model holds beside its weights: its program, its queue, its labels.
constexpr size_t kBytesOfAnyModel = 64 << 10;

bool CanDrain(const ModelVersions& model) {
  return model.Latest()->signature().sequencing == nullptr;
}

size_t BytesOn(const std::string& device, const ModelVersions& model) {
  const auto found = model.device_weight_bytes.find(device);
  return found != model.device_weight_bytes.end() ? found->second : 0;
}

// Evicting such a model frees next to nothing of the host's memory.
bool IsAllOnDevices(const ModelVersions& model) {
  return !model.device_weight_bytes.empty() &&
         model.weight_bytes < kBytesOfAnyModel;
}

}  // namespace

std::set<std::string> Evictor::ListKept() const {
  const Models& models = catalog_.models();
  std::vector<std::string> open;
  for (const auto& [name, model] : models) {
    if (model.is_asked_for || updater_.IsInHand(name)) open.push_back(name);
  }
  std::set<std::string> kept;
  while (!open.empty()) {
    const auto model = models.find(open.back());
    open.pop_back();
    if (model == models.end() || !kept.insert(model->first).second) continue;
    open.insert(open.end(), model->second.members_in_use.begin(),
                model->second.members_in_use.end());
  }
  return kept;
}

void Evictor::Count() {
  const std::set<std::string> kept = ListKept();
  size_t unpinned = 0;
  size_t idle = 0;
  drainable_bytes_ = 0;
  for (const auto& [name, model] : catalog_.models()) {
    if (model.weight_bytes == 0 || IsAllOnDevices(model) || kept.contains(name))
      continue;
    unpinned += model.weight_bytes;
    const bool is_held = model.IsHeld();
    if (!is_held) idle += model.weight_bytes;
    if (!is_held || CanDrain(model))
      drainable_bytes_ += model.weight_bytes + kBytesOfAnyModel;
  }
  unpinned_bytes_ = unpinned;
  idle_bytes_ = idle;
}

void Evictor::Recount() {
  updater_.TryWork([this] { Count(); });
}

size_t Evictor::EvictOne(bool may_drain, Clock::duration waited,
                         const std::string* device) {
  std::set<std::string> kept = ListKept();
  Models& models = catalog_.models();
  for (const auto& [name, model] : models)
    kept.insert(model.members_in_use.begin(), model.members_in_use.end());
  std::vector<EvictionCandidate> candidates;
  std::unique_lock lock = catalog_.Lock();
  for (const auto& [name, model] : models) {
    if (model.Latest() == nullptr || kept.contains(name)) continue;
    if (device != nullptr ? BytesOn(*device, model) == 0
                          : IsAllOnDevices(model))
      continue;
    candidates.push_back({name, std::max(model.used_at, model.tried_at),
                          model.load_time, model.IsHeld(), CanDrain(model)});
  }
  const EvictionCandidate* const chosen =
      ChooseEviction(candidates, Clock::now(), waited, may_drain);
  if (chosen == nullptr) return 0;
  ModelVersions& model = models.at(chosen->name);
  // From here on, no new request takes hold of it.
  model.is_draining = true;
  if (chosen->is_held) return 0;
  lock.unlock();
  const size_t bytes = model.weight_bytes + kBytesOfAnyModel;
  updater_.Drop(chosen->name, /*with_members=*/false,
                ": it is idle, and memory is low");
  loader_.metrics().loads().CountEviction();
  return bytes;
}

void Evictor::EvictUpTo(size_t bytes, bool may_drain, Clock::duration waited) {
  for (size_t freed = 0; freed < bytes;) {
    const size_t more = EvictOne(may_drain, waited);
    if (more == 0) break;
    freed += more;
    if (may_drain) load_has_evicted_ = true;
  }
  Count();
}

bool Evictor::Evict(size_t bytes, bool is_for_load, Clock::duration waited) {
  // What has gone already may be enough.
  if (loader_.IsFreeing()) return true;
  bool would_help = true;
  updater_.TryWork([&] {
    Count();
    would_help = bytes <= (is_for_load ? drainable_bytes_ : idle_bytes_.load());
    if (would_help) EvictUpTo(bytes, is_for_load, waited);
  });
  return would_help;
}

bool Evictor::EvictFrom(const std::string& device, size_t bytes,
                        bool is_for_load, Clock::duration waited) {
  if (loader_.IsFreeing()) return true;
  bool would_help = true;
  updater_.TryWork([&] {
    const std::set<std::string> kept = ListKept();
    size_t spare = 0;
    for (const auto& [name, model] : catalog_.models()) {
      if (!kept.contains(name) &&
          (!model.IsHeld() || (is_for_load && CanDrain(model))))
        spare += BytesOn(device, model);
    }
    would_help = bytes <= spare;
    // One at a time: only the device can tell when there is room.
    if (would_help && EvictOne(is_for_load, waited, &device) > 0) Count();
  });
  return would_help;
}

void Evictor::EvictIdle(size_t bytes, Clock::duration waited) {
  if (loader_.IsFreeing()) return;
  updater_.TryWork([&] { EvictUpTo(bytes, /*may_drain=*/false, waited); });
}

void Evictor::KeepHeadroom() {
  if (!load_has_evicted_.exchange(false)) return;
  const Ledger& ledger = Ledger::Get();
  const size_t held =
      ledger.used(MemoryKind::kWeights) + ledger.used(MemoryKind::kOther);
  const size_t free = ledger.capacity() - std::min(held, ledger.capacity());
  const size_t wanted = (free + unpinned_bytes_) / 5;
  if (free < wanted) EvictIdle(wanted - free, {});
}

void Evictor::EndDraining() {
  const auto lock = catalog_.Lock();
  for (auto& [name, model] : catalog_.models()) model.is_draining = false;
}

}  // namespace inferry
