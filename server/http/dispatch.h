// A request's way from its connection to its route. Whatever takes long leaves
// the connection's thread, which serves many.

#ifndef SERVER_HTTP_DISPATCH_H_
#define SERVER_HTTP_DISPATCH_H_

#include <functional>

#include "server/admission/limits.h"
#include "server/web/route.h"

namespace inferry {

// Runs work on another thread. Thread-safe.
using Offload = std::function<void(std::function<void()>)>;

// Inflates the body and serves the route. Calls `respond` once, on any thread.
// The other arguments must live until then.
void Dispatch(HttpRequest request, const HttpRoute& route, const Limits& limits,
              const Offload& offload, HttpRespond respond);

}  // namespace inferry

#endif  // SERVER_HTTP_DISPATCH_H_
