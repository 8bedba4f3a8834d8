// Hands connections to gRPC. Its own listener would stop for good the first
// time that it found no file descriptor.

#ifndef SERVER_GRPC_INTAKE_H_
#define SERVER_GRPC_INTAKE_H_

#include <memory>

#include "grpcpp/server_builder.h"
#include "server/base/watchdog.h"
#include "server/net/socket.h"

namespace inferry {

// Use it only while the built server runs. Take is thread-safe. Call Probe from
// one thread at a time.
class Intake {
 public:
  // A peer that acknowledges nothing for `patience` is cut off. `watchdog` must
  // outlive it.
  Intake(grpc::ServerBuilder& builder,
         std::shared_ptr<grpc::ServerCredentials> credentials,
         Clock::duration patience, Watchdog& watchdog);

  void Take(Socket connection);

  // Call it a few times a second. About once a second it hands gRPC a
  // connection that has already hung up, which only a polling thread can notice
  // and close.
  void Probe();

 private:
  const std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor>
      acceptor_;
  const unsigned patience_milliseconds_;
  Watchdog::Pulse& pulse_;
  Socket probe_;  // Our end, until gRPC has closed its own.
};

}  // namespace inferry

#endif  // SERVER_GRPC_INTAKE_H_
