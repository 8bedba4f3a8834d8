// Keeps other sites' pages from using a visitor's browser to reach the server.
//
// A browser sends such a page's POST without asking, but names the page in
// Origin. A site that points its own name at this machine (DNS rebinding) is no
// other origin to the browser, but its name is in Host.

#ifndef SERVER_WEB_CROSS_SITE_H_
#define SERVER_WEB_CROSS_SITE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/web/message.h"

namespace inferry {

// What the operator typed, as a browser would write it. Both also take "*",
// which stands for any. Thread-safe.
absl::StatusOr<std::string> ParseOrigin(absl::string_view text);
absl::StatusOr<std::string> ParseHostName(absl::string_view text);

// A plain value.
struct CrossSiteRules {
  // PermissionDenied for a request that a foreign page sent.
  absl::Status CheckOrigin(const HttpRequest& head) const;
  // PermissionDenied for a name that anyone could have pointed here.
  absl::Status CheckHost(const HttpRequest& head) const;

  // Whether a browser asks, for a page of `origins`, if it may send a request.
  bool GrantsPreflight(const HttpRequest& head) const;
  // What any reply to `head` must carry for CORS.
  HttpHeaders CorsHeaders(const HttpRequest& head) const;

  std::vector<std::string> origins;  // From ParseOrigin.
  std::vector<std::string> hosts;    // From ParseHostName.
};

}  // namespace inferry

#endif  // SERVER_WEB_CROSS_SITE_H_
