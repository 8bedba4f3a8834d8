// `inferry run`, `inspect`, `profile`, and `bench` without a server.

#include <algorithm>
#include <iostream>
#include <map>
#include <utility>

#include "absl/strings/str_format.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/commands/dump.h"
#include "clients/cli/commands/files.h"
#include "clients/cli/commands/load.h"
#include "clients/cli/commands/local_model.h"
#include "clients/cli/commands/step_times.h"
#include "clients/cli/output/text.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/model/warnings.h"
#include "engine/runtime/network.h"
#include "engine/text/text_model.h"
#include "engine/vision/vision_model.h"

namespace inferry::cli {
namespace {

std::string DescribeBatching(const Network& network) {
  const std::optional<BatchAxes>& axes = network.batch_axes();
  if (!axes) return "no: " + network.unbatchable_reason();
  std::string text = "yes";
  for (size_t i = 0; i < axes->inputs.size() && !axes->AreAllFirst(); ++i) {
    const int axis = axes->inputs[i];
    absl::StrAppend(&text, i == 0 ? ": " : ", ", network.inputs()[i].name,
                    axis == BatchAxes::kShared
                        ? " shared"
                        : absl::StrCat(" on axis ", axis));
  }
  return text;
}

Rows SummaryRows(const LocalModel& local) {
  const Model& model = local.model;
  const Network& network = *local.network;
  VisionModel vision(model);
  const TextModel text(model);
  const absl::Status fit =
      vision.CheckAgainst([&](auto inputs) { return network.Probe(inputs); });
  Rows rows = {
      {"Tasks",
       absl::StrCat(
           "predict",
           vision.CanClassify().ok() || text.CanClassify().ok() ? ", classify"
                                                                : "",
           vision.CanDetect().ok() ? ", detect" : "",
           vision.CanEmbed().ok() || text.CanEmbed().ok() ? ", embed" : "",
           text.CanRerank().ok() ? ", rerank" : "",
           model.text ? ", tokenize" : "")},
      {"Context", DescribeContext(local)},
      {"Batches", model.text && model.text->is_packed
                      ? "yes: texts of any lengths, packed"
                      : DescribeBatching(network)},
      {"Weights",
       absl::StrFormat(
           "%.1f MiB",
           static_cast<double>(network.memory().weight_bytes) / (1 << 20))}};
  for (const std::string& warning : WarningsAbout(model)) {
    rows.push_back({"Warning", warning});
  }
  if (!fit.ok()) rows.push_back({"Warning", std::string(fit.message())});
  if (const auto warning = network.WarnIfIdleDevice())
    rows.push_back({"Warning", *warning});
  return rows;
}

Rows TensorRows(std::span<const DataDesc> descs) {
  Rows rows;
  for (const DataDesc& desc : descs) {
    rows.push_back(
        {desc.name, TypeString(desc), std::string(NameOf(desc.layout))});
  }
  return rows;
}

Rows SettingRows(std::span<const Setting> settings) {
  Rows rows;
  for (const Setting& setting : settings) {
    rows.push_back({setting.key, setting.value, "from " + setting.source});
  }
  return rows;
}

Rows PlanRows(std::span<const StepReport> steps) {
  Rows rows = {
      {"step", "segment", "back end", "operation", "output", "node", "method"}};
  for (size_t i = 0; i < steps.size(); ++i) {
    const StepReport& step = steps[i];
    rows.push_back({absl::StrCat(i), absl::StrCat(step.segment), step.backend,
                    step.operation, step.output, step.node, step.method});
  }
  return rows;
}

// How many steps of each operation run on one of `backends`.
Rows FallbackRows(std::span<const StepReport> steps,
                  const std::vector<std::string>& backends) {
  std::map<std::string, int> counts;
  for (const StepReport& step : steps) {
    if (std::ranges::count(backends, step.backend) > 0)
      ++counts[step.operation];
  }
  Rows rows;
  for (const auto& [operation, count] : counts) {
    rows.push_back(
        {operation, absl::StrCat(count, " of ", steps.size(), " steps")});
  }
  return rows;
}

}  // namespace

absl::Status Run(const Options& options) {
  // A warm-up pays only where there is a second run.
  ASSIGN_OR_RETURN(const LocalModel local,
                   LoadLocally(options, /*warm_up=*/false));
  const Network& network = *local.network;
  ASSIGN_OR_RETURN(const std::vector<Tensor> inputs,
                   ReadInputs(options.inputs, network.inputs()));
  ASSIGN_OR_RETURN(const std::vector<Tensor> tensors,
                   options.dump_dir.empty()
                       ? network.Run(inputs)
                       : RunAndDump(network, inputs, options.dump_dir));
  std::vector<Output> outputs;
  outputs.reserve(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    outputs.push_back({network.outputs()[i].name, tensors[i]});
  }
  return WriteOutputs(outputs, options.output_dir);
}

absl::Status Inspect(const Options& options) {
  // With the warm-up, as in the server, because it decides about batching.
  ASSIGN_OR_RETURN(const LocalModel local,
                   LoadLocally(options, /*warm_up=*/true, IfStateful::kLoad));
  const Network& network = *local.network;
  const std::vector<StepReport> steps = network.steps();
  std::cout << Printable(local.model.name) << "\n" << Table(SummaryRows(local));
  PrintSection("Inputs", TensorRows(network.inputs()));
  PrintSection("Outputs", TensorRows(network.outputs()));
  PrintSection("Settings", SettingRows(local.model.settings));
  PrintSection("Plan", PlanRows(steps));
  if (network.context().gpu() != nullptr) {
    PrintSection("On the CPU", FallbackRows(steps, {"cpu", "reference"}));
  }
  PrintSection("On the reference back end", FallbackRows(steps, {"reference"}));
  return absl::OkStatus();
}

absl::Status Profile(const Options& options) {
  ASSIGN_OR_RETURN(const LocalModel local,
                   LoadLocally(options, /*warm_up=*/true));
  const Network& network = *local.network;
  ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, InputsOf(options, local));
  // The first run of a size plans it.
  RETURN_IF_ERROR(network.Run(inputs).status());
  StepTimes times;
  Trace trace;
  for (int i = 0; i < options.runs; ++i) {
    ASSIGN_OR_RETURN(const std::vector<StepTiming> run,
                     network.Profile(inputs));
    times.AddRun(run);
    if (!options.trace.empty()) trace.AddRun(run);
  }
  std::cout << Printable(local.model.name) << "\n"
            << Table(
                   {{"Inputs", DescribeInputs(network.inputs(), inputs)},
                    {"Threads", absl::StrCat(network.context().pool().size())},
                    {"Runs", absl::StrCat(options.runs)}});
  PrintSection("Steps", RowsByStep(times));
  PrintSection("Operations", RowsByOperation(times));
  if (options.trace.empty()) return absl::OkStatus();
  return WriteFile(options.trace, trace.Json());
}

absl::Status BenchLocally(const Options& options) {
  ASSIGN_OR_RETURN(const LocalModel local,
                   LoadLocally(options, /*warm_up=*/true));
  const Network& network = *local.network;
  ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, InputsOf(options, local));
  // Runs that overlap share the threads out.
  const int width = std::max(
      1, network.context().pool().size() / std::max(1, options.concurrency));
  return MeasureLoad(
      options,
      absl::StrCat(
          DescribeInputs(network.inputs(), inputs), " on ",
          network.context().gpu() != nullptr
              ? DescribeContext(local)
              : absl::StrCat(width, width == 1 ? " thread" : " threads")),
      [&] { return network.Run(inputs, width).status(); });
}

}  // namespace inferry::cli
