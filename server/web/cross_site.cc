#include "server/web/cross_site.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/status.h"
#include "server/base/text.h"
#include "server/net/address.h"

namespace inferry {
namespace {

constexpr const char* kAny = "*";
constexpr const char* kExposedHeaders =
    "Inference-Header-Content-Length, Inferry-Truncated, Retry-After, "
    "Server-Timing, WWW-Authenticate, X-Request-Id";

bool Has(const std::vector<std::string>& list, const std::string& entry) {
  return std::ranges::find(list, entry) != list.end();
}

// The host of HOST, HOST:PORT or [HOST]:PORT, in lower case.
std::string HostOf(absl::string_view authority) {
  const size_t colon = authority.rfind(':');
  if (colon != absl::string_view::npos && !IsNumeric(std::string(authority)) &&
      std::ranges::all_of(authority.substr(colon + 1), absl::ascii_isdigit)) {
    authority = authority.substr(0, colon);
  }
  if (absl::StartsWith(authority, "[") && absl::EndsWith(authority, "]"))
    authority = authority.substr(1, authority.size() - 2);
  return absl::AsciiStrToLower(absl::StripSuffix(authority, "."));
}

bool IsNameOrNumber(const std::string& host) {
  const auto fits = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("-._", c);
  };
  return IsNumeric(host) || (!host.empty() && host.front() != '.' &&
                             std::ranges::all_of(host, fits));
}

// In lower case, and without the scheme's usual port.
std::string Normalized(absl::string_view origin) {
  std::string text = absl::AsciiStrToLower(origin);
  if ((text.starts_with("http://") && text.ends_with(":80")) ||
      (text.starts_with("https://") && text.ends_with(":443"))) {
    text.resize(text.rfind(':'));
  }
  return text;
}

// Either scheme will do, since a proxy in front may have added TLS.
bool IsOriginOfHost(absl::string_view origin, absl::string_view host) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{"http://", "https://"},
      [&](const char* scheme) {
        return Normalized(origin) == Normalized(absl::StrCat(scheme, host));
      });
}

bool IsListed(const std::vector<std::string>& origins,
              const HttpRequest& head) {
  const std::optional<absl::string_view> origin = head.Header("Origin");
  return origin && (Has(origins, kAny) || Has(origins, Normalized(*origin)));
}

}  // namespace

absl::StatusOr<std::string> ParseOrigin(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text == kAny) return kAny;
  const absl::string_view origin = absl::StripSuffix(text, "/");
  const std::pair<std::string, absl::string_view> parts =
      absl::StrSplit(origin, absl::MaxSplits("://", 1));
  if (!IsNameOrNumber(parts.first) || !IsNameOrNumber(HostOf(parts.second))) {
    return Invalid("expected SCHEME://HOST or SCHEME://HOST:PORT, like ",
                   "https://app.example.com, or * for any, not ", Quoted(text));
  }
  return Normalized(origin);
}

absl::StatusOr<std::string> ParseHostName(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text == kAny) return kAny;
  std::string host = HostOf(text);
  if (!IsNameOrNumber(host)) {
    return Invalid(
        "expected a name, like models.example.com, or * for any, not ",
        Quoted(text));
  }
  return host;
}

absl::Status CrossSiteRules::CheckOrigin(const HttpRequest& head) const {
  // No page can set this header, and it survives a proxy that changes Host.
  const absl::string_view site = head.Header("Sec-Fetch-Site").value_or("");
  if (site == "same-origin" || IsListed(origins, head)) return absl::OkStatus();
  const bool is_marked_foreign = site == "cross-site" || site == "same-site";
  const std::optional<absl::string_view> origin = head.Header("Origin");
  if (origin) {
    if (!is_marked_foreign &&
        IsOriginOfHost(*origin, head.Header("Host").value_or("")))
      return absl::OkStatus();
  } else if (!is_marked_foreign || head.method == "GET" ||
             head.method == "HEAD") {
    // Following a link changes nothing, and its page never sees the answer.
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(absl::StrCat(
      "a page from the Origin ", Quoted(origin.value_or("null")),
      " may not call this server, unless its --allow-origin lists that"));
}

absl::Status CrossSiteRules::CheckHost(const HttpRequest& head) const {
  if (Has(hosts, kAny)) return absl::OkStatus();
  const std::string host = HostOf(head.Header("Host").value_or(""));
  // No browser leaves it out, and nobody can register a name under localhost.
  if (host.empty() || IsNumeric(host) || host == "localhost" ||
      host.ends_with(".localhost") || Has(hosts, host)) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(
      absl::StrCat("this server does not answer to the Host ", Quoted(host),
                   ", unless its --allow-host lists that"));
}

bool CrossSiteRules::GrantsPreflight(const HttpRequest& head) const {
  return head.method == "OPTIONS" &&
         head.Header("Access-Control-Request-Method") &&
         IsListed(origins, head);
}

HttpHeaders CrossSiteRules::CorsHeaders(const HttpRequest& head) const {
  if (origins.empty()) return {};
  HttpHeaders headers = {{"Vary", "Origin"}};
  if (!IsListed(origins, head)) return headers;
  const absl::string_view allowed =
      Has(origins, kAny) ? kAny : head.Header("Origin").value_or("");
  headers.emplace_back("Access-Control-Allow-Origin", allowed);
  if (!GrantsPreflight(head)) {
    headers.emplace_back("Timing-Allow-Origin", allowed);
    headers.emplace_back("Access-Control-Expose-Headers", kExposedHeaders);
    return headers;
  }
  headers.emplace_back("Access-Control-Allow-Methods", "GET, HEAD, POST");
  if (const auto asked = head.Header("Access-Control-Request-Headers"))
    headers.emplace_back("Access-Control-Allow-Headers", *asked);
  // Chromium asks this before a public page may call a private address.
  if (head.Header("Access-Control-Request-Private-Network"))
    headers.emplace_back("Access-Control-Allow-Private-Network", "true");
  headers.emplace_back("Access-Control-Max-Age", "600");
  return headers;
}

}  // namespace inferry
