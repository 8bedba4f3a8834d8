// The refusal of a request that may well succeed a little later. Thread-safe.

#ifndef SERVER_BASE_OVERLOAD_H_
#define SERVER_BASE_OVERLOAD_H_

#include <chrono>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/base/clock.h"

namespace inferry {

struct Overload {
  enum Reason : uint8_t {
    kDeadline,
    kQueueTime,
    kQueueSize,
    kStatedQueueSize,  // The model's own max_queue_size.
    kMemory,
    kCalls,
  };

  Reason reason;
  std::chrono::milliseconds retry_after;
};

// For a metric's label.
const char* NameOf(Overload::Reason reason);

// For when there is no better guess.
inline constexpr std::chrono::milliseconds kDefaultRetryTime(100);

// ResourceExhausted. The hint is kept within 1 ms and a minute, and is in the
// message too.
absl::Status Overloaded(Overload::Reason reason, absl::string_view cause,
                        Clock::duration retry_after = kDefaultRetryTime);

// Unset unless `status` came from Overloaded, or is the ledger's "not now".
std::optional<Overload> OverloadOf(const absl::Status& status);

}  // namespace inferry

#endif  // SERVER_BASE_OVERLOAD_H_
