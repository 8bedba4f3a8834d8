// A network's most recently used plans, bounded in bytes.

#ifndef ENGINE_RUNTIME_PLAN_CACHE_H_
#define ENGINE_RUNTIME_PLAN_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/runtime/plan.h"

namespace inferry {

// Thread-safe. Plans are built outside it, so building one stalls no other run.
class PlanCache {
 public:
  // The segment, and every size that its plan depends on.
  using Key = std::vector<int64_t>;

  explicit PlanCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Null if there is none.
  std::shared_ptr<const Plan> Find(const Key& key);
  // The newest plan stays even if it alone is past the bound.
  void Add(const Key& key, std::shared_ptr<const Plan> plan);

  size_t bytes() const;
  size_t largest_arena_bytes() const;

 private:
  struct Entry {
    Key key;
    std::shared_ptr<const Plan> plan;
    size_t bytes;
  };

  const size_t max_bytes_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;  // The most recently used comes first.
  std::map<Key, std::list<Entry>::iterator> index_;
  size_t bytes_ = 0;
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_PLAN_CACHE_H_
