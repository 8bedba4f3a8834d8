#include "engine/runtime/plan_cache.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <iterator>
#include <string_view>
#include <utility>

#include "engine/parallel/spare_thread.h"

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
  if (IsSpareThread() && !AdmitsFromSpare(key, bytes)) return;
  if (!Ledger::Get().TakeNow(MemoryKind::kPlans, bytes).ok()) return;
  Reservation reservation(MemoryKind::kPlans, bytes);
  std::list<Entry> added;
  added.push_back({key, std::move(reservation), std::move(plan),
                   std::this_thread::get_id()});
  std::list<Entry> evicted;
  const std::scoped_lock lock(mutex_);
  if (!index_.emplace(key, added.begin()).second) return;
  // It borrows a place, which the owner of the oldest plan will take back.
  if (IsSpareThread() && !entries_.empty())
    added.front().owner = entries_.back().owner;
  entries_.splice(entries_.begin(), added);
  bytes_ += bytes;
  MakeRoomFor(entries_.front(), evicted);
}

// Each plan of a spare thread grows its heap and leaves a hole in a worker's.
// So a full cache takes only those whose sizes have come before.
bool PlanCache::AdmitsFromSpare(const Key& key, size_t bytes) {
  constexpr size_t kMostRemembered = 1024;
  const size_t hash = std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(key[0])});
  const std::scoped_lock lock(mutex_);
  if (bytes_ + KeptRoom() + bytes <= max_bytes_ ||
      std::ranges::count(refused_, hash) > 0)
    return true;
  if (refused_.size() == kMostRemembered) refused_.clear();
  refused_.push_back(hash);
  return false;
}

size_t PlanCache::KeptRoom() const {
  size_t sum = 0;
  for (const auto& [owner, room] : rooms_) sum += room;
  return sum;
}

void PlanCache::Remove(const Key& key) {
  std::list<Entry> evicted;
  const std::scoped_lock lock(mutex_);
  const auto found = index_.find(key);
  if (found != index_.end()) Evict(found->second, evicted);
}

// Each thread has a heap of its own, and cannot fill the holes in another's. So
// it replaces its own plans, and keeps what room is left over. The threads'
// shares then stay the same while their shares of the work drift.
void PlanCache::MakeRoomFor(const Entry& added, std::list<Entry>& evicted) {
  // Threads that have ended never use theirs.
  if (KeptRoom() > max_bytes_ / 16) rooms_.clear();
  const auto own = rooms_.extract(added.owner);
  size_t room = own ? own.mapped() : 0;
  const size_t kept_by_others = KeptRoom();
  while (bytes_ + kept_by_others > max_bytes_ && entries_.size() > 1) {
    const auto replaced = ChooseReplaced(added.owner);
    room += replaced->reservation.bytes();
    Evict(replaced, evicted);
  }
  if (room > added.reservation.bytes())
    rooms_[added.owner] = room - added.reservation.bytes();
}

// The oldest, unless `owner` has one among the older half.
std::list<PlanCache::Entry>::iterator PlanCache::ChooseReplaced(
    std::thread::id owner) {
  constexpr size_t kMostTried = 4096;
  auto entry = entries_.end();
  for (size_t left = std::min(entries_.size() / 2, kMostTried); left > 0;
       --left) {
    if ((--entry)->owner == owner) return entry;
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
