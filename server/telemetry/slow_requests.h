// The slowest recent requests of each model, for the console.

#ifndef SERVER_TELEMETRY_SLOW_REQUESTS_H_
#define SERVER_TELEMETRY_SLOW_REQUESTS_H_

#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "server/base/ticket.h"

namespace inferry {

struct SlowRequest {
  Clock::duration length() const { return end - start; }

  Clock::time_point start;
  Clock::time_point end;
  const char* task;
  std::string version;
  absl::StatusCode code;
  StageBreakdown stages;
  // Only whoever has the owner's token may see the ids.
  std::string owner;
  std::string id;
  std::string trace_id;
};

// Thread-safe.
class SlowRequests {
 public:
  static constexpr size_t kShown = 8;
  // A request is forgotten after one or two of these.
  static constexpr std::chrono::minutes kPeriod{5};
  // A longer sequence of stages is shown as their sums.
  static constexpr size_t kMostStages = 64;

  // For an inference that has ended.
  void Offer(const Ticket& ticket, const std::string& trace_id,
             Clock::time_point now);

  // The slowest first.
  std::vector<SlowRequest> List(const std::string& model,
                                Clock::time_point now);

 private:
  using ByModel = std::map<std::string, std::vector<SlowRequest>>;

  void Age(Clock::time_point now);

  std::mutex mutex_;
  Clock::time_point period_ends_;
  ByModel current_;
  ByModel previous_;
};

}  // namespace inferry

#endif  // SERVER_TELEMETRY_SLOW_REQUESTS_H_
