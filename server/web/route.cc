#include "server/web/route.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/base/text.h"

namespace inferry {
namespace {

bool Match(absl::string_view pattern, HttpRequest& head) {
  absl::string_view path = absl::StripSuffix(head.path, "/");
  const size_t wild = pattern.find_first_of("*+~");
  if (wild == absl::string_view::npos) return path == pattern;
  if (!absl::ConsumePrefix(&path, pattern.substr(0, wild)) ||
      !absl::ConsumeSuffix(&path, pattern.substr(wild + 1))) {
    return false;
  }
  if (pattern[wild] == '~') return true;
  const std::vector<absl::string_view> parts = absl::StrSplit(path, '/');
  const bool has_version = pattern[wild] == '*' && parts.size() == 3 &&
                           parts[1] == "versions" && !parts[2].empty();
  if (parts[0].empty() || (parts.size() > 1 && !has_version)) return false;
  head.name = PercentDecoded(parts[0]);
  if (has_version) head.version = PercentDecoded(parts[2]);
  return true;
}

}  // namespace

const HttpRoute& MatchRoute(const HttpRoutes& routes, HttpRequest& head) {
  for (const HttpRoute& route : routes) {
    if (Match(route.pattern, head)) return route;
  }
  return routes.back();
}

void ServeRoute(const HttpRoute& route, HttpRequest request,
                const HttpRespond& respond) {
  const bool reads = route.method == "GET";
  if (route.method == kAnyMethod || route.method == request.method ||
      (reads && request.method == "HEAD")) {
    return route.handler(std::move(request), respond);
  }
  HttpReply reply =
      ErrorReply(405, absl::StrCat("this path takes ", route.method, ", not ",
                                   Quoted(request.method)));
  reply.headers.emplace_back("Allow", reads ? "GET, HEAD" : route.method);
  respond(std::move(reply));
}

}  // namespace inferry
