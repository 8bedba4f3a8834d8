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
  while (bytes_ > max_bytes_ && entries_.size() > 1) EvictOldest(evicted);
}

void PlanCache::EvictOldest(std::list<Entry>& to) {
  bytes_ -= entries_.back().reservation.bytes();
  index_.erase(entries_.back().key);
  to.splice(to.end(), entries_, std::prev(entries_.end()));
}

size_t PlanCache::bytes() const {
  const std::scoped_lock lock(mutex_);
  return bytes_;
}

void PlanCache::Reclaim(size_t bytes, WaitingLine::Time /*time*/) {
  std::list<Entry> evicted;
  const std::scoped_lock lock(mutex_);
  const size_t goal = bytes_ - std::min(bytes, bytes_);
  while (bytes_ > goal) EvictOldest(evicted);
}

}  // namespace inferry
