#include "engine/runtime/plan_cache.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace inferry {

std::shared_ptr<const Plan> PlanCache::Find(const Key& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->plan;
}

void PlanCache::Add(const Key& key, std::shared_ptr<const Plan> plan) {
  // Destroyed after the lock is released: freeing compiled kernels is slow.
  std::list<Entry> evicted;
  const std::scoped_lock lock(mutex_);
  if (index_.contains(key)) return;
  const size_t bytes = sizeof(Entry) + sizeof(Plan) + plan->bytes() +
                       2 * key.size() * sizeof(int64_t);
  entries_.push_front({key, std::move(plan), bytes});
  index_[key] = entries_.begin();
  bytes_ += bytes;
  while (bytes_ > max_bytes_ && entries_.size() > 1) {
    bytes_ -= entries_.back().bytes;
    index_.erase(entries_.back().key);
    evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
  }
}

size_t PlanCache::bytes() const {
  const std::scoped_lock lock(mutex_);
  return bytes_;
}

size_t PlanCache::largest_arena_bytes() const {
  const std::scoped_lock lock(mutex_);
  size_t largest = 0;
  for (const Entry& entry : entries_) {
    largest = std::max(largest, entry.plan->arena_bytes());
  }
  return largest;
}

}  // namespace inferry
