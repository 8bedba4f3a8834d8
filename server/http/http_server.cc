#include "server/http/http_server.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "boost/asio/executor_work_guard.hpp"
#include "boost/asio/post.hpp"
#include "engine/base/status.h"
#include "server/base/log.h"
#include "server/http/connection.h"

namespace inferry {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;

constexpr int kHelpersPerLoop = 4;

// Threads that run what is posted to `io`.
class Loop {
 public:
  // `port` is the name of the port that they serve, and theirs in `top`.
  Loop(const std::string& port, int threads, Watchdog& watchdog)
      : pulse_(watchdog.Watch(
            absl::StrCat("the ", port, " port's threads are stuck"))),
        io_(threads) {
    for (int i = 0; i < threads; ++i) {
      std::jthread& thread = threads_.emplace_back([this] { Run(); });
      pthread_setname_np(thread.native_handle(), port.c_str());
    }
  }
  ~Loop() { Stop(); }

  asio::io_context& io() { return io_; }

  // One at a time: to signal stuck threads again may block the caller too.
  void Probe() {
    if (is_probed_.exchange(true)) return;
    absl::Cleanup if_not_posted = [this] { is_probed_ = false; };
    asio::post(io_, [this] {
      pulse_.Beat();
      is_probed_ = false;
    });
    std::move(if_not_posted).Cancel();
  }

  void Stop() {
    io_.stop();
    threads_.clear();
  }

 private:
  // Running out of memory costs one connection, not the server.
  void Run() {
    while (!io_.stopped()) {
      const absl::Status status = CatchExceptions([this] {
        io_.run();
        return absl::OkStatus();
      });
      if (!status.ok()) LogError(absl::StrCat("HTTP: ", status.message()));
    }
  }

  Watchdog::Pulse& pulse_;
  std::atomic<bool> is_probed_ = false;
  asio::io_context io_;
  asio::executor_work_guard<asio::io_context::executor_type> keep_running_ =
      asio::make_work_guard(io_);
  std::vector<std::jthread> threads_;
};

void Deal(Socket connection, const tcp& protocol, Loop& loop, HttpSite& site) {
  tcp::socket socket(loop.io(), protocol, connection.descriptor());
  connection.Release();
  ServeConnection(std::move(socket), loop.io(), site);
}

}  // namespace

// The work that a loop drops as it ends may own things of those above it.
struct HttpServer::State {
  HttpSite site;
  Watchdog& watchdog;
  std::deque<Loop> loops;
  std::optional<Loop> helpers;
  std::unique_ptr<Listener> listener;
};

HttpServer::HttpServer(const std::string& name, HttpRoutes routes,
                       const Limits& limits, Reception& reception,
                       Watchdog& watchdog, int helpers)
    : state_(new State{.site = {std::move(routes), limits, reception},
                       .watchdog = watchdog}) {
  for (int i = 0; i < std::max(helpers, 1); i += kHelpersPerLoop)
    state_->loops.emplace_back(name, 1, watchdog);
  asio::io_context& io =
      helpers > 0 ? state_->helpers.emplace(name, helpers, watchdog).io()
                  : state_->loops.front().io();
  state_->site.offload = [&io](std::function<void()> work) {
    asio::post(io, std::move(work));
  };
}

HttpServer::~HttpServer() {
  state_->listener.reset();
  for (Loop& loop : state_->loops) loop.Stop();
}

absl::StatusOr<Address> HttpServer::Listen(ListenPort port,
                                           const WatchedTls* tls,
                                           CrossSiteRules cross_site) {
  state_->site.tls = tls;
  state_->site.cross_site = std::move(cross_site);
  const tcp protocol =
      absl::StrContains(port.address.host, ':') ? tcp::v6() : tcp::v4();
  auto take = [&state = *state_, protocol,
               turn = size_t{0}](Socket connection) mutable {
    if (state.site.tls != nullptr && state.site.tls->Get()->admits_nobody)
      return;
    Deal(std::move(connection), protocol,
         state.loops[turn++ % state.loops.size()], state.site);
  };
  ASSIGN_OR_RETURN(state_->listener,
                   Listener::Open(std::move(port), state_->watchdog, take));
  return state_->listener->address();
}

void HttpServer::Sweep() {
  for (Loop& loop : state_->loops) loop.Probe();
  if (state_->helpers) state_->helpers->Probe();
}

void HttpServer::StopKeepingAlive() { state_->site.keeps_alive = false; }

void HttpServer::AwaitReplies(Clock::time_point deadline) {
  // It happens once, and polling spares every request a lock.
  while (state_->site.open_requests > 0 && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace inferry
