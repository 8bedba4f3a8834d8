// inference.GRPCInferenceService. Every method takes bytes, so a table of
// handlers replaces gRPC's generated code, which is slow to compile.

#include <deque>
#include <memory>
#include <string>
#include <utility>

#include "engine/base/status.h"
#include "grpcpp/impl/codegen/server_callback_handlers.h"
#include "inference/grpc_service.pb.h"
#include "server/grpc/infer_handler.h"
#include "server/grpc/messages.h"
#include "server/grpc/reactors.h"
#include "server/grpc/services.h"
#include "server/protocol/errors.h"

namespace inferry {
namespace {

using grpc::ByteBuffer;
using grpc::CallbackServerContext;
using grpc::internal::RpcMethod;

template <typename Response>
void RespondWith(const Respond& respond,
                 const absl::StatusOr<Response>& response) {
  ByteBuffer bytes;
  const absl::Status status = CatchExceptions([&] {
    return response.ok() ? Serialize(*response, bytes) : response.status();
  });
  respond(status, bytes);
}

// From start(request, respond), which responds now or later.
template <typename WireRequest, typename Start>
MessageHandler Starting(Start start) {
  return [start](ByteBuffer bytes, const Caller& /*caller*/,
                 const Respond& respond) {
    WireRequest request;
    const absl::Status parsed =
        CatchExceptions([&] { return Parse(bytes, request); });
    if (!parsed.ok()) return respond(parsed, {});
    start(request, respond);
  };
}

// From answer(request), which returns a StatusOr of the response.
template <typename WireRequest, typename Answer>
MessageHandler Answering(Answer answer) {
  return Starting<WireRequest>(
      [answer](const WireRequest& request, const Respond& respond) {
        RespondWith(respond, CatchExceptions([&] { return answer(request); }));
      });
}

template <typename Response>
Repository::Done RespondingEmpty(const Respond& respond) {
  return [respond](const absl::Status& status) {
    if (!status.ok()) return respond(status, {});
    RespondWith<Response>(respond, Response());
  };
}

class ProtocolService : public grpc::Service {
 public:
  ProtocolService(const Inference& inference, const Control& control,
                  OpenCalls& calls)
      : control_(control), calls_(calls) {
    AddUnary("ModelInfer", InferHandler(inference));
    AddStream("ModelStreamInfer", StreamInferHandler(inference));
    AddHealth();
    AddMetadata();
    AddRepository();
    for (const char* memory : {"SystemSharedMemory", "CudaSharedMemory"}) {
      for (const char* verb : {"Status", "Register", "Unregister"}) {
        AddRefusal(absl::StrCat(memory, verb), "shared memory");
      }
    }
    AddRefusal("TraceSetting", "trace settings");
    AddRefusal("LogSettings", "log settings");
  }

 private:
  struct Method {
    std::string path;
    MessageHandler handler;
  };

  void AddHealth() {
    AddUnary("ServerLive",
             Answering<inference::ServerLiveRequest>([](const auto&) {
               inference::ServerLiveResponse response;
               response.set_live(true);
               return absl::StatusOr<decltype(response)>(response);
             }));
    AddUnary("ServerReady",
             Answering<inference::ServerReadyRequest>([this](const auto&) {
               inference::ServerReadyResponse response;
               response.set_ready(control_.IsReady());
               return absl::StatusOr<decltype(response)>(response);
             }));
    AddUnary(
        "ModelReady",
        Answering<inference::ModelReadyRequest>([this](const auto& model) {
          inference::ModelReadyResponse response;
          response.set_ready(
              control_.CheckModelReady(model.name(), model.version()).ok());
          return absl::StatusOr<decltype(response)>(response);
        }));
  }

  void AddMetadata() {
    AddUnary("ServerMetadata",
             Answering<inference::ServerMetadataRequest>([this](const auto&) {
               return absl::StatusOr<inference::ServerMetadataResponse>(
                   control_.ServerMetadata());
             }));
    AddUnary(
        "ModelMetadata",
        Answering<inference::ModelMetadataRequest>([this](const auto& model) {
          return control_.ModelMetadata(model.name(), model.version());
        }));
    AddUnary("ModelConfig",
             Answering<inference::ModelConfigRequest>(
                 [this](const auto& model) { return ConfigOf(model); }));
    AddUnary(
        "ModelStatistics",
        Answering<inference::ModelStatisticsRequest>([this](const auto& model) {
          return control_.ModelStatistics(model.name(), model.version());
        }));
  }

  void AddRepository() {
    const auto index = [this](const auto& request, const Respond& respond) {
      control_.Index(request, [respond](const auto& response) {
        RespondWith(respond, response);
      });
    };
    const auto load = [this](const auto& request, const Respond& respond) {
      control_.Load(
          request,
          RespondingEmpty<inference::RepositoryModelLoadResponse>(respond));
    };
    const auto unload = [this](const auto& request, const Respond& respond) {
      control_.Unload(
          request,
          RespondingEmpty<inference::RepositoryModelUnloadResponse>(respond));
    };
    AddUnary("RepositoryIndex",
             Starting<inference::RepositoryIndexRequest>(index));
    AddUnary("RepositoryModelLoad",
             Starting<inference::RepositoryModelLoadRequest>(load));
    AddUnary("RepositoryModelUnload",
             Starting<inference::RepositoryModelUnloadRequest>(unload));
  }

  absl::StatusOr<inference::ModelConfigResponse> ConfigOf(
      const inference::ModelConfigRequest& model) const {
    inference::ModelConfigResponse response;
    ASSIGN_OR_RETURN(*response.mutable_config(),
                     control_.ModelConfig(model.name(), model.version()));
    return response;
  }

  void AddRefusal(const std::string& name, const char* feature) {
    AddUnary(name, [refusal = NotOffered(feature, name)](
                       const ByteBuffer& /*request*/, const Caller& /*caller*/,
                       const Respond& respond) { respond(refusal, {}); });
  }

  void AddUnary(const std::string& name, MessageHandler handler) {
    const Method& method = Add(name, RpcMethod::NORMAL_RPC, std::move(handler));
    MarkMethodRawCallback(
        methods_.size() - 1,
        new grpc::internal::CallbackUnaryHandler<ByteBuffer, ByteBuffer>(
            [this, &method](CallbackServerContext* context,
                            const ByteBuffer* request, ByteBuffer* response) {
              return ServeUnary(context, request, response, method.handler,
                                calls_);
            }));
  }

  void AddStream(const std::string& name, MessageHandler handler) {
    const Method& method =
        Add(name, RpcMethod::BIDI_STREAMING, std::move(handler));
    MarkMethodRawCallback(
        methods_.size() - 1,
        new grpc::internal::CallbackBidiHandler<ByteBuffer, ByteBuffer>(
            [this, &method](CallbackServerContext* context) {
              return ServeStream(context, method.handler, calls_);
            }));
  }

  const Method& Add(const std::string& name, RpcMethod::RpcType type,
                    MessageHandler handler) {
    methods_.push_back({absl::StrCat("/", kProtocolServiceName, "/", name),
                        std::move(handler)});
    AddMethod(new grpc::internal::RpcServiceMethod(methods_.back().path.c_str(),
                                                   type, nullptr));
    return methods_.back();
  }

  const Control& control_;
  OpenCalls& calls_;
  std::deque<Method> methods_;  // gRPC keeps pointers into them.
};

}  // namespace

ServicePtr MakeProtocolService(const Inference& inference,
                               const Control& control, OpenCalls& calls) {
  return std::make_unique<ProtocolService>(inference, control, calls);
}

}  // namespace inferry
