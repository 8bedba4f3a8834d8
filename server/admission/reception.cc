#include "server/admission/reception.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "server/base/overload.h"
#include "server/telemetry/traceparent.h"

namespace inferry {
namespace {

constexpr size_t kMaxIdBytes = 128;
constexpr size_t kMaxCallBytes = 200;
constexpr size_t kMaxTracestateBytes = 512;

double Milliseconds(Clock::duration time) {
  return std::round(Seconds(time) * 1e6) / 1e3;
}

void AddStageFields(const StageBreakdown& stages,
                    std::vector<LogField>& fields) {
  constexpr std::array kKeys = {"read_ms",   "queue_ms",   "load_ms",
                                "decode_ms", "compute_ms", "reply_ms"};
  static_assert(kKeys.size() == kStageNames.size());
  for (size_t i = 0; i < kKeys.size(); ++i)
    fields.emplace_back(kKeys[i], Milliseconds(stages.totals[i]));
  if (stages.batches == 0) return;
  fields.emplace_back("batch", absl::StrCat(stages.longest_batch.id));
  fields.emplace_back("batch_size",
                      static_cast<double>(stages.longest_batch.size));
  if (stages.batches > 1)
    fields.emplace_back("batches", static_cast<double>(stages.batches));
}

}  // namespace

std::string CleanRequestId(absl::string_view id) {
  std::string clean(id.substr(0, kMaxIdBytes));
  std::ranges::replace_if(clean, std::not_fn(absl::ascii_isprint), '?');
  return clean;
}

Reception::Reception(const Tokens& tokens, MemoryBudget& budget,
                     Metrics& metrics, SlowRequests& slow_requests,
                     Tracer* tracer, bool logs_all)
    : tokens_(tokens),
      budget_(budget),
      metrics_(metrics),
      slow_requests_(slow_requests),
      tracer_(tracer),
      logs_all_(logs_all),
      next_id_(RandomId()) {}

TicketPtr Reception::Open(absl::string_view call, HeaderOf header) const {
  auto ticket = std::make_shared<Ticket>(budget_);
  ticket->call = std::string(call.substr(0, kMaxCallBytes));
  ticket->id = CleanRequestId(header(kRequestIdHeader));
  ticket->traceparent = std::string(ValidTraceparent(header("traceparent")));
  if (!ticket->traceparent.empty()) {
    const absl::string_view state = header("tracestate");
    if (state.size() <= kMaxTracestateBytes &&
        std::ranges::all_of(state, absl::ascii_isprint))
      ticket->tracestate = std::string(state);
  }
  ticket->owner = tokens().Identify(header("authorization"));
  return ticket;
}

void Reception::SetOutcome(Ticket& ticket, absl::StatusCode code) {
  ticket.timeline.code = code;
  if ((logs_all_ || code != absl::StatusCode::kOk) && ticket.id.empty())
    ticket.id = absl::StrCat(absl::Hex(next_id_++, absl::kZeroPad16));
}

std::string Reception::Close(Ticket& ticket, const absl::Status& status) {
  const Clock::time_point now = Clock::now();
  if (const std::optional<Overload> overload = OverloadOf(status)) {
    metrics_.CountRefusal(overload->reason);
  } else if (ticket.times.was_admitted &&
             (ticket.is_late || now > ticket.caller.deadline)) {
    metrics_.CountLate();
  }
  SetOutcome(ticket, status.code());
  Timeline& timeline = ticket.timeline;
  if (timeline.task == nullptr) return "";
  if (timeline.answered < timeline.start) timeline.answered = now;
  return ServerTiming(StageBreakdown(timeline, now));
}

void Reception::Report(Ticket& ticket, const absl::Status& delivery) {
  if (ticket.timeline.code == absl::StatusCode::kOk)
    SetOutcome(ticket, delivery.code());
  const Clock::time_point now = Clock::now();
  const bool is_inference = ticket.timeline.task != nullptr;
  std::string trace_id;
  if (is_inference) {
    if (tracer_ != nullptr) trace_id = tracer_->Offer(ticket, now);
    slow_requests_.Offer(ticket, trace_id, now);
  }
  const bool is_ok = ticket.timeline.code == absl::StatusCode::kOk;
  if (is_ok && !logs_all_) return;
  const std::optional<int64_t> left_out = logs_all_ ? 0 : failures_.Take(now);
  if (!left_out) return;
  std::vector<LogField> fields = {
      {"request_id", ticket.id},
      {"traceparent", ticket.traceparent},
      {"trace_id", trace_id},
      {"call", ticket.call},
      {"model", ticket.timeline.model},
      {"version", ticket.timeline.version},
      {"code", absl::StatusCodeToString(ticket.timeline.code)},
      {"ms", Milliseconds(now - ticket.arrived)}};
  if (is_inference)
    AddStageFields(StageBreakdown(ticket.timeline, now), fields);
  if (*left_out > 0)
    fields.emplace_back("lines_left_out", static_cast<double>(*left_out));
  Log(LogLevel::kInfo, is_ok ? "answered" : "failed", fields);
}

}  // namespace inferry
