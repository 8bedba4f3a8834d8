// The gRPC port: inferry.v1, the Open Inference Protocol, health and
// reflection.

#ifndef SERVER_GRPC_GRPC_SERVER_H_
#define SERVER_GRPC_GRPC_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/access/tls.h"
#include "server/admission/limits.h"
#include "server/admission/reception.h"
#include "server/grpc/open_calls.h"
#include "server/net/listener.h"
#include "server/protocol/control.h"
#include "server/protocol/inference.h"
#include "server/repository/repository.h"
#include "server/tasks/tasks.h"

namespace inferry {

// Sends what gRPC and Protobuf would print to the server's log, within a
// ration. Call it before there are threads.
void CaptureLibraryLogs();

// Sweep may have a thread of its own. Use the rest from one thread.
class GrpcServer {
 public:
  // The arguments must outlive it.
  GrpcServer(const Limits& limits, Reception& reception, const Tasks& tasks,
             Repository& repository, const Inference& inference,
             const Control& control, OpenCalls& calls, Watchdog& watchdog);
  // Cuts the calls that are still open. Their jobs must have finished.
  ~GrpcServer();

  // As HttpServer::Listen. Call it once. `tls` may be null. gRPC inflates a
  // compressed message in full before it checks its size, so that is a choice.
  absl::StatusOr<Address> Listen(ListenPort port, const WatchedTls* tls,
                                 bool allows_compression);

  // Ends the calls that are idle or stalled, and tells the watchdog that gRPC's
  // threads run. Call it a few times a second, from one thread.
  void Sweep();

 private:
  class Service;

  const std::unique_ptr<Service> service_;
};

}  // namespace inferry

#endif  // SERVER_GRPC_GRPC_SERVER_H_
