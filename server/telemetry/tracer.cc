#include "server/telemetry/tracer.h"

#include <cmath>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/status.h"
#include "server/base/log.h"
#include "server/telemetry/traceparent.h"

namespace inferry {
namespace {

constexpr std::chrono::milliseconds kTimeForLastExport(500);
constexpr std::chrono::milliseconds kRetryPause(500);
constexpr int kMostTries = 3;

// W3C promises that so many of a trace id's last digits are random.
constexpr int kRandomDigits = 14;

// From 0 up to 1. Every service that has the id finds the same.
double LotOf(const std::string& trace_id) {
  const uint64_t random = std::strtoull(
      &trace_id[trace_id.size() - kRandomDigits], nullptr, /*base=*/16);
  return std::ldexp(static_cast<double>(random), -4 * kRandomDigits);
}

}  // namespace

Tracer::Tracer(TraceOptions options, PostSpans post, Metrics& metrics)
    : options_(std::move(options)),
      post_(std::move(post)),
      metrics_(metrics),
      thread_([this] { Serve(); }) {}

Tracer::~Tracer() {
  gives_up_at_ = Clock::now() + kTimeForLastExport;
  const std::lock_guard lock(mutex_);
  is_stopping_ = true;
  changed_.notify_one();
}

bool Tracer::Samples(const std::string& traceparent,
                     const std::string& trace_id) {
  bool is_chosen = false;
  if (options_.follows_parent && !traceparent.empty()) {
    is_chosen = IsSampled(traceparent);
  } else if (options_.one_in) {
    is_chosen = *options_.one_in > 0 && offered_++ % *options_.one_in == 0;
  } else {
    is_chosen = options_.ratio >= 1 || LotOf(trace_id) < options_.ratio;
  }
  return is_chosen && sampled_++ < options_.most_traces;
}

std::string Tracer::Offer(const Ticket& ticket, Clock::time_point end) {
  const std::string& parent = ticket.traceparent;
  std::string trace_id =
      parent.empty() ? absl::StrCat(absl::Hex(RandomId(), absl::kZeroPad16),
                                    absl::Hex(RandomId(), absl::kZeroPad16))
                     : std::string(TraceIdOf(parent));
  if (!Samples(parent, trace_id)) return {};
  const size_t spans = CountSpans(ticket.timeline);
  TracedRequest request = {
      trace_id,          parent.empty() ? "" : std::string(ParentIdOf(parent)),
      ticket.tracestate, ticket.id,
      ticket.timeline,   end};
  const std::lock_guard lock(mutex_);
  // Else a large request could never be traced.
  if (!queue_.empty() && queued_spans_ + spans > options_.max_queued_spans) {
    metrics_.CountDroppedSpans(spans);
    return {};
  }
  queue_.push_back(std::move(request));
  queued_spans_ += spans;
  if (queued_spans_ >= options_.spans_per_export) changed_.notify_one();
  return trace_id;
}

void Tracer::Serve() {
  std::unique_lock lock(mutex_);
  while (!is_stopping_ ||
         (!queue_.empty() && Clock::now() < gives_up_at_.load())) {
    changed_.wait_for(lock, options_.export_delay, [this] {
      return is_stopping_ || queued_spans_ >= options_.spans_per_export;
    });
    std::vector<TracedRequest> batch;
    size_t spans = 0;
    for (; !queue_.empty() && spans < options_.spans_per_export;
         queue_.pop_front()) {
      spans += CountSpans(queue_.front().timeline);
      batch.push_back(std::move(queue_.front()));
    }
    queued_spans_ -= spans;
    lock.unlock();
    if (!batch.empty()) Export(batch, spans);
    batch.clear();
    lock.lock();
  }
}

void Tracer::Export(const std::vector<TracedRequest>& batch, size_t spans) {
  const absl::Status status = CatchExceptions([&] {
    const std::string body = EncodeSpans(batch, options_.resource);
    for (int tries = 1;; ++tries) {
      absl::Status posted =
          post_(body, [this] { return Clock::now() > gives_up_at_.load(); });
      std::unique_lock lock(mutex_);
      if (!absl::IsUnavailable(posted) || tries == kMostTries ||
          changed_.wait_for(lock, tries * kRetryPause,
                            [this] { return is_stopping_; }))
        return posted;
    }
  });
  if (!status.ok()) metrics_.CountDroppedSpans(spans);
  if (std::exchange(is_failing_, !status.ok()) == !status.ok()) return;
  if (status.ok()) return LogInfo("trace export has recovered");
  LogWarning(absl::StrCat("traces are dropped, because the collector at ",
                          WithoutSecrets(options_.collector.url),
                          " fails: ", status.message()));
}

}  // namespace inferry
