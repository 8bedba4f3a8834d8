// Samples finished requests, and exports their spans on a thread of its own.

#ifndef SERVER_TELEMETRY_TRACER_H_
#define SERVER_TELEMETRY_TRACER_H_

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "server/base/ticket.h"
#include "server/metrics/metrics.h"
#include "server/telemetry/collector.h"
#include "server/telemetry/spans.h"
#include "server/telemetry/trace_options.h"

namespace inferry {

// Thread-safe. Spans that find the queue full, or whose export fails three
// times, are dropped and counted.
class Tracer {
 public:
  // `metrics` must outlive it.
  Tracer(TraceOptions options, PostSpans post, Metrics& metrics);
  // Gives the collector about a second to take what waits.
  ~Tracer();

  // For an inference that has ended. Never waits for the collector. The id of
  // its trace if it is sampled, or else nothing.
  std::string Offer(const Ticket& ticket, Clock::time_point end);

 private:
  bool Samples(const std::string& traceparent, const std::string& trace_id);
  void Serve();
  void Export(const std::vector<TracedRequest>& batch, size_t spans);

  const TraceOptions options_;
  const PostSpans post_;
  Metrics& metrics_;
  std::atomic<uint64_t> offered_ = 0;
  std::atomic<uint64_t> sampled_ = 0;
  std::atomic<Clock::time_point> gives_up_at_ = Clock::time_point::max();
  bool is_failing_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<TracedRequest> queue_;
  size_t queued_spans_ = 0;
  bool is_stopping_ = false;
  std::jthread thread_;  // Last, so that it ends first.
};

}  // namespace inferry

#endif  // SERVER_TELEMETRY_TRACER_H_
