// An asynchronous HTTP/1.1 server with keep-alive. A few threads serve all
// connections and never wait, so an idle or slow one blocks no other; large and
// compressed bodies go to helper threads.

#ifndef SERVER_HTTP_HTTP_SERVER_H_
#define SERVER_HTTP_HTTP_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/base/clock.h"
#include "server/http/dispatch.h"

namespace inferry {

struct Address {
  std::string host;
  int port = 0;
};

// "127.0.0.1:8000" or "[::1]:8000".
std::string ToString(const Address& address);

// The numeric address of a host name or number.
absl::StatusOr<std::string> ResolveHost(const std::string& host);

// Why nothing can listen at the numeric `address`, or OK.
absl::Status CheckCanListen(const Address& address);

// Use it from one thread.
class HttpServer {
 public:
  // With that many helpers, and a thread for connections for every four.
  explicit HttpServer(int helpers);
  // Closes every connection. Handlers that answer from threads of their own
  // must have done so.
  ~HttpServer();

  // Serves `port` at the numeric `address`, and returns that address with the
  // port number that was chosen for 0.
  absl::StatusOr<Address> Listen(const Address& address, HttpPort port);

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
