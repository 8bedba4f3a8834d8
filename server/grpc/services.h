// The gRPC services. What each is given must outlive it.

#ifndef SERVER_GRPC_SERVICES_H_
#define SERVER_GRPC_SERVICES_H_

#include <memory>
#include <string>
#include <vector>

#include "grpcpp/impl/service_type.h"
#include "server/grpc/open_calls.h"
#include "server/repository/repository.h"
#include "server/tasks/tasks.h"

namespace inferry {

using ServicePtr = std::unique_ptr<grpc::Service>;

ServicePtr MakePredictorService(const Tasks& tasks, OpenCalls& calls);
ServicePtr MakeDetectorService(const Tasks& tasks, OpenCalls& calls);
ServicePtr MakeModelsService(const Repository& repository);

// SERVING in Phase::kServing, for the whole server and for each service above.
ServicePtr MakeHealthService(OpenCalls& calls);

}  // namespace inferry

#endif  // SERVER_GRPC_SERVICES_H_
