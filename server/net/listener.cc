#include "server/net/listener.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/status.h"
#include "server/base/log.h"

namespace inferry {
namespace {

constexpr int kBeatMilliseconds = 250;
// With no descriptor left, trying again at once would spin.
constexpr std::chrono::milliseconds kRetryPause(10);
constexpr std::chrono::seconds kWarningPause(10);

absl::Status LastError() {
  if (errno == EADDRINUSE)
    return absl::AlreadyExistsError("the port is already in use");
  if (errno == EADDRNOTAVAIL)
    return absl::NotFoundError("this machine has no such address");
  return absl::UnavailableError(std::generic_category().message(errno));
}

bool Switch(const Socket& socket, int level, int option, bool is_on = true) {
  const int on = is_on ? 1 : 0;
  return setsockopt(socket.descriptor(), level, option, &on, sizeof(on)) == 0;
}

// Sets the port's number to the one that it got.
absl::StatusOr<Socket> Bind(ListenPort& port) {
  const addrinfo hints = {.ai_flags = AI_NUMERICHOST,
                          .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(port.address.host.c_str(),
                                    absl::StrCat(port.address.port).c_str(),
                                    &hints, &found)) {
    return absl::NotFoundError(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> at(found, freeaddrinfo);
  Socket bound(
      socket(at->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int descriptor = bound.descriptor();
  if (!bound.is_open() || !Switch(bound, SOL_SOCKET, SO_REUSEADDR) ||
      (port.is_shared && !Switch(bound, SOL_SOCKET, SO_REUSEPORT)) ||
      (at->ai_family == AF_INET6 &&
       !Switch(bound, IPPROTO_IPV6, IPV6_V6ONLY, false)) ||
      bind(descriptor, at->ai_addr, at->ai_addrlen) != 0 ||
      listen(descriptor, SOMAXCONN) != 0 ||
      getsockname(descriptor, at->ai_addr, &at->ai_addrlen) != 0) {
    return LastError();
  }
  port.address.port =
      ntohs(at->ai_family == AF_INET
                ? reinterpret_cast<sockaddr_in*>(at->ai_addr)->sin_port
                : reinterpret_cast<sockaddr_in6*>(at->ai_addr)->sin6_port);
  return bound;
}

// A new descriptor always has the lowest free number.
bool HasDescriptorBelow(size_t ceiling, const Socket& any) {
  const Socket copy(fcntl(any.descriptor(), F_DUPFD_CLOEXEC, 0));
  return copy.is_open() && std::cmp_less(copy.descriptor(), ceiling);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(ListenPort port,
                                                         Watchdog& watchdog,
                                                         Take take) {
  ASSIGN_OR_RETURN(Socket socket, Bind(port));
  return std::unique_ptr<Listener>(new Listener(
      std::move(port), std::move(socket), watchdog, std::move(take)));
}

Listener::Listener(ListenPort port, Socket socket, Watchdog& watchdog,
                   Take take)
    : port_(std::move(port)),
      socket_(std::move(socket)),
      pulse_(watchdog.Watch(
          absl::StrCat("the ", port_.name, " port accepts no connection"))),
      take_(std::move(take)),
      thread_([this] { Serve(); }) {}

Listener::~Listener() {
  is_closing_ = true;
  shutdown(socket_.descriptor(), SHUT_RDWR);  // Wakes the thread.
  thread_.join();
}

void Listener::Serve() {
  Clock::time_point warns_from;
  while (true) {
    pollfd waiting = {.fd = socket_.descriptor(), .events = POLLIN};
    const bool is_idle = poll(&waiting, 1, kBeatMilliseconds) == 0;
    if (is_closing_) return;
    const absl::Status status =
        is_idle ? absl::OkStatus()
                : CatchExceptions([this] { return AcceptOne(); });
    if (status.ok()) {
      pulse_.Beat();
      continue;
    }
    if (Clock::now() >= warns_from) {
      warns_from = Clock::now() + kWarningPause;
      LogWarning(absl::StrCat("new connections to the ", port_.name,
                              " port must wait: ", status.message()));
    }
    std::this_thread::sleep_for(kRetryPause);
  }
}

absl::Status Listener::AcceptOne() {
  if (!HasDescriptorBelow(port_.descriptor_ceiling, socket_)) {
    return absl::ResourceExhaustedError(
        "it has used its share of the open files; raise ulimit -Hn");
  }
  Socket connection(accept4(socket_.descriptor(), nullptr, nullptr,
                            SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!connection.is_open()) {
    const bool has_left = errno == EAGAIN || errno == ECONNABORTED;
    return has_left ? absl::OkStatus() : LastError();
  }
  Switch(connection, IPPROTO_TCP, TCP_NODELAY);
  take_(std::move(connection));
  return absl::OkStatus();
}

}  // namespace inferry
