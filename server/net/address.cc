#include "server/net/address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <array>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "engine/base/status.h"

namespace inferry {

std::string ToString(const Address& address) {
  return absl::StrContains(address.host, ':')
             ? absl::StrCat("[", address.host, "]:", address.port)
             : absl::StrCat(address.host, ":", address.port);
}

absl::StatusOr<std::string> ResolveHost(const std::string& host) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), "0", &hints, &first))
    return Invalid(gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> all(first, freeaddrinfo);
  // Clients that are given "localhost" try 127.0.0.1, and not all try ::1.
  const addrinfo* chosen = first;
  while (chosen != nullptr && chosen->ai_family != AF_INET)
    chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = first;
  std::array<char, NI_MAXHOST> text = {};
  if (const int error =
          getnameinfo(chosen->ai_addr, chosen->ai_addrlen, text.data(),
                      text.size(), nullptr, 0, NI_NUMERICHOST)) {
    return Invalid(gai_strerror(error));
  }
  return text.data();
}

bool IsNumeric(const std::string& host) {
  in6_addr bytes = {};
  return inet_pton(AF_INET, host.c_str(), &bytes) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &bytes) == 1;
}

bool IsLoopback(const Address& address) {
  return address.host == "::1" ||
         absl::StartsWith(absl::StripPrefix(address.host, "::ffff:"), "127.");
}

}  // namespace inferry
