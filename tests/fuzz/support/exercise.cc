#include "tests/fuzz/support/exercise.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <utility>

#include "absl/strings/match.h"
#include "engine/base/status.h"
#include "engine/import/load_model.h"
#include "engine/runtime/context.h"
#include "engine/runtime/network.h"
#include "engine/tensor/convert.h"
#include "engine/text/text_model.h"
#include "engine/vision/vision_model.h"

namespace inferry::fuzz {
namespace {

using Tensors = std::vector<Tensor>;

constexpr int64_t kMaxInputElements = 1 << 14;

const Context& SmallContext() {
  static const auto kContext =
      Context::Create(
          {.threads = 1, .max_run_bytes = 1 << 20, .max_loop_iterations = 50})
          .value();
  return *kContext;
}

absl::Status RunOnPicture(const Network& network, VisionModel& vision,
                          absl::string_view picture) {
  ASSIGN_OR_RETURN(const Geometry geometry, vision.Measure(picture));
  if (std::max(geometry.input.area(), geometry.resized.area()) >
      kMaxInputElements)
    return absl::OkStatus();
  ASSIGN_OR_RETURN(Tensors inputs, vision.AllocateInputs(geometry.input, 1));
  RETURN_IF_ERROR(vision.FillRow(picture, geometry, 0, inputs));
  ASSIGN_OR_RETURN(Tensors outputs, network.Run(inputs));
  RETURN_IF_ERROR(vision.CheckAgainst([&](auto) { return outputs; }));
  return vision.CanDetect().ok()
             ? vision.Detect(outputs, 0, geometry, {}).status()
             : vision.Classify(outputs, 0, 3).status();
}

// In one run, which a model that is not packed allows only for a single text.
absl::Status RunOnTexts(const Network& network, const TextModel& model,
                        const TextBatch& batch) {
  ASSIGN_OR_RETURN(const std::vector<PreparedText> texts, model.Prepare(batch));
  Tensors inputs;
  for (size_t i = 0; i < network.inputs().size(); ++i) {
    Tensors pieces;
    for (const PreparedText& text : texts) pieces.push_back(text.inputs[i]);
    ASSIGN_OR_RETURN(inputs.emplace_back(), JoinRows(pieces));
  }
  ASSIGN_OR_RETURN(const Tensors outputs, network.Run(inputs));
  for (int64_t i = 0; i < std::ssize(texts); ++i) {
    const TextModel::Row row = {outputs, i, texts[i]};
    CheckNotOurFault(model.Embed(row).status());
    CheckNotOurFault(model.Embed(row, {true, 1}).status());
    CheckNotOurFault(model.Classify(row, batch.items[i].text).status());
    CheckNotOurFault(model.Score(row).status());
  }
  return absl::OkStatus();
}

absl::Status RunOnText(const Network& network, const TextModel& model,
                       const std::string& text) {
  CheckNotOurFault(RunOnTexts(network, model, {.items = {{text, "a pair"}}}));
  TextBatch batch = {.items = {{text}}};
  if (model.spec()->is_packed) batch.items.push_back({""});
  return RunOnTexts(network, model, batch);
}

absl::Status Exercise(const std::string& path, absl::string_view picture,
                      const std::string& text) {
  ASSIGN_OR_RETURN(Model model, LoadModel(path));
  VisionModel vision(model, kMaxInputElements);
  const TextModel text_model(model);
  ASSIGN_OR_RETURN(const auto network,
                   Network::Create(std::move(model.graph), SmallContext(),
                                   {.warm_up = false}));
  if (text_model.CanTakeTexts().ok())
    return RunOnText(*network, text_model, text);
  Tensors inputs;
  for (const DataDesc& desc : network->inputs()) {
    Shape shape = desc.shape;
    std::ranges::replace(shape, kOpenSize, 2);
    ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
    if (count > kMaxInputElements) return absl::OkStatus();
    ASSIGN_OR_RETURN(
        inputs.emplace_back(),
        MakeTensor(desc.dtype, shape, std::vector<float>(count, 1)));
  }
  if (!picture.empty() &&
      (vision.CanDetect().ok() || vision.CanClassify().ok()))
    return RunOnPicture(*network, vision, picture);
  return network->Run(inputs).status();
}

}  // namespace

void CheckNotOurFault(const absl::Status& status) {
  if (!absl::IsInternal(status) &&
      !(absl::IsResourceExhausted(status) &&
        absl::StrContains(status.message(), "out of memory"))) {
    return;
  }
  std::cerr << status << "\n";
  std::abort();
}

void ExerciseModel(const std::string& path, absl::string_view picture,
                   const std::string& text) {
  CheckNotOurFault(Exercise(path, picture, text));
}

void Require(bool holds, const char* claim) {
  if (!holds)
    CheckNotOurFault(absl::InternalError(absl::StrCat("not true: ", claim)));
}

}  // namespace inferry::fuzz
