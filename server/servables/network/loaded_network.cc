#include "server/servables/network/loaded_network.h"

#include <algorithm>
#include <utility>

#include "engine/base/status.h"
#include "engine/runtime/context.h"
#include "engine/text/round_up.h"
#include "server/base/text.h"

namespace inferry {
namespace {

std::vector<DataDesc> WithValidNames(std::vector<DataDesc> descs) {
  for (DataDesc& desc : descs) {
    desc.name = ValidUtf8(desc.name);
    for (std::string& name : desc.size_names) name = ValidUtf8(name);
  }
  return descs;
}

int64_t FixedBatchSize(const Model& model) {
  if (!model.image) return 1;
  const Shape& shape = model.inputs[model.image->input].shape;
  return shape.size() == 4 ? std::max<int64_t>(shape.front(), 1) : 1;
}

Variants::Lower LowerOf(const Model& model) {
  return [specialize = model.specialize,
          descs = model.inputs](std::span<const Tensor> inputs) {
    std::vector<DataDesc> request;
    request.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      request.push_back({descs[i].name, inputs[i].dtype(), inputs[i].shape()});
    return specialize(request);
  };
}

}  // namespace

LoadedNetwork::LoadedNetwork(const Model& model, int64_t max_picture_pixels)
    : vision_(model, max_picture_pixels),
      text_(model),
      fixed_batch_size_(FixedBatchSize(model)) {}

absl::StatusOr<std::unique_ptr<LoadedNetwork>> LoadedNetwork::Compile(
    Model& model, const ModelSources& sources, int64_t max_picture_pixels,
    const CompileOptions& options) {
  std::unique_ptr<LoadedNetwork> loaded(
      new LoadedNetwork(model, max_picture_pixels));
  ASSIGN_OR_RETURN(
      CompiledModel compiled,
      CompileModel(model, sources, loaded->vision_, loaded->text_, options));
  loaded->cache_outcome_ = compiled.cache;
  for (auto& [made, row_time] : compiled.replicas) {
    const Network& network = *made;
    Replica& replica = loaded->replicas_.emplace_back(
        Replica{std::move(made), nullptr, row_time});
    if (model.specialize) {
      replica.specialized = std::make_unique<Variants>(
          LowerOf(model), network.context(), options.precision);
    }
    loaded->takes_records_ &= network.takes_records();
    // If one network cannot be batched, no request may count on it.
    if (loaded->least_capable_ == nullptr ||
        (loaded->network().batch_axes() && !network.batch_axes())) {
      loaded->least_capable_ = &network;
    }
  }
  return loaded;
}

Signature LoadedNetwork::Sign(const Model& model) const {
  Signature signature = {.model_inputs = WithValidNames(network().inputs()),
                         .model_outputs = WithValidNames(network().outputs()),
                         .input_scales = model.input_scales,
                         .output_scales = model.output_scales,
                         .aliases = model.input_aliases,
                         .takes_inputs_by_place = model.takes_flat_arrays,
                         .input_ranks_vary = specializes(),
                         .output_ranks_vary = network().has_variants(),
                         .refusal = model.CheckLoneRequest(),
                         .picture_refusal = vision_.CanTakePictures(),
                         .text_refusal = text_.CanTakeTexts(),
                         .picture_input = vision_.image_input()};
  for (int i = 0; i < std::ssize(model.inputs); ++i)
    signature.filled_by_picture.push_back(vision_.Fills(i));
  // The image's layout may be known only from the model's settings.
  if (model.image)
    signature.model_inputs[model.image->input].layout = model.image->layout;
  return signature;
}

MemoryReport LoadedNetwork::memory() const {
  MemoryReport total;
  for (const auto& [network, specialized, row_time] : replicas_) {
    total += network->memory();
    if (specialized != nullptr) total += specialized->memory();
  }
  return total;
}

absl::StatusOr<std::vector<Tensor>> LoadedNetwork::Run(
    size_t replica, const BatchRun& run) const {
  const auto& [network, specialized, row_time] = replicas_[replica];
  if (run.kind == RowKind::kPictures && specialized == nullptr) {
    const std::optional<BoxFilter> filter =
        vision_.FilterFor({.min_score = run.min_score});
    return network->RunOnPictures(run.inputs, run.width,
                                  filter ? &*filter : nullptr);
  }
  if (run.kind == RowKind::kTexts && packs_texts() &&
      network->context().gpu() != nullptr) {
    ASSIGN_OR_RETURN(const std::vector<Tensor> inputs,
                     RoundUpPackedTexts(*text_.spec(), run.inputs));
    return network->Run(inputs, run.width);
  }
  if (specialized == nullptr || network->CheckInputs(run.inputs).ok())
    return network->Run(run.inputs, run.width);
  ASSIGN_OR_RETURN(const auto special, specialized->For(run.inputs));
  return special->Run(run.inputs, run.width);
}

}  // namespace inferry
