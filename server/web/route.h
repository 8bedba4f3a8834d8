// Which handler a path leads to. Plain values; the functions are thread-safe.

#ifndef SERVER_WEB_ROUTE_H_
#define SERVER_WEB_ROUTE_H_

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/access/access.h"
#include "server/web/message.h"

namespace inferry {

inline constexpr absl::string_view kAnyMethod;

// What /openapi.json says of a route. Schemas are JSON text.
struct RouteDoc {
  using Schemas = std::vector<std::pair<std::string, std::string>>;

  const char* id = nullptr;  // Null leaves the route out.
  const char* summary = "";
  std::string answer;  // Empty if it has no body.
  Schemas bodies;      // By media type.
  Schemas query;       // By name.
  std::string error;   // Empty for an ErrorReply.
  const char* name_in_path = "model";
  bool needs_body = true;
};

inline RouteDoc::Schemas JsonBody(std::string schema) {
  return {{"application/json", std::move(schema)}};
}

struct HttpRoute {
  HttpRoute With(RouteDoc own) && {
    doc = std::move(own);
    return std::move(*this);
  }

  absl::string_view method;  // GET takes HEAD too.
  // A path, which may hold one of these: * for a name with any /versions/N
  // after it, + for a name alone, and ~ for anything. A name may be OWNER/NAME.
  absl::string_view pattern;
  HttpHandler handler;
  Access access = Access::kUser;
  // May be empty. A reason to refuse the request before its body is read.
  std::function<absl::Status(const HttpRequest& head)> screen;
  // May be null. Rewrites an ErrorReply in the shape of another API.
  void (*reshape_error)(HttpReply& reply) = nullptr;
  // May be null. Whether a small request needs a helper thread even so.
  bool (*takes_long)(const HttpRequest& request) = nullptr;
  RouteDoc doc;
};

// The first that fits wins, so the last must have the pattern "~". Among those
// of one pattern, the method decides.
using HttpRoutes = std::vector<HttpRoute>;

// Also sets the `name` and `version` of `head`.
const HttpRoute& MatchRoute(const HttpRoutes& routes, HttpRequest& head);

// As the route's handler, but answers 405 to another method.
void ServeRoute(const HttpRoute& route, HttpRequest request,
                const HttpRespond& respond);

// A handler that answers at once, with reply(request).
template <typename MakeReply>
HttpHandler Replying(const MakeReply& reply) {
  return [reply](const HttpRequest& request, const HttpRespond& respond) {
    respond(reply(request));
  };
}

}  // namespace inferry

#endif  // SERVER_WEB_ROUTE_H_
