#include <algorithm>
#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "server/base/ticket.h"
#include "server/grpc/call.h"

namespace inferry {
namespace {

// A stream reads no more while this many messages, or bytes of requests and
// responses, are between being read and being written.
constexpr size_t kWindowMessages = 32;
constexpr size_t kWindowBytes = size_t{64} << 20;
constexpr size_t kWindowsInBudget = 8;

class StreamCall final : public Call {
 public:
  using Call::Call;

  void OnPhase(Phase phase) override {
    if (phase != Phase::kStopping) return;
    const std::lock_guard lock(mutex());
    StopReading(ShuttingDown());
    Advance();
  }

  void OnTick(Clock::time_point now) override {
    Call::OnTick(now);
    const std::lock_guard lock(mutex());
    if (EndIfRevoked()) return Advance();
    if (!slots_.empty() || now - last_answer_ < site().limits.idle_stream_time)
      return;
    StopReading(absl::UnavailableError(
        "the stream was idle for the server's --idle-stream-secs"));
    Advance();
  }

  void OnReadDone(bool ok) override {
    std::unique_lock lock(mutex());
    if (!ok) StopReading(absl::OkStatus());
    if (ending_ || EndIfRevoked()) return Advance();
    const TicketPtr ticket = NewTicket();
    ticket->stream = identity_;
    ticket->caller.pace = [this](bool crowded) { is_crowded_ = crowded; };
    Slot* slot = &slots_.emplace_back(Slot{ticket, incoming_.Length()});
    window_bytes_ += slot->bytes;
    lock.unlock();

    method().handler(
        incoming_, ticket,
        [this, self = shared_from_this(), slot](const absl::Status& status,
                                                grpc::ByteBuffer response) {
          OnResponse(*slot, status, response);
        });
    incoming_.Clear();

    lock.lock();
    is_reading_ = false;
    Advance();
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex());
    is_writing_ = false;
    AwaitNoTransfer();
    if (!ok) {
      is_broken_ = true;
      StopReading(CancelledByCaller());
    }
    PopSlot();
    Advance();
  }

 private:
  struct Slot {
    TicketPtr ticket;
    size_t bytes = 0;
    std::optional<grpc::ByteBuffer> response;
  };

  void Serve(TicketPtr /*ticket*/) override {
    const bool is_stopping = site().calls.phase() == Phase::kStopping;
    const std::lock_guard lock(mutex());
    is_over_ = false;
    if (is_stopping) StopReading(ShuttingDown());
    Advance();
  }

  void OnResponse(Slot& slot, const absl::Status& status,
                  grpc::ByteBuffer& response) {
    slot.ticket->memory.Set(response.Length());
    site().reception.Close(*slot.ticket, status);
    const std::lock_guard lock(mutex());
    // An error that no response can carry ends the stream.
    if (!response.Valid()) StopReading(status);
    window_bytes_ += response.Length() - slot.bytes;
    slot.bytes = response.Length();
    slot.response.emplace().Swap(&response);
    Advance();
  }

  // The rest need mutex().

  void StopReading(const absl::Status& status) {
    if (!ending_) ending_ = status;
  }

  // Whether it has just stopped reading, because its token is no longer valid.
  bool EndIfRevoked() {
    if (is_over_ || ending_) return false;
    const Tokens& tokens = site().reception.tokens();
    const uint64_t revision = tokens.revision();
    if (std::exchange(token_revision_, revision) == revision ||
        tokens.Check(method().access, Header("authorization")).ok())
      return false;
    const absl::Status revoked =
        absl::UnauthenticatedError("the stream's token has been revoked");
    const TicketPtr ticket = NewTicket();
    site().reception.Close(*ticket, revoked);
    site().reception.Report(*ticket);
    StopReading(revoked);
    return true;
  }

  void PopSlot() {
    site().reception.Report(*slots_.front().ticket,
                            is_broken_ ? Interruption() : absl::OkStatus());
    window_bytes_ -= slots_.front().bytes;
    slots_.pop_front();
    last_answer_ = Clock::now();
  }

  grpc::ByteBuffer* NextResponse() {
    if (slots_.empty()) return nullptr;
    std::optional<grpc::ByteBuffer>& response = slots_.front().response;
    return response ? &*response : nullptr;
  }

  bool HasRoom() const {
    if (slots_.empty()) return true;
    const MemoryBudget& budget = site().reception.budget();
    return !is_crowded_ && budget.used() < budget.size() / 2 &&
           slots_.size() < kWindowMessages &&
           window_bytes_ <
               std::min(kWindowBytes, budget.size() / kWindowsInBudget);
  }

  // Starts whatever can start.
  void Advance() {
    if (is_over_) return;
    while (NextResponse() != nullptr &&
           (is_broken_ || !NextResponse()->Valid())) {
      PopSlot();
    }
    if (grpc::ByteBuffer* next = NextResponse();
        next != nullptr && !is_writing_) {
      is_writing_ = true;
      AwaitTransfer(next->Length());
      StartWrite(next);
    }
    if (ending_) {
      is_over_ = slots_.empty();
      if (is_over_) Finish(ToGrpcStatus(*ending_));
    } else if (!is_reading_ && HasRoom()) {
      is_reading_ = true;
      StartRead(&incoming_);
    }
  }

  const std::shared_ptr<const void> identity_ = std::make_shared<char>();
  grpc::ByteBuffer incoming_;
  std::deque<Slot> slots_;  // One for each message read but not yet answered.
  size_t window_bytes_ = 0;
  uint64_t token_revision_ = 0;  // At the last check.
  std::atomic<bool> is_crowded_ = false;
  Clock::time_point last_answer_ = Clock::now();
  std::optional<absl::Status> ending_;  // Set once no more will be read.
  bool is_reading_ = false;
  bool is_writing_ = false;
  bool is_broken_ = false;
  bool is_over_ = true;  // Until it is served, too.
};

}  // namespace

std::shared_ptr<Call> MakeStreamCall(
    grpc::GenericCallbackServerContext& context, const GrpcMethod& method,
    const CallSite& site) {
  return std::make_shared<StreamCall>(context, method, site);
}

}  // namespace inferry
