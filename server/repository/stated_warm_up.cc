#include "server/repository/stated_warm_up.h"

#include <algorithm>
#include <filesystem>
#include <random>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"
#include "inference/model_config.pb.h"
#include "server/base/text.h"

namespace inferry {
namespace {

using inference::ModelWarmup;

// As much as one request may bring.
constexpr size_t kMaxSampleBytes = size_t{256} << 20;
constexpr uint32_t kMaxRepeats = 1000;

absl::StatusOr<Tensor> MakeRow(const ModelWarmup::Input& input, DType dtype,
                               const Shape& shape, const std::string& folder) {
  if (input.has_input_data_file()) {
    ASSIGN_OR_RETURN(const std::string path,
                     PathInside(folder, std::filesystem::path("warmup") /
                                            input.input_data_file()));
    ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxSampleBytes));
    return Annotate(Tensor::FromBytes(dtype, shape, bytes), path);
  }
  // Random integers would be out of range wherever they are indices.
  if (!input.random_data() || !IsFloat(dtype))
    return Tensor::Zeros(dtype, shape);
  std::minstd_rand random(1);
  std::vector<float> values(ElementCount(shape));
  for (float& value : values)
    value = std::uniform_real_distribution<float>()(random);
  return MakeTensor(dtype, shape, values);
}

absl::StatusOr<Tensor> MakeInput(const ModelWarmup& sample,
                                 const WirePort& port,
                                 const std::string& folder,
                                 const Signature& signature) {
  const auto found = sample.inputs().find(port.name);
  if (found == sample.inputs().end()) return Invalid("it is missing");
  Shape shape(found->second.dims().begin(), found->second.dims().end());
  const bool has_batch = signature.max_batch_size > 0;
  const size_t rows = has_batch ? std::max(sample.batch_size(), 1U) : 1;
  if (has_batch) shape.insert(shape.begin(), 1);
  RETURN_IF_ERROR(signature.CheckBatchSize(static_cast<int64_t>(rows)));
  ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
  if (std::max<size_t>(count * SizeOf(port.dtype), sizeof(Tensor)) >
      kMaxSampleBytes / rows) {
    return Invalid("it is over ", kMaxSampleBytes >> 20, " MiB");
  }
  ASSIGN_OR_RETURN(const Tensor row,
                   MakeRow(found->second, port.dtype, shape, folder));
  ASSIGN_OR_RETURN(const Tensor whole, JoinRows(std::vector(rows, row)));
  return signature.ToModel(port, whole);
}

absl::Status WarmUpOn(const ModelWarmup& sample, const std::string& folder,
                      const Signature& signature, RunSample run) {
  if (sample.count() > kMaxRepeats)
    return Invalid("count is over ", kMaxRepeats);
  std::vector<NamedTensor> given;
  for (const DataDesc& desc : signature.model_inputs) {
    const std::string& name = desc.name;
    if (signature.optional_inputs.contains(name) &&
        !sample.inputs().contains(name))
      continue;
    ASSIGN_OR_RETURN(Tensor tensor,
                     Annotate(MakeInput(sample, *signature.FindInput(name),
                                        folder, signature),
                              "input " + Quoted(name)));
    given.push_back({name, std::move(tensor)});
  }
  ASSIGN_OR_RETURN(const std::vector<Tensor> inputs,
                   signature.InModelOrder(std::move(given)));
  for (uint32_t i = 0; i < std::max(sample.count(), 1U); ++i) {
    RETURN_IF_ERROR(run(inputs));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunStatedWarmUp(const inference::ModelConfig& config,
                             const std::string& folder,
                             const Signature& signature, RunSample run) {
  // A model that takes pictures has been warmed up on one already.
  if (std::ranges::any_of(signature.inputs, &WirePort::is_bytes))
    return absl::OkStatus();
  for (const ModelWarmup& sample : config.model_warmup()) {
    RETURN_IF_ERROR(Annotate(WarmUpOn(sample, folder, signature, run),
                             "model_warmup " + Quoted(sample.name())));
  }
  return absl::OkStatus();
}

}  // namespace inferry
