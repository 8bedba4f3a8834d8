#include "server/server.h"

#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_join.h"
#include "engine/base/cgroup.h"
#include "engine/base/ledger.h"
#include "engine/base/status.h"
#include "server/base/log.h"
#include "server/http/routes.h"

namespace inferry {
namespace {

// How long a client that does not read may hold up the exit.
constexpr std::chrono::seconds kSlowReaderTime(5);
constexpr std::chrono::seconds kLeastReaderTime(1);

constexpr int kMinSpareThreads = 8;
constexpr int kMaxSpareThreads = 32;
constexpr int kMinHttpHelpers = 2;
constexpr int kMaxHttpHelpers = 8;
constexpr std::chrono::milliseconds kSweepPause(250);
constexpr std::chrono::seconds kTlsPause(1);
// The ports' pulses beat too seldom for less.
constexpr std::chrono::seconds kLeastPortPatience(5);
constexpr std::chrono::seconds kLoadPause(1);

// Raises it as far as it may go, and returns it.
size_t RaiseOpenFileLimit() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t before = std::exchange(limit.rlim_cur, limit.rlim_max);
  return setrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_max : before;
}

bool NeedsCertificate(const WatchedTls* tls) {
  return tls != nullptr && !tls->Get()->client_ca.empty();
}

bool IsEverywhere(const std::string& host) {
  return host == "0.0.0.0" || host == "::";
}

void WarnIfOpen(absl::string_view what, const Address& address,
                const WatchedTls* tls, bool has_tokens) {
  if (IsLoopback(address)) return;
  if (!has_tokens && !NeedsCertificate(tls)) {
    LogWarning(absl::StrCat(
        what, " listens beyond loopback and lets in anyone who can reach it; ",
        "set --token-file, or TLS with --tls-client-ca"));
  } else if (tls == nullptr) {
    LogInfo(absl::StrCat(what, " has no TLS, so tokens are sent unencrypted"));
  }
}

CrossSiteRules CrossSiteRulesAt(const Address& address,
                                const ServerOptions& options) {
  CrossSiteRules rules = options.cross_site;
  // Beyond loopback, only the operator knows the names by which it is called.
  if (rules.hosts.empty() && !IsLoopback(address)) rules.hosts = {"*"};
  const absl::StatusOr<std::string> own = ParseHostName(
      options.http.host.empty() ? options.host : options.http.host);
  if (own.ok()) rules.hosts.push_back(*own);
  return rules;
}

std::unique_ptr<Tracer> TracerFor(TraceOptions options, Metrics& metrics) {
  std::ranges::for_each(options.warnings, LogWarning);
  if (!options.is_on) return nullptr;
  LogInfo("traces are exported over OTLP/HTTP");
  options.resource.emplace("service.version", kVersion);
  PostSpans post = ConnectToCollector(options.collector);
  return std::make_unique<Tracer>(std::move(options), std::move(post), metrics);
}

absl::Status CheckSharedMemory(const ServerOptions& options) {
  if (!options.shared_memory.is_allowed) return absl::OkStatus();
  std::vector<std::string> own = options.repository.paths;
  own.insert(own.end(), options.repository.folders.begin(),
             options.repository.folders.end());
  for (const TlsFiles* tls : {&options.tls, &options.grpc_tls})
    own.insert(own.end(), {tls->certificate, tls->key, tls->client_ca});
  own.insert(own.end(),
             {options.token_file, options.admin_token_file, options.cache.path,
              options.traces.collector.key_file, "/dev/stderr"});
  return Annotate(CheckClientsCannotReach(own), "--allow-client-shm");
}

// Opens ports and gathers all faults: a second server finds all three in use.
struct PortOpener {
  // `name` is as in the port's flags.
  void Open(
      absl::string_view what, absl::string_view name, const PortOptions& port,
      size_t descriptor_ceiling,
      absl::FunctionRef<absl::StatusOr<Address>(const ListenPort&)> listen) {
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
    const absl::StatusOr<Address> opened = listen(
        {std::string(what), address, port.is_shared, descriptor_ceiling});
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
  RETURN_IF_ERROR(CheckSharedMemory(options));
  Limits limits = options.limits;
  limits.Complete(MemoryLimit(), RaiseOpenFileLimit());
  Ledger::Get().Open(limits.ForLedger(MemoryLimit(), options.grpc.is_open));
  ASSIGN_OR_RETURN(Keys keys, Keys::Open(options));
  ASSIGN_OR_RETURN(
      std::unique_ptr<Contexts> contexts,
      Contexts::Create(
          {.threads = options.threads,
           .plan_cache_bytes = options.plan_cache_bytes,
           .max_run_bytes = limits.max_run_bytes,
           .max_loop_iterations = options.max_loop_iterations,
           .tunes_when_idle = true,
           .warn = [](const std::string& text) { LogWarning(text); }}));
  ASSIGN_OR_RETURN(const Context* const context,
                   contexts->Open(options.context));
  ASSIGN_OR_RETURN(
      std::unique_ptr<ThreadPool> spares,
      ThreadPool::Create(std::clamp(2 * context->pool().size(),
                                    kMinSpareThreads, kMaxSpareThreads),
                         ThreadPool::Idling::kSleep));
  std::unique_ptr<Server> server(
      new Server(limits, std::move(keys), std::move(contexts),
                 std::move(spares), *context, options));
  RETURN_IF_ERROR(server->repository_.CheckSources());
  RETURN_IF_ERROR(server->Listen(options));
  LogInfo(absl::StrCat("inferry-server ", kVersion, ", context ",
                       context->name(), ", threads ", server->workers_.size()));
  LogInfo(absl::StrCat("memory for models and work ",
                       Ledger::Get().capacity() >> 20, " MiB, memory budget ",
                       limits.memory_budget >> 20, " MiB, gRPC's allowance ",
                       limits.grpc_allowance() >> 20, " MiB, largest request ",
                       limits.max_request_bytes >> 10, " KiB"));
  LogInfo(absl::StrCat("listening: ", server->addresses_));
  RETURN_IF_ERROR(server->repository_.Start());
  return server;
}

absl::StatusOr<Server::Keys> Server::Keys::Open(const ServerOptions& options) {
  Keys keys;
  ASSIGN_OR_RETURN(keys.tokens,
                   Tokens::Open(options.token_file, options.admin_token_file));
  ASSIGN_OR_RETURN(keys.tls, WatchedTls::Open(options.tls));
  ASSIGN_OR_RETURN(keys.grpc_tls, WatchedTls::Open(options.grpc_tls));
  return keys;
}

void Server::Keys::RefreshTls() {
  if (tls != nullptr) tls->Refresh(Clock::now());
  if (grpc_tls != nullptr) grpc_tls->Refresh(Clock::now());
}

Server::Server(const Limits& limits, Keys keys,
               std::unique_ptr<Contexts> contexts,
               std::unique_ptr<ThreadPool> spare_threads,
               const Context& context, const ServerOptions& options)
    : limits_(limits),
      keys_(std::move(keys)),
      watchdog_(
          std::max<Clock::duration>(options.stall_time, kLeastPortPatience)),
      budget_(limits.memory_budget),
      contexts_(std::move(contexts)),
      workers_(contexts_->cpu().pool()),
      spare_threads_(std::move(spare_threads)),
      spares_(*spare_threads_, contexts_->cpu().pool()),
      metrics_(kVersion),
      tracer_(TracerFor(options.traces, metrics_)),
      reception_(keys_.tokens, budget_, metrics_, slow_requests_, tracer_.get(),
                 options.logs_requests),
      scheduler_(workers_, {.max_waiting_jobs = options.max_queue_size,
                            .max_bytes_per_model = budget_.size() / 2,
                            .max_queue_time = limits.max_queue_time,
                            .stall_time = options.stall_time,
                            .fixed_rows = options.fixed_batch_size,
                            .fixed_width = options.fixed_batch_threads,
                            .spares = &spares_,
                            .wake_at =
                                [this](Clock::time_point time) {
                                  batch_alarm_.At(
                                      time, [this] { scheduler_.Wake(); });
                                }}),
      executors_(scheduler_),
      repository_(options.repository,
                  {*contexts_, scheduler_, executors_, metrics_, context.name(),
                   options.precision, options.max_picture_pixels,
                   options.picture_limits, options.cache}),
      sequences_(budget_,
                 std::bind_front(&Repository::CountUnloads, &repository_)),
      tasks_(repository_, sequences_, metrics_),
      shared_memory_(options.shared_memory),
      inference_(tasks_, shared_memory_, limits.max_request_bytes),
      control_(
          repository_,
          {.server_name = options.id,
           .server_version = kVersion,
           .strict_readiness = options.strict_readiness,
           .has_shared_memory = options.shared_memory.is_allowed,
           .is_serving = [this] { return calls_.phase() == Phase::kServing; },
           .is_stalled =
               [this] {
                 return watchdog_.FindFault() || has_broken_device_ ||
                        scheduler_.IsStalled();
               }}),
      console_(repository_, profiler_, slow_requests_),
      http_("HTTP", ApiRoutes(tasks_, inference_, control_, console_.Routes()),
            limits_, reception_, watchdog_,
            options.http_threads > 0
                ? options.http_threads
                : std::clamp<int>(workers_.size(), kMinHttpHelpers,
                                  kMaxHttpHelpers)),
      metrics_http_("metrics",
                    MetricsRoutes(control_, [this] { return Scrape(); }),
                    limits_, reception_, watchdog_, /*helpers=*/0),
      grpc_(limits_, reception_, tasks_, repository_, inference_, control_,
            calls_, watchdog_) {
  metrics_.SetCapacity(workers_.size(), MemoryLimit());
  sweeper_.Every(kSweepPause, [this] { Sweep(); });
  sweeper_.Every(kSweepPause, [] { Ledger::Get().Tend(Clock::now()); });
  key_watcher_.Every(TokenFile::kRefreshPause,
                     [this] { keys_.tokens.Refresh(Clock::now()); });
  key_watcher_.Every(kTlsPause, [this] { keys_.RefreshTls(); });
}

Server::~Server() {
  if (calls_.phase() != Phase::kStopping) Stop(kSlowReaderTime);
}

void Server::Leave(Clock::duration delay) {
  http_.StopKeepingAlive();
  if (delay == Clock::duration::zero()) return;
  calls_.SetPhase(Phase::kLeaving);
  LogInfo("shutting down: not ready, but still serving for --exit-delay-secs");
  std::this_thread::sleep_for(delay);
}

void Server::Stop(Clock::duration grace) {
  const Clock::time_point end = Clock::now() + grace;
  sweeper_.At(end, [this] { scheduler_.Abandon(); });
  repository_.FinishDemands(end);
  scheduler_.Close();
  calls_.SetPhase(Phase::kStopping);
  repository_.Stop();
  profiler_.Stop();
  scheduler_.Drain();
  const Clock::time_point now = Clock::now();
  const Clock::time_point deadline =
      now +
      std::clamp<Clock::duration>(end - now, kLeastReaderTime, kSlowReaderTime);
  calls_.AwaitNone(deadline - now);
  http_.AwaitReplies(deadline);
}

void Server::Serve() {
  // Only from now on, or loading would look like a need for more replicas.
  const auto sample = [this] { metrics_.SampleLoad(scheduler_.BusyTimes()); };
  sample();
  sweeper_.Every(kLoadPause, sample);
  calls_.SetPhase(Phase::kServing);
  LogInfo(absl::StrCat("ready: ", addresses_));
}

absl::Status Server::Listen(const ServerOptions& options) {
  ASSIGN_OR_RETURN(const std::string host,
                   Annotate(ResolveHost(options.host),
                            absl::StrCat("--host ", options.host)));
  PortOpener ports{.default_host = host};
  const bool has_tokens = !options.token_file.empty();
  Reach reach = {.http_needs_certificate = NeedsCertificate(keys_.tls.get())};
  ports.Open("gRPC", "grpc", options.grpc, limits_.grpc_ceiling,
             [&](const ListenPort& port) {
               const Address& at = port.address;
               const WatchedTls* tls =
                   (keys_.grpc_tls ? keys_.grpc_tls : keys_.tls).get();
               WarnIfOpen("gRPC", at, tls, has_tokens);
               absl::StatusOr<Address> opened =
                   grpc_.Listen(port, tls, options.grpc_compression);
               if (opened.ok()) {
                 reach.grpc = {at.host, opened->port, tls != nullptr,
                               NeedsCertificate(tls)};
               }
               return opened;
             });
  ports.Open("HTTP", "http", options.http, limits_.http_ceiling,
             [&](const ListenPort& port) {
               const Address& at = port.address;
               WarnIfOpen("HTTP", at, keys_.tls.get(), has_tokens);
               if (reach.grpc && (reach.grpc->host == at.host ||
                                  IsEverywhere(reach.grpc->host)))
                 reach.grpc->host.clear();
               console_.SetReach(reach);
               return http_.Listen(port, keys_.tls.get(),
                                   CrossSiteRulesAt(at, options));
             });
  ports.Open("metrics", "metrics", options.metrics, limits_.metrics_ceiling,
             [&](const ListenPort& port) {
               return metrics_http_.Listen(port, nullptr, {});
             });
  if (!ports.faults.empty()) {
    return absl::UnavailableError(absl::StrJoin(ports.faults, "\n"));
  }
  addresses_ = absl::StrJoin(ports.addresses, ", ");
  return absl::OkStatus();
}

void Server::Sweep() {
  scheduler_.Sweep();
  repository_.Sweep(limits_.max_queue_time);
  sequences_.Sweep(Clock::now());
  grpc_.Sweep();
  http_.Sweep();
  metrics_http_.Sweep();
  for (const DeviceReport& device : contexts_->Report()) {
    if (!device.fault.empty() && !has_broken_device_.exchange(true))
      LogError(
          absl::StrCat("liveness fails: ", device.context, ": ", device.fault));
  }
  const std::optional<std::string> fault = watchdog_.FindFault();
  if (std::exchange(port_fault_, fault) == fault) return;
  if (fault) {
    LogError("liveness fails: " + *fault);
  } else {
    LogInfo("every port works again");
  }
}

std::string Server::Scrape() {
  repository_.UpdateMetrics();
  for (const DeviceReport& device : contexts_->Report())
    metrics_.SetDevice(device);
  metrics_.SetMemoryBudget(budget_.size(), budget_.used());
  metrics_.SetOpenSequences(sequences_.size());
  return metrics_.Serialize();
}

}  // namespace inferry
