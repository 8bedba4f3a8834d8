#include "server/grpc/reactors.h"

#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "server/base/text.h"
#include "server/batching/batcher.h"

namespace inferry {
namespace {

// A stream reads no more while this many messages, or bytes of requests and
// responses, are between being read and being written.
constexpr size_t kStreamWindowMessages = 32;
constexpr size_t kStreamWindowBytes = size_t{64} << 20;

Caller CallerOf(const grpc::CallbackServerContext* context) {
  Caller caller{.cancelled = [context] { return context->IsCancelled(); }};
  // No deadline is the clock's last instant, which must not be added to.
  const auto left = context->deadline() - std::chrono::system_clock::now();
  if (left < std::chrono::years(1)) caller.deadline = Clock::now() + left;
  return caller;
}

class UnaryCall : public grpc::ServerUnaryReactor, public OpenCall {
 public:
  explicit UnaryCall(OpenCalls& calls) : calls_(calls) {}

  void OnPhase(Phase /*phase*/) override {}
  void OnDone() override { calls_.Remove(this); }
  // As gRPC's own default reactor does. OnDone never waits, and otherwise each
  // call would wake another thread just for it.
  bool InternalInlineable() override { return true; }

 private:
  OpenCalls& calls_;
};

class StreamCall : public ByteStream,
                   public OpenCall,
                   public std::enable_shared_from_this<StreamCall> {
 public:
  StreamCall(Caller caller, const MessageHandler& handler, OpenCalls& calls)
      : caller_(std::move(caller)), handler_(handler), calls_(calls) {}

  void OnPhase(Phase phase) override {
    const std::lock_guard lock(mutex_);
    if (phase == Phase::kStopping) StopReading(ShuttingDown());
    Advance();
  }

  void OnReadDone(bool ok) override {
    std::unique_lock lock(mutex_);
    if (!ok) StopReading(absl::OkStatus());
    if (ending_) return Advance();
    grpc::ByteBuffer request;
    request.Swap(&incoming_);
    Slot* slot = &slots_.emplace_back(Slot{.bytes = request.Length()});
    window_bytes_ += slot->bytes;
    lock.unlock();

    handler_(request, caller_,
             [self = shared_from_this(), slot](const absl::Status& /*status*/,
                                               grpc::ByteBuffer response) {
               self->OnResponse(*slot, response);
             });

    lock.lock();
    reading_ = false;
    Advance();
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    writing_ = false;
    PopSlot();
    if (!ok) {
      broken_ = true;
      StopReading(absl::CancelledError("the client has gone"));
    }
    Advance();
  }

  void OnDone() override { calls_.Remove(this); }

 private:
  struct Slot {
    size_t bytes = 0;
    std::optional<grpc::ByteBuffer> response;
  };

  void OnResponse(Slot& slot, grpc::ByteBuffer& response) {
    const std::lock_guard lock(mutex_);
    window_bytes_ += response.Length() - slot.bytes;
    slot.bytes = response.Length();
    slot.response.emplace().Swap(&response);
    Advance();
  }

  // The rest need mutex_.

  void StopReading(const absl::Status& status) {
    if (!ending_) ending_ = status;
  }

  void PopSlot() {
    window_bytes_ -= slots_.front().bytes;
    slots_.pop_front();
  }

  bool NextIsAnswered() const {
    return !slots_.empty() && slots_.front().response;
  }

  // Starts whatever can start.
  void Advance() {
    if (finished_) return;
    while (broken_ && NextIsAnswered()) PopSlot();
    if (!writing_ && NextIsAnswered()) {
      writing_ = true;
      StartWrite(&*slots_.front().response);
    }
    if (ending_) {
      finished_ = slots_.empty();
      if (finished_) Finish(ToGrpcStatus(*ending_));
    } else if (!reading_ && slots_.size() < kStreamWindowMessages &&
               window_bytes_ < kStreamWindowBytes) {
      reading_ = true;
      StartRead(&incoming_);
    }
  }

  const Caller caller_;
  const MessageHandler& handler_;
  OpenCalls& calls_;

  std::mutex mutex_;
  grpc::ByteBuffer incoming_;
  std::deque<Slot> slots_;  // One for each message read but not yet answered.
  size_t window_bytes_ = 0;
  std::optional<absl::Status> ending_;  // Set once no more will be read.
  bool reading_ = false;
  bool writing_ = false;
  bool broken_ = false;
  bool finished_ = false;
};

}  // namespace

grpc::ServerUnaryReactor* ServeUnary(grpc::CallbackServerContext* context,
                                     const grpc::ByteBuffer* request,
                                     grpc::ByteBuffer* response,
                                     const MessageHandler& handler,
                                     OpenCalls& calls) {
  const auto call = std::make_shared<UnaryCall>(calls);
  calls.Add(call);
  handler(*request, CallerOf(context),
          [call, response](const absl::Status& status, grpc::ByteBuffer bytes) {
            response->Swap(&bytes);
            call->Finish(ToGrpcStatus(status));
          });
  return call.get();
}

ByteStream* ServeStream(grpc::CallbackServerContext* context,
                        const MessageHandler& handler, OpenCalls& calls) {
  const auto call =
      std::make_shared<StreamCall>(CallerOf(context), handler, calls);
  calls.Add(call);
  return call.get();
}

grpc::ServerUnaryReactor* FinishNow(grpc::CallbackServerContext* context,
                                    const absl::Status& status) {
  grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
  reactor->Finish(ToGrpcStatus(status));
  return reactor;
}

grpc::Status ToGrpcStatus(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), ErrorText(status)};
}

}  // namespace inferry
