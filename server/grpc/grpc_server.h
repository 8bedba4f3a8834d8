// The gRPC port: inferry.v1, the Open Inference Protocol, health and
// reflection.

#ifndef SERVER_GRPC_GRPC_SERVER_H_
#define SERVER_GRPC_GRPC_SERVER_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "server/grpc/open_calls.h"
#include "server/http/http_server.h"
#include "server/protocol/control.h"
#include "server/protocol/inference.h"
#include "server/repository/repository.h"
#include "server/tasks/tasks.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace inferry {

inline constexpr int kMaxRequestBytes = 256 << 20;

// Use it from one thread.
class GrpcServer {
 public:
  // The arguments must outlive it.
  GrpcServer(const Tasks& tasks, Repository& repository,
             const Inference& inference, const Control& control,
             OpenCalls& calls);
  // Cuts the calls that are still open. Their jobs must have finished.
  ~GrpcServer();

  // As HttpServer::Listen. Call it once. gRPC inflates a compressed message in
  // full before it checks its size, so that is a choice.
  absl::StatusOr<Address> Listen(const Address& address,
                                 bool allows_compression);

 private:
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace inferry

#endif  // SERVER_GRPC_GRPC_SERVER_H_
