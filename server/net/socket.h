// The owner of a socket's file descriptor. Thread-compatible.

#ifndef SERVER_NET_SOCKET_H_
#define SERVER_NET_SOCKET_H_

#include <unistd.h>

#include <utility>

namespace inferry {

class Socket {
 public:
  // A negative `descriptor`, as from a call that failed, is no socket.
  explicit Socket(int descriptor = -1) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(other.Release()) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket() {
    if (is_open()) close(descriptor_);
  }

  bool is_open() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  // Closing it is then the caller's job.
  int Release() { return std::exchange(descriptor_, -1); }

 private:
  int descriptor_;
};

}  // namespace inferry

#endif  // SERVER_NET_SOCKET_H_
