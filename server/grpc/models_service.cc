#include <memory>

#include "engine/base/status.h"
#include "inferry/v1/models.grpc.pb.h"
#include "proto/convert/tensor_proto.h"
#include "server/base/text.h"
#include "server/grpc/reactors.h"
#include "server/grpc/services.h"

namespace inferry {
namespace {

v1::ModelInfo Summarize(const Repository::Index::value_type& entry) {
  const auto& [name, loaded] = entry;
  v1::ModelInfo info;
  info.set_name(name);
  info.set_ready(loaded.ok());
  if (!loaded.ok()) {
    info.set_error(ErrorText(loaded.status()));
    return info;
  }
  const ServedModel& model = **loaded;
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
  explicit ModelsService(const Repository& repository)
      : repository_(repository) {}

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

 private:
  absl::Status ListModels(v1::ListModelsResponse& response) const {
    ASSIGN_OR_RETURN(const Repository::Index* index, repository_.List());
    for (const auto& entry : *index) *response.add_models() = Summarize(entry);
    return absl::OkStatus();
  }

  absl::Status DescribeModel(const std::string& name,
                             v1::ModelInfo& info) const {
    ASSIGN_OR_RETURN(const auto* entry, repository_.FindEntry(name));
    info = Summarize(*entry);
    if (const auto& model = entry->second; model.ok()) {
      for (const std::string& label : (*model)->labels())
        info.add_labels(label);
    }
    return absl::OkStatus();
  }

  const Repository& repository_;
};

}  // namespace

ServicePtr MakeModelsService(const Repository& repository) {
  return std::make_unique<ModelsService>(repository);
}

}  // namespace inferry
