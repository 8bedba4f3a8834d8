// The server's phase, and the calls that must hear of it.

#ifndef SERVER_GRPC_OPEN_CALLS_H_
#define SERVER_GRPC_OPEN_CALLS_H_

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "server/base/clock.h"

namespace inferry {

// In the order that a server goes through them.
enum class Phase : uint8_t { kLoading, kServing, kStopping };

class OpenCall {
 public:
  virtual ~OpenCall() = default;

  // Called once it is added and at each change, from any thread. A phase may
  // come twice or after a later one, and may come after the call has ended.
  virtual void OnPhase(Phase phase) = 0;
};

// Owns each call from its start until gRPC is done with it. Thread-safe.
class OpenCalls {
 public:
  Phase phase() const;
  void SetPhase(Phase phase);

  void Add(const std::shared_ptr<OpenCall>& call);
  // May destroy the call.
  void Remove(const OpenCall* call);

  // Returns when no call is open, or after `limit`.
  void AwaitNone(Clock::duration limit);

 private:
  mutable std::mutex mutex_;
  std::condition_variable none_open_;
  Phase phase_ = Phase::kLoading;
  std::map<const OpenCall*, std::shared_ptr<OpenCall>> calls_;
};

}  // namespace inferry

#endif  // SERVER_GRPC_OPEN_CALLS_H_
