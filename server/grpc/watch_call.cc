#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "server/base/ticket.h"
#include "server/grpc/call.h"

namespace inferry {
namespace {

// It is kept and parsed again and again, and needs no token.
constexpr size_t kMaxRequestBytes = 4 << 10;

std::string TextOf(const grpc::ByteBuffer& bytes) {
  grpc::Slice slice;
  if (!bytes.DumpToSingleSlice(&slice).ok()) return {};
  return {slice.begin(), slice.end()};
}

class WatchCall final : public Call {
 public:
  using Call::Call;

  void OnPhase(Phase /*phase*/) override {
    Update([] {});
  }

  void OnTick(Clock::time_point now) override {
    Call::OnTick(now);
    Update([] {});
  }

  void OnReadDone(bool ok) override { OnWriteDone(ok); }

  void OnWriteDone(bool ok) override {
    Update([&] {
      AwaitNoTransfer();
      is_busy_ = false;
      is_gone_ |= !ok;
    });
  }

  void OnCancel() override {
    Call::OnCancel();
    Update([&] { is_gone_ = true; });
  }

 private:
  void Serve(TicketPtr ticket) override {
    const std::lock_guard lock(mutex());
    ticket_ = std::move(ticket);
    AwaitTransfer();
    StartRead(&request_);
  }

  template <typename Change>
  void Update(const Change& change) {
    const std::lock_guard lock(mutex());
    change();
    if (is_busy_) return;
    // Read first, so that the last answer is from this phase.
    const bool is_stopping = site().calls.phase() == Phase::kStopping;
    absl::Status status = is_gone_ ? CancelledByCaller() : Ask();
    if (status.ok() && sent_ != TextOf(response_)) {
      sent_ = TextOf(response_);
      is_busy_ = true;
      AwaitTransfer();
      return StartWrite(&response_);
    }
    if (is_stopping) status.Update(ShuttingDown());
    if (status.ok()) return;
    is_busy_ = true;
    Fail(*ticket_, status);
  }

  absl::Status Ask() {
    if (request_.Length() > kMaxRequestBytes)
      return Invalid("the request exceeds ", kMaxRequestBytes, " bytes");
    absl::Status result;
    grpc::ByteBuffer request = request_;
    method().handler(
        request, ticket_,
        [&](const absl::Status& status, grpc::ByteBuffer response) {
          result = status;
          response_.Swap(&response);
        });
    return result;
  }

  TicketPtr ticket_;
  grpc::ByteBuffer request_;
  grpc::ByteBuffer response_;
  std::optional<std::string> sent_;
  bool is_busy_ = true;  // Reading, writing or finishing.
  bool is_gone_ = false;
};

}  // namespace

std::shared_ptr<Call> MakeWatchCall(grpc::GenericCallbackServerContext& context,
                                    const GrpcMethod& method,
                                    const CallSite& site) {
  return std::make_shared<WatchCall>(context, method, site);
}

}  // namespace inferry
