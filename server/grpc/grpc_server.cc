#include "server/grpc/grpc_server.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "engine/base/status.h"
#include "google/protobuf/stubs/logging.h"
#include "grpc/support/log.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/base/log.h"
#include "server/base/text.h"
#include "server/grpc/call.h"
#include "server/grpc/intake.h"
#include "server/grpc/tls_credentials.h"

namespace inferry {
namespace {

using std::chrono::seconds;

// For clients to take their last bytes. An idle one may never hang up.
constexpr seconds kHangUpTime(1);
// For a handshake, and for the answer to a ping.
constexpr seconds kReplyTime(20);
constexpr seconds kLeastTimeBetweenPings(5);
constexpr int kFirstWindowBytes = 16 << 10;
// Larger frames cost less for each byte.
constexpr int kMaxFrameBytes = 1 << 20;

void LogFromLibrary(const char* library, absl::string_view text,
                    bool is_fatal) {
  static LogRation& ration = *new LogRation();
  if (is_fatal || ration.Take(Clock::now()))
    LogWarning(absl::StrCat(library, ": ", Quoted(text)));
  if (is_fatal) FlushLog();
}

void ApplyLimits(const Limits& limits, grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(static_cast<int>(limits.max_request_bytes));
  // Only a backstop: past it, gRPC resets calls and connections.
  builder.SetResourceQuota(
      grpc::ResourceQuota().Resize(limits.grpc_allowance()));
  // Probing widens every stream's window, so that gRPC would buffer the
  // messages of calls that are not being read.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  // Receiving HTTP/2's usual 64 KiB would be half of what a refusal costs.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES,
                             kFirstWindowBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kMaxFrameBytes);

  const auto set_time = [&](const char* name, Clock::duration time) {
    builder.AddChannelArgument(
        name, static_cast<int>(time / std::chrono::milliseconds(1)));
  };
  set_time(GRPC_ARG_MAX_CONNECTION_IDLE_MS, limits.idle_time);
  if (limits.max_connection_time > Clock::duration::zero())
    set_time(GRPC_ARG_MAX_CONNECTION_AGE_MS, limits.max_connection_time);
  if (limits.connection_grace_time > Clock::duration::zero())
    set_time(GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS,
             limits.connection_grace_time);
  set_time(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
           std::min<Clock::duration>(limits.idle_time, kReplyTime));
  set_time(GRPC_ARG_KEEPALIVE_TIME_MS, limits.idle_time);
  set_time(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kReplyTime);
  // By default, pings stop on a quiet stream, and a client's own are punished.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  set_time(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
           kLeastTimeBetweenPings);
}

}  // namespace

void CaptureLibraryLogs() {
  gpr_set_log_function([](gpr_log_func_args* entry) {
    LogFromLibrary("gRPC", entry->message,
                   absl::StartsWith(entry->message, "assertion failed"));
  });
  google::protobuf::SetLogHandler([](google::protobuf::LogLevel level,
                                     const char*, int,
                                     const std::string& text) {
    LogFromLibrary("Protobuf", text, level == google::protobuf::LOGLEVEL_FATAL);
  });
}

// Takes every call, and finds its method.
class GrpcServer::Service final : public grpc::CallbackGenericService {
 public:
  Service(const Limits& limits, Reception& reception, const Tasks& tasks,
          OpenCalls& calls, Watchdog& watchdog)
      : gate(limits),
        site{limits, reception, tasks, gate, calls},
        watchdog(watchdog) {}

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    const auto found = methods.find(context->method());
    if (found == methods.end())
      return CallbackGenericService::CreateReactor(context);
    const GrpcMethod& method = found->second;
    const auto make = method.kind == GrpcMethod::kUnary    ? MakeUnaryCall
                      : method.kind == GrpcMethod::kStream ? MakeStreamCall
                                                           : MakeWatchCall;
    const std::shared_ptr<Call> call = make(*context, method, site);
    call->Start();
    return call.get();
  }

  GrpcMethods methods;
  ReadGate gate;
  const CallSite site;
  Watchdog& watchdog;
  std::optional<Intake> intake;
  std::unique_ptr<grpc::Server> server;
  std::atomic<bool> is_started = false;
  std::unique_ptr<Listener> listener;
};

GrpcServer::GrpcServer(const Limits& limits, Reception& reception,
                       const Tasks& tasks, Repository& repository,
                       const Inference& inference, const Control& control,
                       OpenCalls& calls, Watchdog& watchdog)
    : service_(std::make_unique<Service>(limits, reception, tasks, calls,
                                         watchdog)) {
  GrpcMethods& methods = service_->methods;
  AddTaskMethods(tasks, methods);
  AddModelsMethods(repository, methods);
  AddProtocolMethods(inference, control, methods);
  AddHealthMethods(control, methods);
  AddReflectionMethods(methods);
}

GrpcServer::~GrpcServer() {
  if (service_->server == nullptr) return;
  service_->listener.reset();
  service_->server->Shutdown(std::chrono::system_clock::now() + kHangUpTime);
}

absl::StatusOr<Address> GrpcServer::Listen(ListenPort port,
                                           const WatchedTls* tls,
                                           bool allows_compression) {
  grpc::ServerBuilder builder;
  Intake& intake = service_->intake.emplace(
      builder,
      tls == nullptr ? grpc::InsecureServerCredentials()
                     : RenewedCredentials(*tls),
      kReplyTime, service_->watchdog);
  ApplyLimits(service_->site.limits, builder);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP,
                                               allows_compression);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE,
                                               allows_compression);
  builder.RegisterCallbackGenericService(service_.get());
  service_->server = builder.BuildAndStart();
  if (service_->server == nullptr)
    return absl::UnavailableError("gRPC could not start");
  service_->is_started = true;
  const auto listen = [&](const std::string& host) {
    ListenPort at = port;
    at.address.host = host;
    return Listener::Open(at, service_->watchdog, [&intake, tls](Socket one) {
      if (tls == nullptr || !tls->Get()->admits_nobody)
        intake.Take(std::move(one));
    });
  };
  // To gRPC's servers, 0.0.0.0 takes in IPv6 where the machine has it.
  const std::string& host = port.address.host;
  auto listener = listen(host == "0.0.0.0" ? "::" : host);
  if (!listener.ok() && host == "0.0.0.0") listener = listen(host);
  ASSIGN_OR_RETURN(service_->listener, std::move(listener));
  return Address{host, service_->listener->address().port};
}

void GrpcServer::Sweep() {
  service_->gate.Sweep();
  service_->site.calls.Tick();
  if (service_->is_started) service_->intake->Probe();
}

}  // namespace inferry
