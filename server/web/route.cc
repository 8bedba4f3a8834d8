#include "server/web/route.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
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
  std::vector<absl::string_view> parts = absl::StrSplit(path, '/');
  const bool has_version = pattern[wild] == '*' && parts.size() > 2 &&
                           parts[parts.size() - 2] == "versions" &&
                           !parts.back().empty();
  const absl::string_view version = has_version ? parts.back() : "";
  if (has_version) parts.resize(parts.size() - 2);
  if (parts.size() > 2 || parts.front().empty() || parts.back().empty())
    return false;
  head.name = PercentDecoded(absl::StrJoin(parts, "/"));
  head.version = PercentDecoded(version);
  return true;
}

}  // namespace

const HttpRoute& MatchRoute(const HttpRoutes& routes, HttpRequest& head) {
  for (const HttpRoute& route : routes) {
    if (!Match(route.pattern, head)) continue;
    if (route.method == head.method) return route;
    const auto other = std::ranges::find_if(routes, [&](const HttpRoute& each) {
      return each.pattern == route.pattern && each.method == head.method;
    });
    return other != routes.end() ? *other : route;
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
