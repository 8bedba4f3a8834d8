// What every call goes through, whatever its protocol: before its body is read,
// and when it has its answer.

#ifndef SERVER_ADMISSION_RECEPTION_H_
#define SERVER_ADMISSION_RECEPTION_H_

#include <atomic>
#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/access/tokens.h"
#include "server/base/log.h"
#include "server/base/ticket.h"
#include "server/metrics/metrics.h"
#include "server/telemetry/slow_requests.h"
#include "server/telemetry/tracer.h"

namespace inferry {

inline constexpr const char* kRequestIdHeader = "x-request-id";
inline constexpr const char* kTimingHeader = "server-timing";

// A call's header of that lower-case name, or nothing.
using HeaderOf = absl::FunctionRef<absl::string_view(absl::string_view name)>;

// Thread-safe. What it is given must outlive it.
class Reception {
 public:
  // Failed calls are logged within a ration; with `logs_all`, every call is.
  // `tracer` may be null.
  Reception(const Tokens& tokens, MemoryBudget& budget, Metrics& metrics,
            SlowRequests& slow_requests, Tracer* tracer, bool logs_all);

  const Tokens& tokens() const { return tokens_; }
  MemoryBudget& budget() const { return budget_; }

  // `call` names it in the log.
  TicketPtr Open(absl::string_view call, HeaderOf header) const;
  absl::Status Authorize(Access access, HeaderOf header) const {
    return tokens_.Check(access, header("authorization"));
  }

  // For a call whose answer is ready. Counts the outcome, and leaves a failed
  // call with an id. Returns an inference's kTimingHeader, or else nothing.
  std::string Close(Ticket& ticket, const absl::Status& status);
  // After that, once the answer has been sent, or lost as `delivery` says. Logs
  // and traces the call. Only the code is told, since a message may quote the
  // request's values.
  void Report(Ticket& ticket, const absl::Status& delivery = absl::OkStatus());

 private:
  void SetOutcome(Ticket& ticket, absl::StatusCode code);

  const Tokens& tokens_;
  MemoryBudget& budget_;
  Metrics& metrics_;
  SlowRequests& slow_requests_;
  Tracer* const tracer_;
  const bool logs_all_;
  LogRation failures_;
  std::atomic<uint64_t> next_id_;
};

// `id` as it may go into a log or a header: printable ASCII, and not too long.
std::string CleanRequestId(absl::string_view id);

}  // namespace inferry

#endif  // SERVER_ADMISSION_RECEPTION_H_
