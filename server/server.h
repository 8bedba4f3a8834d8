// The whole server, from its options to its open ports.

#ifndef SERVER_SERVER_H_
#define SERVER_SERVER_H_

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/runtime/contexts.h"
#include "server/base/alarm.h"
#include "server/base/watchdog.h"
#include "server/console/console.h"
#include "server/flags/options.h"
#include "server/grpc/grpc_server.h"
#include "server/grpc/open_calls.h"
#include "server/http/http_server.h"
#include "server/metrics/metrics.h"
#include "server/protocol/control.h"
#include "server/protocol/inference.h"
#include "server/repository/repository.h"
#include "server/scheduling/pool_workers.h"
#include "server/scheduling/scheduler.h"
#include "server/tasks/profiler.h"
#include "server/tasks/tasks.h"

namespace inferry {

// Use it from one thread.
class Server {
 public:
  // Opens the ports, then loads the models. Until Serve, the server is live but
  // not ready. Errors name the flag to change.
  static absl::StatusOr<std::unique_ptr<Server>> Start(
      const ServerOptions& options);

  ~Server();

  // Reports ready.
  void Serve();
  // Fails readiness, but serves on for `delay`, until load balancers have seen
  // it.
  void Leave(Clock::duration delay);
  // Refuses new requests, and returns once the accepted ones are answered.
  // Those that still wait or run after `grace` fail.
  void Stop(Clock::duration grace);

 private:
  // Who may come in. Each of the pointers may be null.
  struct Keys {
    static absl::StatusOr<Keys> Open(const ServerOptions& options);
    void RefreshTls();

    Tokens tokens;
    std::unique_ptr<WatchedTls> tls;
    std::unique_ptr<WatchedTls> grpc_tls;
  };

  Server(const Limits& limits, Keys keys, std::unique_ptr<Contexts> contexts,
         std::unique_ptr<ThreadPool> spare_threads, const Context& context,
         const ServerOptions& options);

  absl::Status Listen(const ServerOptions& options);
  std::string Scrape();
  void Sweep();

  // Each may use those above it.
  const Limits limits_;
  Keys keys_;
  Watchdog watchdog_;  // Of the ports.
  MemoryBudget budget_;
  const std::unique_ptr<Contexts> contexts_;
  PoolWorkers workers_;
  const std::unique_ptr<ThreadPool> spare_threads_;
  SpareWorkers spares_;
  Metrics metrics_;
  SlowRequests slow_requests_;
  const std::unique_ptr<Tracer> tracer_;  // Null while traces are off.
  Reception reception_;
  Scheduler scheduler_;
  Alarm batch_alarm_;  // Wakes the scheduler.
  Executors executors_;
  Repository repository_;
  Sequences sequences_;
  const Tasks tasks_;
  OpenCalls calls_;
  SharedMemory shared_memory_;
  const Inference inference_;
  const Control control_;
  Profiler profiler_;
  Console console_;
  HttpServer http_;
  HttpServer metrics_http_;  // On a thread of its own, which no request takes.
  GrpcServer grpc_;
  std::string addresses_;
  std::optional<std::string> port_fault_;  // As the sweeper last saw it.
  std::atomic<bool> has_broken_device_ = false;
  Alarm sweeper_;
  Alarm key_watcher_;  // Apart, since a file system may hang.
};

}  // namespace inferry

#endif  // SERVER_SERVER_H_
