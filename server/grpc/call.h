// What all of gRPC's calls have in common.

#ifndef SERVER_GRPC_CALL_H_
#define SERVER_GRPC_CALL_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "grpcpp/generic/async_generic_service.h"
#include "server/admission/limits.h"
#include "server/admission/read_gate.h"
#include "server/admission/reception.h"
#include "server/grpc/methods.h"
#include "server/grpc/open_calls.h"

namespace inferry {

// Each must outlive the calls.
struct CallSite {
  const Limits& limits;
  Reception& reception;
  const Tasks& tasks;
  ReadGate& gate;
  OpenCalls& calls;
};

// Thread-safe. Exactly one owner ends it.
class Call : public grpc::ServerGenericBidiReactor,
             public OpenCall,
             public std::enable_shared_from_this<Call> {
 public:
  Call(grpc::GenericCallbackServerContext& context, const GrpcMethod& method,
       const CallSite& site)
      : context_(context), method_(method), site_(site) {}

  // Refuses it, or calls Serve. It then lives until gRPC is done with it.
  void Start();

  void OnPhase(Phase /*phase*/) override {}
  void OnTick(Clock::time_point now) override;
  void OnCancel() override { *is_cancelled_ = true; }
  void OnDone() final;
  bool is_probe() const final { return method_.access == Access::kProbe; }

 protected:
  virtual void Serve(TicketPtr ticket) = 0;
  // All has been sent, or never will be.
  virtual void OnEnded() {}

  const GrpcMethod& method() const { return method_; }
  const CallSite& site() const { return site_; }
  std::mutex& mutex() { return mutex_; }
  bool IsCancelled() const { return context_.IsCancelled(); }
  // Why a read or a write has failed.
  absl::Status Interruption() const {
    return has_stalled_ ? Stalled() : CancelledByCaller();
  }

  absl::string_view Header(absl::string_view name) const;
  TicketPtr NewTicket() const;
  // For the one ticket of a call, whose trailers then tell of its time.
  void Close(Ticket& ticket, const absl::Status& status);
  // Closes the ticket too.
  void Fail(Ticket& ticket, const absl::Status& status);

  // These need mutex().
  // Cuts the call unless this is called again in time: a message of `bytes` is
  // on its way in or out, and its client may have stalled.
  void AwaitTransfer(size_t bytes = 0);
  void AwaitNoTransfer() { stalls_at_ = Clock::time_point::max(); }

 private:
  grpc::GenericCallbackServerContext& context_;
  const GrpcMethod& method_;
  const CallSite& site_;
  // Shared with the tickets, which may outlive the call and its context.
  const std::shared_ptr<std::atomic<bool>> is_cancelled_ =
      std::make_shared<std::atomic<bool>>(false);
  std::mutex mutex_;
  Clock::time_point stalls_at_ = Clock::time_point::max();
  std::atomic<bool> has_stalled_ = false;
  bool is_done_ = false;
};

std::shared_ptr<Call> MakeUnaryCall(grpc::GenericCallbackServerContext& context,
                                    const GrpcMethod& method,
                                    const CallSite& site);

// Works on several messages at once, so that they can share batches, and
// answers in their order. Stops reading while too many answers are owed, or the
// server is crowded. When the server stops, it answers what it has read and
// ends with UNAVAILABLE; when its token is revoked, with UNAUTHENTICATED.
std::shared_ptr<Call> MakeStreamCall(
    grpc::GenericCallbackServerContext& context, const GrpcMethod& method,
    const CallSite& site);

// Ends when the server stops, so that it does not hold up the exit. Its handler
// must answer at once.
std::shared_ptr<Call> MakeWatchCall(grpc::GenericCallbackServerContext& context,
                                    const GrpcMethod& method,
                                    const CallSite& site);

// With a message that every client can receive.
grpc::Status ToGrpcStatus(const absl::Status& status);

}  // namespace inferry

#endif  // SERVER_GRPC_CALL_H_
