#include "server/grpc/intake.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <utility>

namespace inferry {
namespace {

constexpr std::chrono::seconds kProbePause(1);

}  // namespace

Intake::Intake(grpc::ServerBuilder& builder,
               std::shared_ptr<grpc::ServerCredentials> credentials,
               Clock::duration patience, Watchdog& watchdog)
    : acceptor_(builder.experimental().AddExternalConnectionAcceptor(
          grpc::ServerBuilder::experimental_type::ExternalConnectionType::
              FROM_FD,
          std::move(credentials))),
      patience_milliseconds_(patience / std::chrono::milliseconds(1)),
      pulse_(watchdog.Watch("the gRPC port's threads are stuck")) {}

void Intake::Take(Socket connection) {
  // As gRPC's own listener would.
  setsockopt(connection.descriptor(), IPPROTO_TCP, TCP_USER_TIMEOUT,
             &patience_milliseconds_, sizeof(patience_milliseconds_));
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters fresh;
  fresh.fd = connection.Release();
  acceptor_->HandleNewConnection(&fresh);
}

void Intake::Probe() {
  if (probe_.is_open()) {
    pollfd hang_up = {.fd = probe_.descriptor(), .events = POLLRDHUP};
    if (poll(&hang_up, 1, /*timeout=*/0) <= 0) return;
    probe_ = Socket();
    pulse_.Beat();
  }
  if (pulse_.Silence() < kProbePause) return;
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0,
                 ends.data()) != 0) {
    return;
  }
  probe_ = Socket(ends[0]);
  shutdown(ends[0], SHUT_WR);
  Take(Socket(ends[1]));
}

}  // namespace inferry
