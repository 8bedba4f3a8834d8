// What follows one request through every layer of the server.

#ifndef SERVER_BASE_TICKET_H_
#define SERVER_BASE_TICKET_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "server/base/clock.h"
#include "server/base/memory_budget.h"
#include "server/base/timeline.h"

namespace inferry {

// Whether the caller still wants an answer.
struct Caller {
  // Cancelled, or DeadlineExceeded with `where` in its message, if it does not.
  absl::Status CheckWants(Clock::time_point now,
                          const char* where = "in the queue") const;

  Clock::time_point deadline = Clock::time_point::max();
  // May be empty. Called from any thread until the request has finished; it
  // must be quick and must not call the scheduler.
  std::function<bool()> cancelled;
  // What the request asks of its model's queue policy; 0 asks nothing.
  uint64_t priority = 0;  // 1 is the most urgent.
  uint64_t timeout_microseconds = 0;
  // Set by a stream, which sends less when told that the queue is crowded, and
  // so may wait longer than others. Called from any thread, as a job of the
  // request is submitted.
  std::function<void(bool is_crowded)> pace;

  // Set for a step that follows others of an accepted request. It is taken even
  // while the server stops.
  bool is_later_step = false;
  // It is one of several steps that start together.
  bool has_siblings = false;
};

// Where a job's time went, over all its batches.
struct JobTimes {
  Clock::duration queue = {};  // Until its first batch.
  Clock::duration input = {};
  Clock::duration run = {};
  Clock::duration output = {};
  bool was_admitted = false;
};

// While it lives, a model's queue expects a request that is still being read.
struct Announcement {
  Clock::time_point made;
};

// Thread-compatible: it belongs to whichever layer has the request.
struct Ticket {
  explicit Ticket(MemoryBudget& budget) : memory(budget) {}

  // Charge for the request once it has been read, and for its outputs. A
  // child's inputs are its parent's already.
  absl::Status HoldInputs(size_t bytes);
  absl::Status HoldOutput(size_t bytes);

  MemoryCharge memory;
  size_t request_bytes = 0;  // Where it may have inputs in shared memory too.
  Clock::time_point arrived = Clock::now();
  Caller caller;
  std::shared_ptr<const Announcement> announcement;
  // Set if a servable made this request of one of its members.
  std::shared_ptr<const Ticket> parent;
  // Stands for the caller's token. Empty without a valid one.
  std::string owner;
  // The same for all requests of a gRPC stream, and freed after the stream.
  std::shared_ptr<const void> stream;
  bool is_local = false;  // Whether it is known to come over loopback.
  JobTimes times;
  Timeline timeline = {.start = arrived};
  bool is_late = false;  // Dropped for its deadline.

  // For the log.
  std::string call;
  std::string id;  // The client's own, if it gave one.
  std::string traceparent;
  std::string tracestate;
};

using TicketPtr = std::shared_ptr<Ticket>;

// For a request that is made on behalf of `parent`. It has the same caller,
// deadline, priority, id and memory budget.
TicketPtr NewChildTicket(const TicketPtr& parent);

// For a request that has waited `since` then to be read or parsed. It is
// refused once half its time is gone: else, under overload, each would get its
// turn just too late to run.
absl::Status CheckWait(const Caller& caller, Clock::time_point since,
                       Clock::time_point now, Clock::duration max_queue_time);

absl::Status CancelledByCaller();
// For a call that is cut because its client stopped sending or receiving.
absl::Status Stalled();
// For a request with no deadline that has waited for --max-queue-ms.
absl::Status WaitedTooLong(Clock::duration waited);

// What a request gets once the server has begun to stop.
absl::Status ShuttingDown();

}  // namespace inferry

#endif  // SERVER_BASE_TICKET_H_
