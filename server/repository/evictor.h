// Unloads idle models when the ledger is short, where models load on demand.

#ifndef SERVER_REPOSITORY_EVICTOR_H_
#define SERVER_REPOSITORY_EVICTOR_H_

#include <atomic>
#include <cstddef>
#include <set>
#include <string>

#include "engine/base/ledger.h"
#include "server/repository/updater.h"

namespace inferry {

// Thread-safe. No thread may call it inside the Updater's work.
class Evictor final : public WeightKeeper {
 public:
  // All must outlive it.
  Evictor(Catalog& catalog, Updater& updater, Loader& loader)
      : catalog_(catalog), updater_(updater), loader_(loader) {}

  size_t SpareBytes(bool is_for_load) const override {
    return (is_for_load ? unpinned_bytes_ : idle_bytes_) +
           loader_.bytes_being_freed();
  }
  bool Evict(size_t bytes, bool is_for_load, Clock::duration waited) override;
  bool EvictFrom(const std::string& device, size_t bytes, bool is_for_load,
                 Clock::duration waited) override;
  // Up to so much, of what may go now.
  void EvictIdle(size_t bytes, Clock::duration waited);

  // Brings SpareBytes up to date.
  void Recount();
  // Once a load has had to evict, this evicts some more, so that the next
  // seldom has to wait. Models that fit together thus all stay.
  void KeepHeadroom();
  // After a load: the models that were to make room for it may stay.
  void EndDraining();

 private:
  // These run in the Updater's work.
  // The models that are pinned or in hand, and all that those call.
  std::set<std::string> ListKept() const;
  void Count();
  void EvictUpTo(size_t bytes, bool may_drain, Clock::duration waited);
  // Returns about the bytes that this frees, or 0 if none may go yet. Given a
  // `device`, only a model with weights there does.
  size_t EvictOne(bool may_drain, Clock::duration waited,
                  const std::string* device = nullptr);

  Catalog& catalog_;
  Updater& updater_;
  Loader& loader_;
  std::atomic<size_t> unpinned_bytes_ = 0;
  std::atomic<size_t> idle_bytes_ = 0;
  std::atomic<bool> load_has_evicted_ = false;
  size_t drainable_bytes_ = 0;  // The idle ones too.
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_EVICTOR_H_
