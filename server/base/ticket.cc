#include "server/base/ticket.h"

#include <chrono>

#include "absl/strings/str_cat.h"
#include "server/base/overload.h"

namespace inferry {

absl::Status Caller::CheckWants(Clock::time_point now,
                                const char* where) const {
  if (now >= deadline)
    return absl::DeadlineExceededError(
        absl::StrCat("the deadline passed ", where));
  return cancelled && cancelled() ? CancelledByCaller() : absl::OkStatus();
}

absl::Status WaitedTooLong(Clock::duration waited) {
  return Overloaded(Overload::kQueueTime,
                    "the request has waited for --max-queue-ms", waited);
}

absl::Status CheckWait(const Caller& caller, Clock::time_point since,
                       Clock::time_point now, Clock::duration max_queue_time) {
  // Any thread may take this long to wake.
  constexpr std::chrono::milliseconds kNoWait(2);
  const Clock::duration waited = now - since;
  if (waited < kNoWait) return absl::OkStatus();
  if (caller.cancelled && caller.cancelled()) return CancelledByCaller();
  const bool has_deadline = caller.deadline != Clock::time_point::max();
  if (2 * waited <= (has_deadline ? caller.deadline - since : max_queue_time))
    return absl::OkStatus();
  return Overloaded(has_deadline ? Overload::kDeadline : Overload::kQueueTime,
                    "the server is overloaded: half of the request's timeout "
                    "passed before it could be read",
                    waited);
}

absl::Status Ticket::HoldInputs(size_t bytes) {
  // Its call, job and the like, so that tiny requests count too.
  constexpr size_t kBytesOfAnyRequest = 4 << 10;
  return parent != nullptr ? memory.Grow(kBytesOfAnyRequest)
                           : memory.Admit(bytes + kBytesOfAnyRequest);
}

absl::Status Ticket::HoldOutput(size_t bytes) {
  // The outputs, their message and its bytes all exist at once.
  constexpr size_t kCopiesOfAReply = 3;
  return memory.Grow(parent != nullptr ? bytes : kCopiesOfAReply * bytes);
}

TicketPtr NewChildTicket(const TicketPtr& parent) {
  auto child = std::make_shared<Ticket>(parent->memory.budget());
  child->parent = parent;
  child->caller = parent->caller;
  child->id = parent->id;
  child->timeline.read = child->arrived;
  return child;
}

absl::Status ShuttingDown() {
  return absl::UnavailableError("the server is shutting down");
}

absl::Status Stalled() {
  return absl::DeadlineExceededError("the client stalled");
}

absl::Status CancelledByCaller() {
  return absl::CancelledError("the caller cancelled the request");
}

}  // namespace inferry
