#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "server/grpc/call.h"
#include "server/tasks/tasks.h"

namespace inferry {
namespace {

// Lets a request be refused unread where the server has several models.
constexpr absl::string_view kModelHeader = "inferry-model-bin";

class UnaryCall final : public Call {
 public:
  using Call::Call;

  void OnReadDone(bool ok) override {
    {
      const std::lock_guard lock(mutex());
      AwaitNoTransfer();
    }
    const auto self = shared_from_this();
    const size_t bytes = ok ? request_.Length() : 0;
    if (ok) {
      method().handler(
          request_, ticket_,
          [this, self](const absl::Status& status, grpc::ByteBuffer response) {
            Answer(status, response);
          });
      request_.Clear();
    } else {
      Fail(*ticket_, IsCancelled()
                         ? Interruption()
                         : Invalid("the call ended without a message"));
    }
    if (pass_) site().gate.Leave(*pass_, bytes);
  }

 private:
  void Serve(TicketPtr ticket) override {
    ticket_ = std::move(ticket);
    if (is_probe()) return Read();
    if (const std::optional<Task> task = method().task) {
      const absl::Status status = site().tasks.Screen(
          *task, std::string(Header(kModelHeader)), ticket_);
      if (!status.ok()) return Fail(*ticket_, status);
    }
    site().gate.Enter(ticket_, [this, self = shared_from_this()](
                                   const absl::StatusOr<ReadGate::Pass>& pass) {
      if (!pass.ok()) return Fail(*ticket_, pass.status());
      pass_ = *pass;
      Read();
    });
  }

  void OnEnded() override {
    if (!is_answered_) return;
    site().reception.Report(*ticket_,
                            IsCancelled() ? Interruption() : absl::OkStatus());
  }

  void Read() {
    const std::lock_guard lock(mutex());
    AwaitTransfer();
    StartRead(&request_);
  }

  void Answer(const absl::Status& status, grpc::ByteBuffer& response) {
    ticket_->memory.Set(status.ok() ? response.Length() : 0);
    if (!status.ok()) return Fail(*ticket_, status);
    is_answered_ = !is_probe();
    if (is_answered_) Close(*ticket_, status);
    response_.Swap(&response);
    {
      const std::lock_guard lock(mutex());
      AwaitTransfer(response_.Length());
    }
    StartWriteAndFinish(&response_, {}, grpc::Status::OK);
  }

  TicketPtr ticket_;
  std::atomic<bool> is_answered_ = false;
  std::optional<ReadGate::Pass> pass_;
  grpc::ByteBuffer request_;
  grpc::ByteBuffer response_;
};

}  // namespace

std::shared_ptr<Call> MakeUnaryCall(grpc::GenericCallbackServerContext& context,
                                    const GrpcMethod& method,
                                    const CallSite& site) {
  return std::make_shared<UnaryCall>(context, method, site);
}

}  // namespace inferry
