// `inferry compare`.

#include <algorithm>
#include <iostream>
#include <optional>

#include "absl/strings/str_format.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/commands/files.h"
#include "clients/cli/commands/local_model.h"
#include "clients/cli/output/progress_bar.h"
#include "clients/cli/output/text.h"
#include "engine/base/status.h"
#include "engine/import/load_model.h"
#include "engine/quantize/comparison.h"
#include "engine/quantize/samples.h"

namespace inferry::cli {
namespace {

using quantize::ComparedStep;
using quantize::Comparison;

// Above what rounding adds up to in a deep network.
double DefaultTolerance(Precision precision, bool has_integer_steps) {
  if (has_integer_steps) return 0.3;
  if (precision == Precision::kF32) return 1e-4;
  return precision == Precision::kBF16 ? 8e-2 : 1e-2;
}

absl::StatusOr<std::vector<Tensor>> PictureOrTensors(const Options& options,
                                                     const LocalModel& local) {
  if (options.images.empty()) return InputsOf(options, local);
  ASSIGN_OR_RETURN(
      const ReadyInputs ready,
      quantize::ReadPicture(VisionModel(local.model), options.images[0]));
  return ready.inputs;
}

std::string ErrorText(std::optional<double> error) {
  return error ? absl::StrFormat("%.1e", *error) : "-";
}

const char* Mark(std::optional<double> error, double tolerance) {
  return error > tolerance ? "differs" : "";
}

Rows StepRows(const Comparison& comparison, double tolerance) {
  Rows rows = {
      {"step", "error", "", "back end", "operation", "output", "node"}};
  for (const auto& [step, error] : comparison.steps) {
    rows.push_back({absl::StrCat(rows.size() - 1), ErrorText(error),
                    Mark(error, tolerance), step.backend, step.operation,
                    step.output, step.node});
  }
  return rows;
}

Rows OutputRows(const Comparison& comparison, const Network& network,
                double tolerance) {
  Rows rows;
  for (const double error : comparison.output_errors) {
    rows.push_back({network.outputs()[rows.size()].name, ErrorText(error),
                    Mark(error, tolerance)});
  }
  return rows;
}

std::string Label(const std::vector<ComparedStep>& steps, size_t index) {
  const StepReport& step = steps[index].step;
  return absl::StrCat("step ", index, ", node \"", step.node, "\" (",
                      step.operation, ")");
}

// The step that goes furthest past the worst error before it.
size_t LargestRise(const std::vector<ComparedStep>& steps) {
  size_t found = 0;
  double largest = 0;
  double worst = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    const double error = steps[i].error.value_or(0);
    if (error - worst > largest) {
      largest = error - worst;
      found = i;
    }
    worst = std::max(worst, error);
  }
  return found;
}

Rows VerdictRows(const Comparison& comparison, double tolerance) {
  const std::vector<ComparedStep>& steps = comparison.steps;
  const auto first = std::ranges::find_if(
      steps, [&](const ComparedStep& step) { return step.error > tolerance; });
  const bool outputs_depart =
      std::ranges::any_of(comparison.output_errors,
                          [&](double error) { return error > tolerance; });
  const auto compared = std::ranges::count_if(
      steps, [](const ComparedStep& step) { return step.error.has_value(); });
  Rows rows = {
      {"Compared", absl::StrCat(compared, " of ", steps.size(), " steps")}};
  if (first != steps.end()) {
    rows.push_back(
        {"First mismatch", absl::StrCat(Label(steps, first - steps.begin()),
                                        ", by ", ErrorText(first->error))});
  } else if (outputs_depart) {
    rows.push_back({"First mismatch",
                    "an output: the cause is in a step with no counterpart, or "
                    "in the optimiser"});
  } else {
    rows.push_back({"First mismatch", "none"});
  }
  if (compared > 0 && (first != steps.end() || comparison.has_integer_steps))
    rows.push_back({"Largest rise", Label(steps, LargestRise(steps))});
  if (!comparison.refusal.empty())
    rows.push_back({"Refused", comparison.refusal});
  return rows;
}

}  // namespace

absl::Status Compare(const Options& options) {
  ASSIGN_OR_RETURN(const LocalModel local,
                   LoadLocally(options, /*warm_up=*/false));
  const Network& network = *local.network;
  if (!network.context().optimizes()) {
    return Invalid(
        "the reference back end is what the others are compared with; choose "
        "another --context");
  }
  ASSIGN_OR_RETURN(const std::vector<Tensor> inputs,
                   PictureOrTensors(options, local));
  ASSIGN_OR_RETURN(
      const Model reference,
      LoadFromPathOrHub(
          options.reference.empty() ? options.model : options.reference,
          PeekAtInputs(options.inputs)));
  std::optional<ProgressBar> bar;
  ASSIGN_OR_RETURN(const Comparison comparison,
                   quantize::CompareSteps(network, reference.graph, inputs,
                                          [&](size_t done, size_t total) {
                                            if (!bar) bar.emplace(total);
                                            bar->Show(done);
                                          }));
  bar.reset();
  const double tolerance = options.tolerance.value_or(
      DefaultTolerance(local.precision, comparison.has_integer_steps));
  std::cout << Printable(local.model.name) << "\n"
            << Table({{"Context", DescribeContext(local)},
                      {"Reference",
                       reference.name + " on the reference back end"},
                      {"Inputs", DescribeInputs(network.inputs(), inputs)},
                      {"Tolerance", ErrorText(tolerance) + " relative L2"}});
  PrintSection("Steps", StepRows(comparison, tolerance));
  PrintSection("Outputs", OutputRows(comparison, network, tolerance));
  PrintSection("Verdict", VerdictRows(comparison, tolerance));
  if (comparison.has_integer_steps && options.reference.empty()) {
    Warn(
        "this checks the integer kernels alone; to see what quantizing has "
        "cost, name the f32 model with --reference");
  }
  return absl::OkStatus();
}

}  // namespace inferry::cli
