// A small asynchronous HTTP server for health probes and metrics. One thread
// serves all its ports, so an idle or slow connection blocks no other.

#ifndef SERVER_HTTP_HTTP_SERVER_H_
#define SERVER_HTTP_HTTP_SERVER_H_

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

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

struct HttpReply {
  int status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
};

// What GET and HEAD of each path answer. Called on the server's thread.
using HttpRoutes = std::map<std::string, std::function<HttpReply()>>;

// Use it from one thread. Destroying it closes every connection.
class HttpServer {
 public:
  HttpServer();
  ~HttpServer();

  // Serves `routes` at the numeric `address`, and returns that address with the
  // port that was chosen for 0.
  absl::StatusOr<Address> Listen(const Address& address, HttpRoutes routes);

 private:
  struct Loop;

  std::unique_ptr<Loop> loop_;
};

}  // namespace inferry

#endif  // SERVER_HTTP_HTTP_SERVER_H_
