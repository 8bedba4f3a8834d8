// What the server allows its clients. Plain values.

#ifndef SERVER_ADMISSION_LIMITS_H_
#define SERVER_ADMISSION_LIMITS_H_

#include <chrono>
#include <cstddef>

#include "engine/base/ledger.h"
#include "server/base/clock.h"

namespace inferry {

// What gRPC buffers of a call that is not being read: HTTP/2's first window.
inline constexpr size_t kUnreadCallBytes = 64 << 10;

struct Limits {
  // Fills in those that are 0 for a process that may have `memory` bytes and
  // `open_files` descriptors.
  void Complete(size_t memory, size_t open_files);

  // What gRPC may hold of messages that no handler has seen, beside the budget.
  size_t grpc_allowance() const;

  Ledger::Options ForLedger(size_t memory, bool serves_grpc) const;

  size_t http_body_bytes() const {
    return max_http_body_bytes > 0 ? max_http_body_bytes : max_request_bytes;
  }

  size_t memory_budget = 0;
  size_t max_request_bytes = 0;
  size_t max_http_body_bytes = 0;  // If set, it stands in for that over HTTP.
  size_t max_run_bytes = 0;
  size_t max_calls = 0;  // Open ones, over gRPC.
  size_t max_http_connections = 0;
  // For each HTTP port's connections that have made no real request.
  size_t standing_room = 0;

  // Each port's share of the descriptors, as in ListenPort::descriptor_ceiling.
  // A flood on one leaves room for the next, and the last for files.
  size_t grpc_ceiling = 0;
  size_t http_ceiling = 0;
  size_t metrics_ceiling = 0;

  Clock::duration max_queue_time = std::chrono::seconds(10);
  // For a connection with nothing to do, or a message that does not move.
  Clock::duration idle_time = std::chrono::minutes(2);
  Clock::duration idle_stream_time = std::chrono::hours(1);
  // Then a gRPC client is asked to connect anew. Zero is never.
  Clock::duration max_connection_time = {};
  // After that, its calls have this long. Zero is for ever.
  Clock::duration connection_grace_time = {};
};

}  // namespace inferry

#endif  // SERVER_ADMISSION_LIMITS_H_
