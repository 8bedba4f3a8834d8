// A network's most recently used plans, bounded in bytes.

#ifndef ENGINE_RUNTIME_PLAN_CACHE_H_
#define ENGINE_RUNTIME_PLAN_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/base/memory_scope.h"
#include "engine/runtime/plan.h"

namespace inferry {

// Thread-safe. Plans are built outside it, so building one stalls no other run.
class PlanCache final : public Reclaimable {
 public:
  // The segment, and every size that its plan depends on.
  using Key = std::vector<int64_t>;

  explicit PlanCache(size_t max_bytes);
  PlanCache(const PlanCache&) = delete;
  PlanCache& operator=(const PlanCache&) = delete;
  ~PlanCache();

  // Null if there is none.
  std::shared_ptr<const Plan> Find(const Key& key);
  // The newest plan stays even if it alone is past the bound, but not if the
  // ledger has no room for it.
  void Add(const Key& key, std::shared_ptr<const Plan> plan);
  void Remove(const Key& key);

  // No other cache of the process has it, before or after.
  uint64_t id() const { return id_; }
  size_t bytes() const;

  void Reclaim(size_t bytes, WaitingLine::Time time) override;

 private:
  struct Entry {
    Key key;
    Reservation reservation;
    std::shared_ptr<const Plan> plan;
    std::thread::id maker = std::this_thread::get_id();
  };

  // Under the lock, which `to` must outlive: freeing compiled kernels is slow.
  void Evict(std::list<Entry>::iterator entry, std::list<Entry>& to);
  std::list<Entry>::iterator ChooseReplaced();

  const uint64_t id_;
  const size_t max_bytes_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;  // The most recently used comes first.
  std::map<Key, std::list<Entry>::iterator> index_;
  size_t bytes_ = 0;
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_PLAN_CACHE_H_
