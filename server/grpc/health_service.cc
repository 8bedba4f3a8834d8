#include <algorithm>
#include <memory>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "server/base/text.h"
#include "server/batching/batcher.h"
#include "server/grpc/reactors.h"
#include "server/grpc/services.h"

namespace inferry {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

bool IsKnown(const std::string& service) {
  return service.empty() || service == "inferry.v1.Predictor" ||
         service == "inferry.v1.ObjectDetector" ||
         service == "inferry.v1.Models" || service == kProtocolServiceName;
}

HealthCheckResponse::ServingStatus StatusOf(bool ready) {
  return ready ? HealthCheckResponse::SERVING
               : HealthCheckResponse::NOT_SERVING;
}

// Ends when the server stops, so that it does not hold up the exit.
class WatchCall : public grpc::ServerWriteReactor<HealthCheckResponse>,
                  public OpenCall {
 public:
  WatchCall(bool known, OpenCalls& calls) : known_(known), calls_(calls) {}

  void OnPhase(Phase phase) override {
    Update([&] { phase_ = std::max(phase_, phase); });
  }

  void OnWriteDone(bool ok) override {
    Update([&] {
      writing_ = false;
      gone_ |= !ok;
    });
  }

  void OnCancel() override {
    Update([&] { gone_ = true; });
  }

  void OnDone() override { calls_.Remove(this); }

 private:
  template <typename Change>
  void Update(const Change& change) {
    const std::lock_guard lock(mutex_);
    change();
    if (writing_ || finished_) return;
    const auto status = known_ ? StatusOf(phase_ == Phase::kServing)
                               : HealthCheckResponse::SERVICE_UNKNOWN;
    if (!gone_ && status != sent_.status()) {
      writing_ = true;
      sent_.set_status(status);
      StartWrite(&sent_);
    } else if (gone_ || phase_ == Phase::kStopping) {
      finished_ = true;
      Finish(ToGrpcStatus(ShuttingDown()));
    }
  }

  const bool known_;
  OpenCalls& calls_;
  std::mutex mutex_;
  Phase phase_ = Phase::kLoading;
  HealthCheckResponse sent_;
  bool writing_ = false;
  bool gone_ = false;
  bool finished_ = false;
};

class HealthService : public grpc::health::v1::Health::CallbackService {
 public:
  HealthService(const Control& control, OpenCalls& calls)
      : control_(control), calls_(calls) {}

  grpc::ServerUnaryReactor* Check(grpc::CallbackServerContext* context,
                                  const HealthCheckRequest* request,
                                  HealthCheckResponse* response) override {
    if (!IsKnown(request->service())) {
      return FinishNow(context,
                       absl::NotFoundError(absl::StrCat(
                           "there is no service ", Quoted(request->service()),
                           "; leave it empty for the whole server")));
    }
    response->set_status(StatusOf(control_.IsReady()));
    return FinishNow(context, absl::OkStatus());
  }

  grpc::ServerWriteReactor<HealthCheckResponse>* Watch(
      grpc::CallbackServerContext* /*context*/,
      const HealthCheckRequest* request) override {
    const auto call =
        std::make_shared<WatchCall>(IsKnown(request->service()), calls_);
    calls_.Add(call);
    return call.get();
  }

 private:
  const Control& control_;
  OpenCalls& calls_;
};

}  // namespace

ServicePtr MakeHealthService(const Control& control, OpenCalls& calls) {
  return std::make_unique<HealthService>(control, calls);
}

}  // namespace inferry
