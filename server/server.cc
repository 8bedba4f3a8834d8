#include "server/server.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "server/base/log.h"
#include "server/http/routes.h"

namespace inferry {
namespace {

// How long a client that does not read may hold up the exit.
constexpr std::chrono::seconds kSlowReaderTime(5);

constexpr int kMinHttpHelpers = 2;
constexpr int kMaxHttpHelpers = 8;
constexpr size_t kMaxMetricsBodyBytes = 64 << 10;

// Opens ports and gathers all faults: a second server finds all three in use.
struct PortOpener {
  // `name` is as in the port's flags.
  void Open(absl::string_view what, absl::string_view name,
            const PortOptions& port,
            absl::FunctionRef<absl::StatusOr<Address>(const Address&)> listen) {
    if (!port.is_open) return;
    const std::string host_flag =
        port.host.empty() ? "--host" : absl::StrCat("--", name, "-address");
    const absl::StatusOr<std::string> host =
        port.host.empty() ? default_host : ResolveHost(port.host);
    if (!host.ok()) {
      faults.push_back(absl::StrCat(host_flag, " ", port.host, ": ",
                                    host.status().message()));
      return;
    }
    const Address address{*host, port.number};
    const absl::StatusOr<Address> opened = listen(address);
    if (opened.ok()) {
      addresses.push_back(absl::StrCat(what, " on ", ToString(*opened)));
      return;
    }
    faults.push_back(absl::StrCat(
        "cannot serve ", what, " on ", ToString(address), ": ",
        opened.status().message(), "; choose another with ",
        absl::IsNotFound(opened.status()) ? host_flag
                                          : absl::StrCat("--", name, "-port")));
  }

  std::string default_host;            // Numeric.
  std::vector<std::string> addresses;  // Such as "gRPC on 127.0.0.1:8001".
  std::vector<std::string> faults;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    const ServerOptions& options) {
  if (!options.idle_flags.empty()) {
    LogWarning(absl::StrCat("these flags of Triton's have no effect here: ",
                            absl::StrJoin(options.idle_flags, ", ")));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Contexts> contexts,
                   Contexts::Create(options.threads));
  ASSIGN_OR_RETURN(const Context* const context,
                   contexts->Open(options.context));
  std::unique_ptr<Server> server(
      new Server(std::move(contexts), *context, options));
  RETURN_IF_ERROR(server->repository_.CheckSources());
  RETURN_IF_ERROR(server->Listen(options));
  LogInfo(absl::StrCat("inferry-server ", kVersion, ", context ",
                       context->name(), ", threads ", server->workers_.size()));
  LogInfo(absl::StrCat("listening: ", server->addresses_));
  RETURN_IF_ERROR(server->repository_.Start());
  return server;
}

Server::Server(std::unique_ptr<Contexts> contexts, const Context& context,
               const ServerOptions& options)
    : contexts_(std::move(contexts)),
      workers_(contexts_->cpu().pool()),
      metrics_(kVersion),
      batcher_(workers_, {.fixed_rows = options.fixed_batch_size,
                          .fixed_width = options.fixed_batch_threads,
                          .wake_at =
                              [this](Clock::time_point time) {
                                batch_alarm_.At(time,
                                                [this] { batcher_.Wake(); });
                              }}),
      executors_(batcher_),
      repository_(options.repository,
                  {*contexts_, batcher_, executors_, metrics_, context.name(),
                   options.precision}),
      tasks_(repository_, metrics_),
      inference_(tasks_, repository_),
      control_(
          repository_,
          {.server_name = options.id,
           .server_version = kVersion,
           .strict_readiness = options.strict_readiness,
           .is_serving = [this] { return calls_.phase() == Phase::kServing; }}),
      http_(options.http_threads > 0
                ? options.http_threads
                : std::clamp<int>(workers_.size(), kMinHttpHelpers,
                                  kMaxHttpHelpers)),
      grpc_(tasks_, repository_, inference_, control_, calls_) {}

Server::~Server() {
  calls_.SetPhase(Phase::kStopping);
  http_.StopKeepingAlive();
  repository_.Stop();
  batcher_.Drain();
  const Clock::time_point deadline = Clock::now() + kSlowReaderTime;
  calls_.AwaitNone(kSlowReaderTime);
  http_.AwaitReplies(deadline);
}

void Server::Serve() {
  calls_.SetPhase(Phase::kServing);
  LogInfo(absl::StrCat("ready: ", addresses_));
}

absl::Status Server::Listen(const ServerOptions& options) {
  ASSIGN_OR_RETURN(const std::string host,
                   Annotate(ResolveHost(options.host),
                            absl::StrCat("--host ", options.host)));
  PortOpener ports{.default_host = host};
  ports.Open("gRPC", "grpc", options.grpc, [&](const Address& at) {
    return grpc_.Listen(at, options.grpc_compression);
  });
  ports.Open("HTTP", "http", options.http, [&](const Address& at) {
    return http_.Listen(
        at, {ApiRoutes(tasks_, inference_, control_), kMaxRequestBytes});
  });
  ports.Open("metrics", "metrics", options.metrics, [&](const Address& at) {
    return http_.Listen(
        at, {MetricsRoutes([this] { return Scrape(); }), kMaxMetricsBodyBytes});
  });
  if (!ports.faults.empty()) {
    return absl::UnavailableError(absl::StrJoin(ports.faults, "\n"));
  }
  addresses_ = absl::StrJoin(ports.addresses, ", ");
  return absl::OkStatus();
}

std::string Server::Scrape() {
  repository_.UpdateMetrics();
  for (const DeviceReport& device : contexts_->Report())
    metrics_.SetDevice(device);
  return metrics_.Serialize();
}

}  // namespace inferry
