// An asynchronous HTTP/1.1 server with keep-alive. A few threads serve all
// connections and never wait, so an idle or slow one blocks no other; large and
// compressed bodies go to helper threads.

#ifndef SERVER_HTTP_HTTP_SERVER_H_
#define SERVER_HTTP_HTTP_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/access/tls.h"
#include "server/admission/reception.h"
#include "server/base/clock.h"
#include "server/http/dispatch.h"
#include "server/net/listener.h"
#include "server/web/cross_site.h"

namespace inferry {

// Use it from one thread.
class HttpServer {
 public:
  // With that many helpers, and a thread for connections for every four. With
  // none, one thread does it all. What it refers to must outlive it.
  HttpServer(const std::string& name, HttpRoutes routes, const Limits& limits,
             Reception& reception, Watchdog& watchdog, int helpers);
  // Closes every connection. Handlers that answer from threads of their own
  // must have done so.
  ~HttpServer();

  // Serves at `port`, and returns its address with the number that was chosen
  // for 0. Call it once. `tls` may be null.
  absl::StatusOr<Address> Listen(ListenPort port, const WatchedTls* tls,
                                 CrossSiteRules cross_site);

  // Has each group of threads tell the watchdog that it runs. Call it a few
  // times a second, from any thread.
  void Sweep();

  // From now on, each reply ends its connection.
  void StopKeepingAlive();
  // Returns when every request that has begun to arrive has had its reply
  // sent, or at `deadline`.
  void AwaitReplies(Clock::time_point deadline);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace inferry

#endif  // SERVER_HTTP_HTTP_SERVER_H_
