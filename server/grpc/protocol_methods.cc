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

// From serve(request, ticket, respond).
template <typename WireRequest, typename Serve>
GrpcMethod KnowingCaller(Serve serve) {
  return {.handler =
              [serve](grpc::ByteBuffer& bytes, const TicketPtr& ticket,
                      const Respond& respond) {
                Starting<WireRequest>(
                    [&](const WireRequest& request, const Respond&) {
                      serve(request, *ticket, respond);
                    })(bytes, ticket, respond);
              },
          .needs_peer = true};
}

absl::StatusOr<inference::SystemSharedMemoryStatusResponse> ListRegions(
    const SharedMemory& memory, const std::string& name, const Ticket& caller) {
  ASSIGN_OR_RETURN(const std::vector<RegionSpec> specs,
                   memory.List(name, caller));
  inference::SystemSharedMemoryStatusResponse response;
  for (const RegionSpec& spec : specs) {
    auto& region = (*response.mutable_regions())[spec.name];
    region.set_name(spec.name);
    region.set_key(spec.key);
    region.set_offset(spec.offset);
    region.set_byte_size(spec.byte_size);
  }
  return response;
}

void AddSharedMemory(SharedMemory& memory, GrpcMethods& methods) {
  using Nothing = inference::SystemSharedMemoryUnregisterResponse;
  At(methods, "SystemSharedMemoryRegister") =
      KnowingCaller<inference::SystemSharedMemoryRegisterRequest>(
          [&](const auto& region, const Ticket& caller,
              const Respond& respond) {
            RespondingEmpty<Nothing>(respond)(
                memory.Register({region.name(), region.key(), region.offset(),
                                 region.byte_size()},
                                caller));
          });
  At(methods, "SystemSharedMemoryStatus") =
      KnowingCaller<inference::SystemSharedMemoryStatusRequest>(
          [&](const auto& region, const Ticket& caller,
              const Respond& respond) {
            RespondWith(respond, ListRegions(memory, region.name(), caller));
          });
  At(methods, "SystemSharedMemoryUnregister") =
      KnowingCaller<inference::SystemSharedMemoryUnregisterRequest>(
          [&](const auto& region, const Ticket& caller,
              const Respond& respond) {
            memory.Unregister(region.name(), caller, [respond] {
              RespondWith<Nothing>(respond, Nothing());
            });
          });
  // Clients call these as a precaution.
  for (const char* name :
       {"CudaSharedMemoryStatus", "CudaSharedMemoryUnregister"}) {
    At(methods,
       name) = {[](grpc::ByteBuffer& /*request*/, const TicketPtr& /*ticket*/,
                   const Respond& respond) {
      RespondWith<Nothing>(respond, Nothing());
    }};
  }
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
  const bool shares = inference.shared_memory().is_allowed();
  At(methods, "ModelInfer") = {.handler = InferHandler(inference),
                               .task = Task::kPredict,
                               .needs_peer = shares};
  At(methods, "ModelStreamInfer") = {.handler = StreamInferHandler(inference),
                                     .kind = GrpcMethod::kStream,
                                     .needs_peer = shares};
  AddHealth(control, methods);
  AddMetadata(control, methods);
  AddRepository(control, methods);
  AddSharedMemory(inference.shared_memory(), methods);
  AddRefusal("CudaSharedMemoryRegister", "CUDA shared memory", methods);
  AddRefusal("TraceSetting", "trace settings", methods);
  AddRefusal("LogSettings", "log settings", methods);
}

}  // namespace inferry
