// inference.GRPCInferenceService.

#include <string>
#include <utility>

#include "engine/base/status.h"
#include "inference/grpc_service.pb.h"
#include "server/grpc/infer_handler.h"
#include "server/grpc/methods.h"
#include "server/protocol/control.h"
#include "server/protocol/errors.h"

namespace inferry {
namespace {

GrpcMethod& At(GrpcMethods& methods, absl::string_view name) {
  return methods[absl::StrCat("/inference.GRPCInferenceService/", name)];
}

void AddHealth(const Control& control, GrpcMethods& methods) {
  const auto live = [&](const auto& /*request*/) {
    inference::ServerLiveResponse response;
    response.set_live(control.IsLive());
    return absl::StatusOr<decltype(response)>(response);
  };
  const auto ready = [&](const auto& /*request*/) {
    inference::ServerReadyResponse response;
    response.set_ready(control.IsReady());
    return absl::StatusOr<decltype(response)>(response);
  };
  const auto model_ready = [&](const auto& model) {
    inference::ModelReadyResponse response;
    response.set_ready(
        control.CheckModelReady(model.name(), model.version()).ok());
    return absl::StatusOr<decltype(response)>(response);
  };
  At(methods, "ServerLive") = {
      .handler = Answering<inference::ServerLiveRequest>(live),
      .access = Access::kProbe};
  At(methods, "ServerReady") = {
      .handler = Answering<inference::ServerReadyRequest>(ready),
      .access = Access::kProbe};
  At(methods,
     "ModelReady") = {Answering<inference::ModelReadyRequest>(model_ready)};
}

absl::StatusOr<inference::ModelConfigResponse> ConfigOf(
    const Control& control, const inference::ModelConfigRequest& model) {
  inference::ModelConfigResponse response;
  ASSIGN_OR_RETURN(*response.mutable_config(),
                   control.ModelConfig(model.name(), model.version()));
  return response;
}

void AddMetadata(const Control& control, GrpcMethods& methods) {
  At(methods, "ServerMetadata") = {
      Answering<inference::ServerMetadataRequest>([&](const auto&) {
        return absl::StatusOr<inference::ServerMetadataResponse>(
            control.ServerMetadata());
      })};
  At(methods, "ModelMetadata") = {
      AnsweringWhenLoaded<inference::ModelMetadataRequest>(
          control.repository(), &inference::ModelMetadataRequest::name,
          [&](const auto& model) {
            return control.ModelMetadata(model.name(), model.version());
          })};
  At(methods, "ModelConfig") = {
      AnsweringWhenLoaded<inference::ModelConfigRequest>(
          control.repository(), &inference::ModelConfigRequest::name,
          [&](const auto& model) { return ConfigOf(control, model); })};
  At(methods, "ModelStatistics") = {
      Answering<inference::ModelStatisticsRequest>([&](const auto& model) {
        return control.ModelStatistics(model.name(), model.version());
      })};
}

void AddRepository(const Control& control, GrpcMethods& methods) {
  const auto index = [&](const auto& request, const Respond& respond) {
    control.Index(request, [respond](const auto& response) {
      RespondWith(respond, response);
    });
  };
  const auto load = [&](const auto& request, const Respond& respond) {
    control.Load(
        request,
        RespondingEmpty<inference::RepositoryModelLoadResponse>(respond));
  };
  const auto unload = [&](const auto& request, const Respond& respond) {
    control.Unload(
        request,
        RespondingEmpty<inference::RepositoryModelUnloadResponse>(respond));
  };
  At(methods,
     "RepositoryIndex") = {Starting<inference::RepositoryIndexRequest>(index)};
  At(methods, "RepositoryModelLoad") = {
      .handler = Starting<inference::RepositoryModelLoadRequest>(load),
      .access = Access::kAdmin};
  At(methods, "RepositoryModelUnload") = {
      .handler = Starting<inference::RepositoryModelUnloadRequest>(unload),
      .access = Access::kAdmin};
}

void AddRefusal(const std::string& name, const char* feature,
                GrpcMethods& methods) {
  At(methods, name) = {[refusal = NotOffered(feature, name)](
                           grpc::ByteBuffer& /*request*/,
                           const TicketPtr& /*ticket*/,
                           const Respond& respond) { respond(refusal, {}); }};
}

}  // namespace

void AddProtocolMethods(const Inference& inference, const Control& control,
                        GrpcMethods& methods) {
  At(methods, "ModelInfer") = {.handler = InferHandler(inference),
                               .task = Task::kPredict};
  At(methods, "ModelStreamInfer") = {StreamInferHandler(inference),
                                     GrpcMethod::kStream};
  AddHealth(control, methods);
  AddMetadata(control, methods);
  AddRepository(control, methods);
  for (const char* memory : {"SystemSharedMemory", "CudaSharedMemory"}) {
    for (const char* verb : {"Status", "Register", "Unregister"})
      AddRefusal(absl::StrCat(memory, verb), "shared memory", methods);
  }
  AddRefusal("TraceSetting", "trace settings", methods);
  AddRefusal("LogSettings", "log settings", methods);
}

}  // namespace inferry
