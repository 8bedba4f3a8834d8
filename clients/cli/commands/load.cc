#include "clients/cli/commands/load.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <iostream>
#include <latch>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/output/text.h"
#include "engine/base/status.h"

namespace inferry::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Enough for a server to fill its batches when it falls behind.
constexpr int kOpenLoopConcurrency = 64;

// What the threads of one load share.
class Load {
 public:
  Load(const LoadPlan& plan, const Request& request)
      : plan_(plan),
        request_(request),
        scheduled_(static_cast<int64_t>(std::ceil(plan.rate * plan.seconds))) {}

  void Start() { start_ = Clock::now(); }

  void SendUntilTheEnd() {
    std::unique_lock lock(mutex_);
    while (Now() < plan_.seconds && (plan_.rate == 0 || sent_ < scheduled_)) {
      const double due =
          plan_.rate == 0 ? Now() : static_cast<double>(sent_) / plan_.rate;
      ++sent_;
      lock.unlock();
      std::this_thread::sleep_for(Seconds(due - Now()));
      const absl::Status status = CatchExceptions(request_);
      const double latency = Now() - due;
      lock.lock();
      if (status.ok()) {
        result_.latencies.Add(latency);
      } else if (auto& kind = result_.failures[status.code()];
                 ++kind.count == 1) {
        kind.first_message = std::string(status.message());
      }
    }
  }

  // Once every thread has stopped.
  LoadResult Finish() {
    result_.seconds = std::max(Now(), plan_.seconds);
    result_.unsent = std::max<int64_t>(0, scheduled_ - sent_);
    return std::move(result_);
  }

 private:
  double Now() const { return Seconds(Clock::now() - start_).count(); }

  const LoadPlan& plan_;
  const Request& request_;
  const int64_t scheduled_;
  Clock::time_point start_;

  std::mutex mutex_;
  int64_t sent_ = 0;
  LoadResult result_;
};

double Throughput(const LoadResult& result) {
  return static_cast<double>(result.latencies.count()) / result.seconds;
}

// Names and milliseconds; none if no request succeeded.
std::vector<std::pair<std::string, double>> Figures(const Latencies& times) {
  if (times.count() == 0) return {};
  constexpr std::array<std::pair<const char*, double>, 6> kPercentiles = {
      {{"min", 0},
       {"p50", 50},
       {"p90", 90},
       {"p95", 95},
       {"p99", 99},
       {"max", 100}}};
  std::vector<std::pair<std::string, double>> figures = {
      {"mean", times.Mean() * 1e3}};
  for (const auto& [name, percent] : kPercentiles) {
    figures.emplace_back(name, times.Percentile(percent) * 1e3);
  }
  return figures;
}

std::string AsJson(const LoadResult& result) {
  std::string latencies;
  for (const auto& [name, milliseconds] : Figures(result.latencies)) {
    absl::StrAppend(&latencies, latencies.empty() ? "" : ", ", JsonString(name),
                    ": ", milliseconds);
  }
  std::string errors;
  for (const auto& [code, kind] : result.failures) {
    absl::StrAppend(&errors, errors.empty() ? "" : ", ",
                    JsonString(absl::StatusCodeToString(code)), ": ",
                    kind.count);
  }
  return absl::StrFormat(
      R"({"succeeded": %d, "seconds": %g, "per_second": %g, )"
      R"("latency_ms": {%s}, "errors": {%s}, "unsent": %d})"
      "\n",
      result.latencies.count(), result.seconds, Throughput(result), latencies,
      errors, result.unsent);
}

Rows AsRows(const LoadPlan& plan, const LoadResult& result) {
  const std::string loop =
      plan.rate == 0
          ? "closed loop,"
          : absl::StrCat("open loop, ", plan.rate, " a second, at most");
  Rows rows = {
      {"Load", absl::StrCat(loop, " ", plan.concurrency, " in flight")},
      {"Succeeded", absl::StrFormat("%d in %.2f s", result.latencies.count(),
                                    result.seconds)},
      {"Throughput",
       absl::StrFormat("%.1f requests a second", Throughput(result))}};
  for (const auto& [name, milliseconds] : Figures(result.latencies)) {
    rows.push_back(
        {"Latency " + name, absl::StrFormat("%.3f ms", milliseconds)});
  }
  for (const auto& [code, kind] : result.failures) {
    rows.push_back(
        {"Failed", absl::StrCat(kind.count, " ", absl::StatusCodeToString(code),
                                ", first: ", kind.first_message)});
  }
  if (result.unsent > 0) {
    rows.push_back(
        {"Not sent",
         absl::StrCat(result.unsent, ": answers did not keep up with --rate")});
  }
  return rows;
}

}  // namespace

void Latencies::Add(double seconds) {
  const double logarithm = std::log(std::max(seconds, 1e-9));
  Bucket& bucket = buckets_[static_cast<int>(std::floor(logarithm * 1000))];
  ++bucket.count;
  bucket.longest = std::max(bucket.longest, seconds);
  ++count_;
  sum_ += seconds;
}

double Latencies::Percentile(double percent) const {
  const double rank = percent * static_cast<double>(count_) / 100;
  int64_t seen = 0;
  for (const auto& [index, bucket] : buckets_) {
    seen += bucket.count;
    if (static_cast<double>(seen) >= rank) return bucket.longest;
  }
  return 0;
}

LoadResult ApplyLoad(const LoadPlan& plan, const Request& request) {
  Load load(plan, request);
  // The clock starts once every thread exists.
  std::latch started(1);
  std::vector<std::jthread> threads;
  const absl::Status status = CatchExceptions([&] {
    for (int i = 0; i < plan.concurrency; ++i) {
      threads.emplace_back([&] {
        started.wait();
        load.SendUntilTheEnd();
      });
    }
    return absl::OkStatus();
  });
  load.Start();
  started.count_down();
  const auto missing = plan.concurrency - std::ssize(threads);
  threads.clear();
  LoadResult result = load.Finish();
  if (!status.ok()) {
    result.failures[absl::StatusCode::kResourceExhausted] = {
        missing, absl::StrCat("cannot start a thread: ", status.message())};
  }
  return result;
}

absl::Status MeasureLoad(const Options& options, const std::string& what,
                         const Request& request) {
  RETURN_IF_ERROR(request());
  LoadPlan plan{.rate = options.rate, .seconds = options.seconds};
  if (options.rate > 0 && options.remote) {
    plan.concurrency = kOpenLoopConcurrency;
  }
  if (options.concurrency > 0) plan.concurrency = options.concurrency;

  const LoadResult result = ApplyLoad(plan, request);
  std::cout << (options.json ? AsJson(result)
                             : Printable(options.model + ": " + what) + "\n" +
                                   Table(AsRows(plan, result)));
  int64_t failed = 0;
  for (const auto& [code, kind] : result.failures) failed += kind.count;
  if (failed == 0) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat(
      failed, " of ", failed + result.latencies.count(), " requests failed"));
}

}  // namespace inferry::cli
