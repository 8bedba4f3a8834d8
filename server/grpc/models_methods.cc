// inferry.v1.Models.

#include <algorithm>
#include <span>

#include "engine/base/status.h"
#include "inferry/v1/models.pb.h"
#include "proto/convert/tensor_proto.h"
#include "server/grpc/methods.h"
#include "server/repository/repository.h"
#include "server/servables/network/loaded_network.h"
#include "server/servables/sequencing.h"

namespace inferry {
namespace {

void AddTensors(std::span<const DataDesc> descs, const LevelScales& scales,
                google::protobuf::RepeatedPtrField<v1::TensorInfo>& infos) {
  for (int i = 0; i < std::ssize(descs); ++i) {
    v1::TensorInfo& info = *infos.Add() = ToProto(descs[i]);
    if (const std::optional<LevelScale> levels = ScaleAt(scales, i)) {
      info.mutable_quantization()->set_scale(levels->scale);
      info.mutable_quantization()->set_zero_point(levels->zero);
    }
  }
}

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
  const Servable& model = *ready->model;
  if (with_labels)
    info.mutable_labels()->Assign(model.labels().begin(), model.labels().end());
  info.set_version(model.version());
  const Signature& signature = ShownView(model.signature());
  AddTensors(signature.model_inputs, signature.input_scales,
             *info.mutable_inputs());
  AddTensors(signature.model_outputs, signature.output_scales,
             *info.mutable_outputs());
  for (const Task task : kAllTasks) {
    if (model.Offers(task).ok()) info.add_tasks(NameOf(task));
  }
  info.set_batchable(model.network() != nullptr &&
                     model.network()->network().batchable());
  if (model.network() == nullptr || model.network()->text().spec() == nullptr)
    return info;
  const TextModel& text = model.network()->text();
  info.mutable_text()->set_max_tokens(
      static_cast<int32_t>(text.spec()->max_tokens));
  if (text.CanEmbed().ok())
    info.mutable_text()->set_dimensions(
        static_cast<int32_t>(text.dimensions()));
  for (const auto& [name, prompt] : text.spec()->prompts)
    info.mutable_text()->add_prompt_names(name);
  return info;
}

absl::StatusOr<v1::ListModelsResponse> List(const Repository& repository) {
  ASSIGN_OR_RETURN(const std::vector<IndexEntry> index, repository.Index());
  v1::ListModelsResponse response;
  for (auto first = index.begin(), end = first; first != index.end();
       first = end) {
    while (end != index.end() && end->name == first->name) ++end;
    *response.add_models() = Summarize({first, end}, false);
  }
  return response;
}

absl::StatusOr<v1::ModelInfo> Describe(const Repository& repository,
                                       const std::string& name,
                                       const std::string& version = "") {
  if (name.empty()) return repository.Find(name).status();
  if (!version.empty()) {
    ASSIGN_OR_RETURN(const ModelPtr model, repository.Find(name, version));
    const IndexEntry entry = {.name = model->name(), .model = model};
    return Summarize({&entry, 1}, true);
  }
  ASSIGN_OR_RETURN(const std::vector<IndexEntry> entries,
                   repository.Index(name));
  return Summarize(entries, true);
}

}  // namespace

void AddModelsMethods(Repository& repository, GrpcMethods& methods) {
  methods["/inferry.v1.Models/List"] = {Answering<v1::ListModelsRequest>(
      [&](const auto& /*request*/) { return List(repository); })};
  methods["/inferry.v1.Models/Describe"] = {
      AnsweringWhenLoaded<v1::DescribeModelRequest>(
          repository, &v1::DescribeModelRequest::model,
          [&](const auto& request) {
            return Describe(repository, request.model(),
                            request.model_version());
          })};

  const auto load = [&](const auto& request, const Respond& respond) {
    repository.Load(request.model(), std::nullopt,
                    [&repository, respond,
                     name = request.model()](const absl::Status& status) {
                      if (!status.ok()) return respond(status, {});
                      RespondWith(respond, Describe(repository, name));
                    });
  };
  const auto unload = [&](const auto& request, const Respond& respond) {
    repository.Unload(request.model(),
                      RespondingEmpty<v1::UnloadModelResponse>(respond));
  };
  methods["/inferry.v1.Models/Load"] = {
      .handler = Starting<v1::LoadModelRequest>(load),
      .access = Access::kAdmin};
  methods["/inferry.v1.Models/Unload"] = {
      .handler = Starting<v1::UnloadModelRequest>(unload),
      .access = Access::kAdmin};
}

}  // namespace inferry
