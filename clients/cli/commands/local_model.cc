#include "clients/cli/commands/local_model.h"

#include <utility>
#include <vector>

#include "clients/cli/commands/files.h"
#include "clients/cli/output/progress_bar.h"
#include "clients/cli/output/text.h"
#include "engine/base/status.h"
#include "engine/download/fetch_model.h"
#include "engine/runtime/seeded_inputs.h"
#include "engine/text/text_model.h"
#include "engine/vision/vision_model.h"

namespace inferry::cli {

absl::StatusOr<std::string> LocalPathOf(const std::string& path) {
  if (!IsHubAddress(path)) return path;
  constexpr uint64_t kMegabyte = 1000000;
  std::optional<ProgressBar> bar;
  std::string shown;
  uint64_t shown_megabytes = 0;
  const auto progress = [&](const std::string& file, uint64_t done,
                            uint64_t total) {
    if (std::exchange(shown, file) != file || !bar)
      bar.emplace(total / kMegabyte, Printable(file) + ", MB");
    if (std::exchange(shown_megabytes, done / kMegabyte) != done / kMegabyte)
      bar->Show(done / kMegabyte);
  };
  return FetchModel(path, {progress, Warn});
}

absl::StatusOr<Model> LoadFromPathOrHub(const std::string& path,
                                        std::span<const DataDesc> request,
                                        IfStateful if_stateful) {
  ASSIGN_OR_RETURN(const std::string local, LocalPathOf(path));
  ASSIGN_OR_RETURN(Model model, LoadModel(local, request, {}, if_stateful));
  if (IsHubAddress(path))
    model.name = HubName::Parse(path).value_or(HubName()).name;
  return model;
}

absl::StatusOr<LocalModel> LoadLocally(const Options& options, bool warm_up,
                                       IfStateful if_stateful) {
  LocalModel local;
  ASSIGN_OR_RETURN(local.contexts, Contexts::Create({.threads = options.threads,
                                                     .warn = Warn}));
  // A missing device is told before a large model has been read.
  if (!options.context.empty())
    RETURN_IF_ERROR(local.contexts->Open(options.context).status());
  ASSIGN_OR_RETURN(local.model, LoadFromPathOrHub(options.model,
                                                  PeekAtInputs(options.inputs),
                                                  if_stateful));
  std::vector<std::string> names = local.model.contexts;
  if (!options.context.empty()) names = {options.context};
  if (names.empty()) names = {"cpu"};
  ASSIGN_OR_RETURN(const Contexts::Opened opened,
                   Annotate(local.contexts->OpenAll(names), options.model));
  for (const std::string& warning : opened.warnings) Warn(warning);
  local.precision =
      PrecisionNamed(options.precision)
          .value_or(local.model.precision.value_or(Precision::kF32));
  NetworkOptions network_options{.warm_up = warm_up,
                                 .precision = local.precision};
  if (warm_up) {
    network_options.example_inputs = VisionModel(local.model).ExampleInputs();
    network_options.example_sizes_are_fixed =
        local.model.image && local.model.image->width > 0;
  }
  ASSIGN_OR_RETURN(
      local.network,
      Annotate(Network::Create(std::move(local.model.graph),
                               *opened.contexts.front(), network_options),
               options.model));
  if (const auto warning = local.network->WarnIfIdleDevice()) Warn(*warning);
  return local;
}

absl::StatusOr<std::vector<Tensor>> InputsOf(const Options& options,
                                             const LocalModel& local) {
  const std::optional<TextSpec>& text = local.model.text;
  // Seeded lengths would not add up to the tokens.
  if (text && text->is_packed && options.inputs.empty()) {
    if (!options.shapes.empty())
      return Invalid(
          "a text encoder takes --batch for its texts and --size for their "
          "tokens, not --shape");
    std::vector<Tensor> inputs =
        TextModel(local.model)
            .ExampleInputs(options.size.value_or(kDefaultSeededSize));
    for (Tensor& input : inputs) {
      ASSIGN_OR_RETURN(input, JoinRows(std::vector(options.batch, input)));
    }
    return inputs;
  }
  const VisionModel vision(local.model);
  std::vector<Tensor> examples;
  if (options.inputs.empty() && !options.size)
    examples = vision.ExampleInputs();
  std::vector<DataDesc> inputs = local.network->inputs();
  if (const auto& image = local.model.image)
    inputs[image->input].layout = image->layout;
  const int first_axis = vision.has_batch_axis() ? 1 : 0;
  for (size_t i = 0; i < examples.size(); ++i) {
    for (int axis = first_axis; axis < examples[i].rank(); ++axis)
      inputs[i].shape[axis] = examples[i].shape()[axis];
  }
  ASSIGN_OR_RETURN(std::vector<Tensor> tensors,
                   ReadOrSeedInputs(options, inputs));
  if (examples.empty()) return tensors;
  // Only the example has true values for the inputs that come with a picture.
  for (const AuxiliaryInput& input : local.model.auxiliary_inputs) {
    if (examples[input.input].shape() == tensors[input.input].shape())
      tensors[input.input] = examples[input.input];
  }
  return tensors;
}

std::string DescribeContext(const LocalModel& local) {
  const Context& context = local.network->context();
  if (context.gpu() == nullptr) return context.name();
  return absl::StrCat(context.name(), " (", context.ReportDevice().description,
                      "), ", NameOf(local.precision));
}

}  // namespace inferry::cli
