// Accepts one port's connections, on a thread of its own. No failure ends it:
// while it cannot accept, connections wait in the kernel's queue.

#ifndef SERVER_NET_LISTENER_H_
#define SERVER_NET_LISTENER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "server/base/watchdog.h"
#include "server/net/address.h"
#include "server/net/socket.h"

namespace inferry {

struct ListenPort {
  std::string name;  // For the log, such as "gRPC".
  Address address;   // Numeric.
  // Whether other servers that say the same may listen there too.
  bool is_shared = false;
  // Connections get only descriptors below this number, which leaves the rest
  // to other ports and to files. It needs no count of those that have closed.
  size_t descriptor_ceiling = SIZE_MAX;
};

// Use it from one thread.
class Listener {
 public:
  // Gets each connection, non-blocking and without Nagle's delay. Must not
  // wait.
  using Take = std::function<void(Socket)>;

  // `watchdog` must outlive it, and hears nothing from it while connections
  // wait and none is accepted. NotFound if this machine lacks the address.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(ListenPort port,
                                                        Watchdog& watchdog,
                                                        Take take);
  // Closes the port. `take` is not called afterwards.
  ~Listener();

  // With the port number that was chosen for 0.
  const Address& address() const { return port_.address; }

 private:
  Listener(ListenPort port, Socket socket, Watchdog& watchdog, Take take);

  void Serve();
  absl::Status AcceptOne();

  const ListenPort port_;
  const Socket socket_;
  Watchdog::Pulse& pulse_;
  const Take take_;
  std::atomic<bool> is_closing_ = false;
  std::thread thread_;
};

}  // namespace inferry

#endif  // SERVER_NET_LISTENER_H_
