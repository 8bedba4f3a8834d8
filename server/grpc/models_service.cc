#include <algorithm>
#include <memory>
#include <span>

#include "engine/base/status.h"
#include "inferry/v1/models.grpc.pb.h"
#include "proto/convert/tensor_proto.h"
#include "server/grpc/reactors.h"
#include "server/grpc/services.h"

namespace inferry {
namespace {

// From one model's entries, which are in order of version.
v1::ModelInfo Summarize(std::span<const IndexEntry> entries, bool with_labels) {
  v1::ModelInfo info;
  info.set_name(entries.front().name);
  const auto ready = std::find_if(
      entries.rbegin(), entries.rend(),
      [](const IndexEntry& entry) { return entry.model != nullptr; });
  info.set_ready(ready != entries.rend());
  if (!info.ready()) {
    info.set_error(entries.back().reason.empty() ? "loading"
                                                 : entries.back().reason);
    return info;
  }
  const ServedModel& model = *ready->model;
  if (with_labels)
    info.mutable_labels()->Assign(model.labels().begin(), model.labels().end());
  info.set_version(model.version());
  for (const DataDesc& desc : model.inputs())
    *info.add_inputs() = ToProto(desc);
  for (const DataDesc& desc : model.outputs()) {
    *info.add_outputs() = ToProto(desc);
  }
  info.add_tasks("predict");
  if (model.vision().CanClassify().ok()) info.add_tasks("classify");
  if (model.vision().CanDetect().ok()) info.add_tasks("detect");
  info.set_batchable(model.network().batchable());
  return info;
}

class ModelsService : public v1::Models::CallbackService {
 public:
  explicit ModelsService(Repository& repository) : repository_(repository) {}

  grpc::ServerUnaryReactor* List(grpc::CallbackServerContext* context,
                                 const v1::ListModelsRequest* /*request*/,
                                 v1::ListModelsResponse* response) override {
    return FinishNow(context, ListModels(*response));
  }

  grpc::ServerUnaryReactor* Describe(grpc::CallbackServerContext* context,
                                     const v1::DescribeModelRequest* request,
                                     v1::ModelInfo* response) override {
    return FinishNow(context, DescribeModel(request->model(), *response));
  }

  grpc::ServerUnaryReactor* Load(grpc::CallbackServerContext* context,
                                 const v1::LoadModelRequest* request,
                                 v1::ModelInfo* response) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    repository_.Load(
        request->model(), std::nullopt, [=, this](const absl::Status& status) {
          reactor->Finish(ToGrpcStatus(
              status.ok() ? DescribeModel(request->model(), *response)
                          : status));
        });
    return reactor;
  }

  grpc::ServerUnaryReactor* Unload(
      grpc::CallbackServerContext* context,
      const v1::UnloadModelRequest* request,
      v1::UnloadModelResponse* /*response*/) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    repository_.Unload(request->model(), [reactor](const absl::Status& status) {
      reactor->Finish(ToGrpcStatus(status));
    });
    return reactor;
  }

 private:
  absl::Status ListModels(v1::ListModelsResponse& response) const {
    ASSIGN_OR_RETURN(const std::vector<IndexEntry> index, repository_.Index());
    for (auto first = index.begin(), end = first; first != index.end();
         first = end) {
      while (end != index.end() && end->name == first->name) ++end;
      *response.add_models() = Summarize({first, end}, false);
    }
    return absl::OkStatus();
  }

  absl::Status DescribeModel(const std::string& name,
                             v1::ModelInfo& info) const {
    if (name.empty()) return repository_.Find(name).status();
    ASSIGN_OR_RETURN(const std::vector<IndexEntry> entries,
                     repository_.Index(name));
    info = Summarize(entries, true);
    return absl::OkStatus();
  }

  Repository& repository_;
};

}  // namespace

ServicePtr MakeModelsService(Repository& repository) {
  return std::make_unique<ModelsService>(repository);
}

}  // namespace inferry
