#include "engine/runtime/plan_cache.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <utility>

namespace inferry {
namespace {

std::atomic<uint64_t> next_id = 1;

}  // namespace

PlanCache::PlanCache(size_t max_bytes) : id_(next_id++), max_bytes_(max_bytes) {
  Ledger::Get().AddCache(MemoryKind::kPlans, *this);
}

PlanCache::~PlanCache() { Ledger::Get().RemoveCache(*this); }

std::shared_ptr<const Plan> PlanCache::Find(const Key& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->plan;
}

void PlanCache::Add(const Key& key, std::shared_ptr<const Plan> plan) {
  const size_t bytes = sizeof(Entry) + sizeof(Plan) + plan->bytes() +
                       2 * key.size() * sizeof(int64_t);
  if (!Ledger::Get().TakeNow(MemoryKind::kPlans, bytes).ok()) return;
  Reservation reservation(MemoryKind::kPlans, bytes);
  std::list<Entry> added;
  added.push_back({key, std::move(reservation), std::move(plan)});
  std::list<Entry> evicted;
  const std::scoped_lock lock(mutex_);
  if (!index_.emplace(key, added.begin()).second) return;
  entries_.splice(entries_.begin(), added);
  bytes_ += bytes;
  while (bytes_ > max_bytes_ && entries_.size() > 1)
    Evict(ChooseReplaced(), evicted);
}

void PlanCache::Remove(const Key& key) {
  std::list<Entry> evicted;
  const std::scoped_lock lock(mutex_);
  const auto found = index_.find(key);
  if (found != index_.end()) Evict(found->second, evicted);
}

// Each thread has a heap of its own, and cannot fill the holes in another's. So
// among the older half of the plans, it replaces one that it made itself. The
// threads' shares of the cache then drift less than their shares of the work.
std::list<PlanCache::Entry>::iterator PlanCache::ChooseReplaced() {
  constexpr size_t kMostTried = 4096;
  auto entry = entries_.end();
  for (size_t left = std::min(entries_.size() / 2, kMostTried); left > 0;
       --left) {
    if ((--entry)->maker == std::this_thread::get_id()) return entry;
  }
  return std::prev(entries_.end());
}

void PlanCache::Evict(std::list<Entry>::iterator entry, std::list<Entry>& to) {
  bytes_ -= entry->reservation.bytes();
  index_.erase(entry->key);
  to.splice(to.end(), entries_, entry);
}

size_t PlanCache::bytes() const {
  const std::scoped_lock lock(mutex_);
  return bytes_;
}

void PlanCache::Reclaim(size_t bytes, WaitingLine::Time /*time*/) {
  std::list<Entry> evicted;
  const std::scoped_lock lock(mutex_);
  const size_t goal = bytes_ - std::min(bytes, bytes_);
  while (bytes_ > goal) Evict(std::prev(entries_.end()), evicted);
}

}  // namespace inferry
