#include "server/grpc/grpc_server.h"

#include <chrono>

#include "engine/base/status.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/grpc/services.h"

namespace inferry {
namespace {

// For clients to take their last bytes. An idle one may never hang up.
constexpr std::chrono::seconds kHangUpTime(1);

}  // namespace

GrpcServer::GrpcServer(const Tasks& tasks, Repository& repository,
                       const Inference& inference, const Control& control,
                       OpenCalls& calls) {
  services_.push_back(MakePredictorService(tasks, calls));
  services_.push_back(MakeDetectorService(tasks, calls));
  services_.push_back(MakeModelsService(repository));
  services_.push_back(MakeProtocolService(inference, control, calls));
  services_.push_back(MakeHealthService(control, calls));
}

GrpcServer::~GrpcServer() {
  if (server_)
    server_->Shutdown(std::chrono::system_clock::now() + kHangUpTime);
}

absl::StatusOr<Address> GrpcServer::Listen(const Address& address,
                                           bool allows_compression) {
  // gRPC would not say why it cannot listen.
  RETURN_IF_ERROR(CheckCanListen(address));
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(ToString(address), grpc::InsecureServerCredentials(),
                           &port);
  // Otherwise a second server silently shares a port that is in use.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP,
                                               allows_compression);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE,
                                               allows_compression);
  for (const ServicePtr& service : services_) {
    builder.RegisterService(service.get());
  }
  server_ = builder.BuildAndStart();
  if (!server_) return absl::UnavailableError("gRPC could not take the port");
  return Address{address.host, port};
}

}  // namespace inferry
