// The console's page, and what it needs beyond the public routes, as JSON.

#ifndef SERVER_CONSOLE_CONSOLE_H_
#define SERVER_CONSOLE_CONSOLE_H_

#include <optional>
#include <string>
#include <utility>

#include "server/repository/repository.h"
#include "server/tasks/profiler.h"
#include "server/telemetry/slow_requests.h"
#include "server/web/route.h"

namespace inferry {

// How a client reaches the server, for the calls that the page shows.
struct Reach {
  struct Grpc {
    std::string host;  // Empty if it is reached wherever HTTP is.
    int port = 0;
    bool has_tls = false;
    bool needs_certificate = false;
  };

  std::optional<Grpc> grpc;  // Unset if its port is closed.
  bool http_needs_certificate = false;
};

// Thread-safe, and never waits.
class Console {
 public:
  // They must outlive it.
  Console(const Repository& repository, Profiler& profiler,
          SlowRequests& slow_requests)
      : repository_(repository),
        profiler_(profiler),
        slow_requests_(slow_requests) {}

  // Call it before any request can come.
  void SetReach(Reach reach) { reach_ = std::move(reach); }

  // The console must outlive them.
  HttpRoutes Routes() const;

 private:
  HttpReply DescribeReach() const;
  HttpReply DescribeModel(const std::string& name,
                          const std::string& version) const;
  HttpReply ListSlowRequests(const HttpRequest& request) const;
  void ListSteps(const HttpRequest& request, const HttpRespond& respond) const;
  void TimeSteps(const HttpRequest& request, const HttpRespond& respond) const;

  const Repository& repository_;
  Profiler& profiler_;
  SlowRequests& slow_requests_;
  Reach reach_;
};

}  // namespace inferry

#endif  // SERVER_CONSOLE_CONSOLE_H_
