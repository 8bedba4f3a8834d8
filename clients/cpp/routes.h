// Which server a call goes to. gRPC takes turns among the records of a name and
// watches their health, but cannot list several names, each with its own
// certificate. So each address has channels of its own.

#ifndef CLIENTS_CPP_ROUTES_H_
#define CLIENTS_CPP_ROUTES_H_

#include <grpcpp/channel.h>
#include <grpcpp/security/credentials.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace inferry {

struct ServerRoute {
  std::string address;
  std::shared_ptr<grpc::Channel> channel;
};

// The distinct addresses in a list with commas.
std::vector<std::string> SplitAddresses(const std::string& list);

// Thread-safe.
class Routes {
 public:
  // Requires an address.
  Routes(const std::vector<std::string>& addresses,
         const std::shared_ptr<grpc::ChannelCredentials>& credentials);

  size_t size() const { return to_any_.size(); }

  // The next in turn of those that are ready, or else of those that answer. It
  // waits until `deadline` for connections that are being made, and passes over
  // `failed` if there is another. With nothing better it gives one on which the
  // call will fail, and say why.
  const ServerRoute& Pick(std::chrono::system_clock::time_point deadline,
                          const ServerRoute* failed) const;

 private:
  // Null if every one of `routes` has failed to connect, or at the deadline.
  const ServerRoute* PickAmong(const std::vector<ServerRoute>& routes,
                               std::chrono::system_clock::time_point deadline,
                               const ServerRoute* failed) const;

  // Empty where there is just one server to choose.
  std::vector<ServerRoute> to_ready_;
  // A server that is about to stop is not ready but still answers, which beats
  // failing. These connect only once they are needed.
  std::vector<ServerRoute> to_any_;
  mutable std::atomic<size_t> turn_;
};

}  // namespace inferry

#endif  // CLIENTS_CPP_ROUTES_H_
