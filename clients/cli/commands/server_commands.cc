// `inferry predict`, `models`, `load`, `unload`, and `bench` with tensors.

#include <iostream>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/commands/connect.h"
#include "clients/cli/commands/files.h"
#include "clients/cli/commands/load.h"
#include "clients/cli/output/text.h"
#include "clients/cpp/client.h"
#include "engine/base/status.h"
#include "proto/convert/tensor_proto.h"

namespace inferry::cli {
namespace {

using TensorInfos = google::protobuf::RepeatedPtrField<v1::TensorInfo>;

absl::StatusOr<DataDesc> ToDesc(const v1::TensorInfo& info) {
  DataDesc desc{
      .name = info.name(),
      .shape = {info.shape().begin(), info.shape().end()},
      .size_names = {info.size_names().begin(), info.size_names().end()}};
  desc.size_names.resize(desc.shape.size());
  for (const Layout layout :
       {Layout::kNCHW, Layout::kNHWC, Layout::kCHW, Layout::kHWC}) {
    if (NameOf(layout) == info.layout()) desc.layout = layout;
  }
  ASSIGN_OR_RETURN(desc.dtype, FromProto(info.dtype()));
  return desc;
}

absl::Status AppendRows(const std::string& role, const TensorInfos& infos,
                        Rows& rows) {
  for (const v1::TensorInfo& info : infos) {
    ASSIGN_OR_RETURN(const DataDesc desc, ToDesc(info));
    rows.push_back({role, desc.name, TypeString(desc), info.layout()});
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Summarize(const v1::ModelInfo& model) {
  if (!model.ready()) {
    Rows reason;
    for (const absl::string_view line : absl::StrSplit(model.error(), '\n')) {
      reason.push_back({std::string(line)});
    }
    return absl::StrCat(Printable(model.name()), ": not ready\n",
                        Table(reason));
  }
  Rows rows;
  RETURN_IF_ERROR(AppendRows("input", model.inputs(), rows));
  RETURN_IF_ERROR(AppendRows("output", model.outputs(), rows));
  const std::string title =
      absl::StrCat(model.name(), " (version ", model.version(),
                   "): ", absl::StrJoin(model.tasks(), ", "));
  return absl::StrCat(Printable(title), "\n", Table(rows));
}

absl::StatusOr<std::vector<DataDesc>> DescribeInputs(const Client& client,
                                                     const std::string& name) {
  ASSIGN_OR_RETURN(const v1::ModelInfo model, client.DescribeModel(name));
  if (!model.ready()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "model \"", model.name(), "\" is not ready: ", model.error()));
  }
  std::vector<DataDesc> descs;
  for (const v1::TensorInfo& info : model.inputs()) {
    ASSIGN_OR_RETURN(descs.emplace_back(), ToDesc(info));
  }
  return descs;
}

v1::PredictRequest RequestFor(const std::string& model,
                              std::span<const DataDesc> descs,
                              std::span<const Tensor> inputs) {
  v1::PredictRequest request;
  request.set_model(model);
  for (size_t i = 0; i < inputs.size(); ++i) {
    *request.add_inputs() = ToProto(descs[i].name, inputs[i]);
  }
  return request;
}

}  // namespace

absl::Status BenchTensors(const Options& options) {
  const Client client = ConnectForBench(options);
  ASSIGN_OR_RETURN(const auto descs, DescribeInputs(client, options.model));
  ASSIGN_OR_RETURN(const auto inputs, ReadOrSeedInputs(options, descs));
  const v1::PredictRequest request = RequestFor(options.model, descs, inputs);
  return MeasureLoad(options, "predict " + DescribeInputs(descs, inputs),
                     [&] { return client.Predict(request).status(); });
}

absl::Status Predict(const Options& options) {
  const Client client = Connect(options);
  ASSIGN_OR_RETURN(const auto descs, DescribeInputs(client, options.model));
  ASSIGN_OR_RETURN(const auto inputs, ReadInputs(options.inputs, descs));
  const v1::PredictRequest request = RequestFor(options.model, descs, inputs);
  ASSIGN_OR_RETURN(const v1::PredictResponse response, client.Predict(request));

  std::vector<Output> outputs;
  for (const v1::Tensor& output : response.outputs()) {
    ASSIGN_OR_RETURN(Tensor tensor, FromProto(output));
    outputs.push_back({output.name(), std::move(tensor)});
  }
  return WriteOutputs(outputs, options.output_dir);
}

absl::Status ListModels(const Options& options) {
  ASSIGN_OR_RETURN(const v1::ListModelsResponse list,
                   Connect(options).ListModels());
  if (list.models().empty()) std::cerr << "The server has no models.\n";
  for (const v1::ModelInfo& model : list.models()) {
    ASSIGN_OR_RETURN(const std::string summary, Summarize(model));
    std::cout << summary;
  }
  return absl::OkStatus();
}

absl::Status LoadOnServer(const Options& options) {
  ASSIGN_OR_RETURN(const v1::ModelInfo model,
                   Connect(options).LoadModel(options.model));
  ASSIGN_OR_RETURN(const std::string summary, Summarize(model));
  std::cout << summary;
  return absl::OkStatus();
}

absl::Status UnloadOnServer(const Options& options) {
  return Connect(options).UnloadModel(options.model);
}

}  // namespace inferry::cli
