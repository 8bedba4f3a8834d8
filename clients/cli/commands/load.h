// The load generator behind `inferry bench`.

#ifndef CLIENTS_CLI_COMMANDS_LOAD_H_
#define CLIENTS_CLI_COMMANDS_LOAD_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "absl/status/status.h"

namespace inferry::cli {

struct Options;

// Times in seconds, counted in buckets 0.1% wide, so that memory does not grow
// with their number. Not thread-safe.
class Latencies {
 public:
  void Add(double seconds);

  int64_t count() const { return count_; }
  // These need at least one time. Percentile gives the least time that
  // `percent` of them do not exceed.
  double Mean() const { return sum_ / static_cast<double>(count_); }
  double Percentile(double percent) const;

 private:
  struct Bucket {
    int64_t count = 0;
    double longest = 0;
  };

  std::map<int, Bucket> buckets_;
  int64_t count_ = 0;
  double sum_ = 0;
};

struct LoadPlan {
  int concurrency = 1;  // The most requests in flight.
  // Requests fall due evenly at this many a second. With 0, each is sent as
  // soon as another is answered.
  double rate = 0;
  double seconds = 1;  // None is sent later than this.
};

struct LoadResult {
  struct Failures {
    int64_t count = 0;
    std::string first_message;
  };

  Latencies latencies;  // Of the successes, from when each was due.
  std::map<absl::StatusCode, Failures> failures;
  int64_t unsent = 0;  // Due, but still waiting for a place at the end.
  double seconds = 0;  // Until the last answer, and at least the plan's.
};

// Makes one request. It is called on several threads at once.
using Request = std::function<absl::Status()>;

LoadResult ApplyLoad(const LoadPlan& plan, const Request& request);

// Makes one untimed request, which must succeed, then applies the load that
// `options` ask for and prints the result. `what` describes a request. Fails if
// any request did.
absl::Status MeasureLoad(const Options& options, const std::string& what,
                         const Request& request);

}  // namespace inferry::cli

#endif  // CLIENTS_CLI_COMMANDS_LOAD_H_
