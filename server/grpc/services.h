// The gRPC services. What each is given must outlive it.

#ifndef SERVER_GRPC_SERVICES_H_
#define SERVER_GRPC_SERVICES_H_

#include <memory>
#include <string>
#include <vector>

#include "grpcpp/impl/service_type.h"
#include "server/grpc/open_calls.h"
#include "server/protocol/control.h"
#include "server/protocol/inference.h"
#include "server/repository/repository.h"
#include "server/tasks/tasks.h"

namespace inferry {

inline constexpr const char* kProtocolServiceName =
    "inference.GRPCInferenceService";

using ServicePtr = std::unique_ptr<grpc::Service>;

ServicePtr MakePredictorService(const Tasks& tasks, OpenCalls& calls);
ServicePtr MakeDetectorService(const Tasks& tasks, OpenCalls& calls);
ServicePtr MakeModelsService(Repository& repository);
ServicePtr MakeProtocolService(const Inference& inference,
                               const Control& control, OpenCalls& calls);

// For the whole server and for each service above. Check is SERVING while
// `control` is ready, and Watch in Phase::kServing.
ServicePtr MakeHealthService(const Control& control, OpenCalls& calls);

}  // namespace inferry

#endif  // SERVER_GRPC_SERVICES_H_
