// The server's Prometheus metrics; see docs/reference/metrics.md. Thread-safe.

#ifndef SERVER_METRICS_METRICS_H_
#define SERVER_METRICS_METRICS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "engine/runtime/report.h"
#include "server/base/clock.h"
#include "server/base/overload.h"
#include "server/metrics/load_metrics.h"
#include "server/metrics/statistics.h"

namespace prometheus {
class Counter;
class Histogram;
}  // namespace prometheus

namespace inferry {

// One model's series. Valid as long as the Metrics that made it.
class ModelMetrics {
 public:
  void ObserveQueueTime(Clock::duration time) const;
  void ObserveDecodeTime(Clock::duration time) const;
  void ObserveRun(int64_t rows, Clock::duration time) const;
  void ObserveRequestTime(Clock::duration time) const;

 private:
  friend class Metrics;

  ModelMetrics() = default;

  prometheus::Histogram* queue_time_ = nullptr;
  prometheus::Histogram* decode_time_ = nullptr;
  prometheus::Histogram* compute_time_ = nullptr;
  prometheus::Histogram* request_time_ = nullptr;
  prometheus::Histogram* batch_size_ = nullptr;
};

// One model's series on one context. Valid as long as the Metrics that made it.
class ContextMetrics {
 public:
  void CountRows(int64_t rows) const;

 private:
  friend class Metrics;

  explicit ContextMetrics(prometheus::Counter& rows) : rows_(&rows) {}

  prometheus::Counter* rows_;
};

// One text model's series. Valid as long as the Metrics that made it.
class TextMetrics {
 public:
  void CountText(int tokens, bool is_truncated) const;

 private:
  friend class Metrics;
  TextMetrics(prometheus::Counter& tokens, prometheus::Counter& truncated)
      : tokens_(&tokens), truncated_(&truncated) {}

  prometheus::Counter* tokens_;
  prometheus::Counter* truncated_;
};

// One entry of the repository's index.
struct VersionReport {
  std::string model;
  std::string version;
  bool is_ready = false;
  std::string failure;  // Why its files did not load, or empty.
  Statistics statistics;
  MemoryReport memory;
};

// A server with more models shows only the state of those that are not in use.
inline constexpr size_t kMostModelsShownInFull = 32;

// A series lives for ever, so a `model` must be a name from the repository, or
// empty, and never a name from a request.
class Metrics {
 public:
  explicit Metrics(const std::string& version);
  ~Metrics();

  ModelMetrics AddModel(const std::string& model);
  TextMetrics AddTextModel(const std::string& model);
  ContextMetrics AddContext(const std::string& model,
                            const std::string& context);

  const LoadMetrics& loads() const;

  void SetDevice(const DeviceReport& device);
  // Replaces all that an earlier call gave.
  void SetVersions(std::vector<VersionReport> versions);

  void CountRequest(const std::string& model, const std::string& task,
                    absl::StatusCode code);

  void CountRefusal(Overload::Reason reason);
  void CountLate();
  void CountDroppedSpans(size_t count);
  void SetMemoryBudget(size_t size, size_t used);
  void SetOpenSequences(size_t count);
  void SetCapacity(int threads, size_t memory_limit);

  // For inferry_saturation; call it about once a second, after SetCapacity.
  // `busy` is as from Scheduler::BusyTimes.
  void SampleLoad(std::vector<Clock::duration> busy);

  // Every series, in Prometheus's text format.
  std::string Serialize() const;

 private:
  struct Families;

  std::unique_ptr<Families> families_;
};

}  // namespace inferry

#endif  // SERVER_METRICS_METRICS_H_
