// One client of the HTTP server.

#ifndef SERVER_HTTP_CONNECTION_H_
#define SERVER_HTTP_CONNECTION_H_

#include <algorithm>
#include <atomic>

#include "boost/asio/io_context.hpp"
#include "boost/asio/ip/tcp.hpp"
#include "server/access/tls.h"
#include "server/admission/limits.h"
#include "server/admission/reception.h"
#include "server/http/dispatch.h"
#include "server/http/seats.h"
#include "server/web/cross_site.h"

namespace inferry {

// What all connections of a port share. Thread-safe once they have begun.
struct HttpSite {
  const HttpRoutes routes;
  const Limits& limits;
  Reception& reception;
  const WatchedTls* tls = nullptr;
  CrossSiteRules cross_site;
  Offload offload;
  // Probes take no seat.
  Seats seats{std::ranges::all_of(routes, IsForAnyone, &HttpRoute::access)
                  ? 0
                  : limits.max_http_connections,
              limits.standing_room};
  std::atomic<bool> keeps_alive = true;
  // From a request's head until its reply has been sent.
  std::atomic<int> open_requests = 0;
};

// Serves the non-blocking `socket` on the one thread of `io`, until it ends or
// that does. Thread-safe.
void ServeConnection(boost::asio::ip::tcp::socket socket,
                     boost::asio::io_context& io, HttpSite& site);

}  // namespace inferry

#endif  // SERVER_HTTP_CONNECTION_H_
