// The series on loads, evictions and the cache. Thread-safe.

#ifndef SERVER_METRICS_LOAD_METRICS_H_
#define SERVER_METRICS_LOAD_METRICS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "server/base/clock.h"

namespace prometheus {
class Counter;
class Gauge;
class Histogram;
class Registry;
}  // namespace prometheus

namespace inferry {

class LoadMetrics {
 public:
  enum CacheResult : uint8_t { kHit, kMiss, kUnwritable };

  // `registry` must outlive it.
  explicit LoadMetrics(prometheus::Registry& registry);

  void CountLoad(bool has_succeeded, Clock::duration time) const;
  void CountCache(CacheResult result) const;
  void CountEviction() const;
  void ObserveColdWait(Clock::duration time) const;
  void SetResident(size_t models) const;

 private:
  std::array<prometheus::Counter*, 2> loads_;  // Failed, and not.
  std::array<prometheus::Counter*, 3> cache_;
  prometheus::Counter* evictions_;
  prometheus::Histogram* load_time_;
  prometheus::Histogram* cold_wait_;
  prometheus::Gauge* resident_;
};

}  // namespace inferry

#endif  // SERVER_METRICS_LOAD_METRICS_H_
