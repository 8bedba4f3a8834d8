// A request's way from its connection to its handler, and the reply's way back.
// Whatever takes long leaves the connection's thread, which serves many.

#ifndef SERVER_HTTP_DISPATCH_H_
#define SERVER_HTTP_DISPATCH_H_

#include <cstddef>
#include <functional>

#include "server/http/message.h"

namespace inferry {

struct HttpPort {
  HttpHandler handler;
  size_t max_body_bytes = 0;  // Both as sent and as inflated.
};

// Runs work on another thread. Thread-safe.
using Offload = std::function<void(std::function<void()>)>;

// Inflates the body, calls the handler, and compresses the reply if the client
// accepts that. Calls `respond` once, on any thread. `port` and `offload` must
// live until then.
void Dispatch(HttpRequest request, const HttpPort& port, const Offload& offload,
              HttpRespond respond);

}  // namespace inferry

#endif  // SERVER_HTTP_DISPATCH_H_
