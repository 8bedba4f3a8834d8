#include "server/server.h"

#include <array>
#include <chrono>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "server/base/log.h"
#include "server/repository/discovery.h"

namespace inferry {
namespace {

// How long a client that does not read may hold up the exit.
constexpr std::chrono::seconds kSlowReaderTime(5);

// "gRPC on 127.0.0.1:8001" from what `listen` gives.
template <typename Listen>
absl::StatusOr<std::string> OpenPort(absl::string_view what,
                                     absl::string_view flag,
                                     const Address& address,
                                     const Listen& listen) {
  const absl::StatusOr<Address> opened = listen(address);
  if (opened.ok()) return absl::StrCat(what, " on ", ToString(*opened));
  const absl::Status& error = opened.status();
  return absl::Status(
      error.code(),
      absl::StrCat("cannot serve ", what, " on ", ToString(address), ": ",
                   error.message(), "; choose another with ",
                   absl::IsNotFound(error) ? "--host" : flag));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    const ServerOptions& options) {
  ASSIGN_OR_RETURN(const ModelPaths paths,
                   DiscoverModels(options.paths, options.model_repository));
  ASSIGN_OR_RETURN(std::unique_ptr<Contexts> contexts,
                   Contexts::Create(options.threads));
  ASSIGN_OR_RETURN(const Context* const context,
                   contexts->Open(options.context));
  std::unique_ptr<Server> server(new Server(std::move(contexts), options));
  RETURN_IF_ERROR(server->Listen(options));
  LogInfo(absl::StrCat("inferry-server ", kVersion, ", context ",
                       context->name(), ", threads ", server->workers_.size()));
  LogInfo(absl::StrCat("listening: ", server->addresses_));
  RETURN_IF_ERROR(server->repository_.Load(
      paths, {*server->contexts_, server->batcher_, server->executors_,
              server->metrics_, context->name(), options.precision}));
  return server;
}

Server::Server(std::unique_ptr<Contexts> contexts, const ServerOptions& options)
    : contexts_(std::move(contexts)),
      workers_(contexts_->cpu().pool()),
      metrics_(kVersion),
      batcher_(workers_, {.fixed_rows = options.fixed_batch_size,
                          .fixed_width = options.fixed_batch_threads}),
      executors_(batcher_),
      tasks_(repository_, metrics_),
      grpc_(tasks_, repository_, calls_) {}

Server::~Server() {
  calls_.SetPhase(Phase::kStopping);
  batcher_.Drain();
  calls_.AwaitNone(kSlowReaderTime);
}

void Server::Serve() {
  calls_.SetPhase(Phase::kServing);
  LogInfo(absl::StrCat("ready: ", addresses_));
}

absl::Status Server::Listen(const ServerOptions& options) {
  ASSIGN_OR_RETURN(const std::string host,
                   Annotate(ResolveHost(options.host),
                            absl::StrCat("--host ", options.host)));
  const auto serve_grpc = [&](const Address& at) { return grpc_.Listen(at); };
  const auto serve_http = [&](const Address& at) {
    return http_.Listen(at, HealthRoutes());
  };
  const auto serve_metrics = [&](const Address& at) {
    return http_.Listen(at, MetricsRoutes());
  };
  const std::array opened = {
      OpenPort("gRPC", "--grpc-port", {host, options.grpc_port}, serve_grpc),
      OpenPort("HTTP", "--http-port", {host, options.http_port}, serve_http),
      OpenPort("metrics", "--metrics-port", {host, options.metrics_port},
               serve_metrics)};
  // All faults at once: a second server finds all three ports in use.
  std::vector<std::string> addresses;
  std::vector<std::string> faults;
  for (const absl::StatusOr<std::string>& port : opened) {
    if (port.ok()) {
      addresses.push_back(*port);
    } else {
      faults.emplace_back(port.status().message());
    }
  }
  if (!faults.empty())
    return absl::UnavailableError(absl::StrJoin(faults, "\n"));
  addresses_ = absl::StrJoin(addresses, ", ");
  return absl::OkStatus();
}

HttpRoutes Server::HealthRoutes() const {
  const auto live = [] { return HttpReply{200, "live\n"}; };
  const auto ready = [this] {
    const Phase phase = calls_.phase();
    if (phase == Phase::kServing) return HttpReply{200, "ready\n"};
    return HttpReply{503,
                     phase == Phase::kLoading ? "loading\n" : "stopping\n"};
  };
  return {{"/v2/health/live", live}, {"/v2/health/ready", ready}};
}

HttpRoutes Server::MetricsRoutes() {
  const auto scrape = [this] {
    repository_.UpdateMemoryMetrics();
    for (const DeviceReport& device : contexts_->Report())
      metrics_.SetDevice(device);
    return HttpReply{200, metrics_.Serialize(),
                     "text/plain; version=0.0.4; charset=utf-8"};
  };
  return {{"/metrics", scrape}};
}

}  // namespace inferry
