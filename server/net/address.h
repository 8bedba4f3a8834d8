// Where a port listens. Thread-safe.

#ifndef SERVER_NET_ADDRESS_H_
#define SERVER_NET_ADDRESS_H_

#include <string>

#include "absl/status/statusor.h"

namespace inferry {

struct Address {
  std::string host;
  int port = 0;
};

// "127.0.0.1:8000" or "[::1]:8000".
std::string ToString(const Address& address);

// The numeric address of a host name or number.
absl::StatusOr<std::string> ResolveHost(const std::string& host);

// Whether `host` is an IPv4 or IPv6 address, and so no name.
bool IsNumeric(const std::string& host);

// Of a numeric one.
bool IsLoopback(const Address& address);

}  // namespace inferry

#endif  // SERVER_NET_ADDRESS_H_
