// `inferry quantize`.

#include <cmath>
#include <iostream>
#include <optional>

#include "absl/strings/str_format.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/commands/local_model.h"
#include "clients/cli/output/progress_bar.h"
#include "clients/cli/output/text.h"
#include "engine/base/status.h"
#include "engine/import/native/save_model.h"
#include "engine/quantize/quantizer.h"

namespace inferry::cli {
namespace {

using quantize::Result;
using Task = quantize::Agreement::Task;

// Less than this is within the noise of the timing.
constexpr double kLeastSpeedUp = 1.05;

// To the two decimals that are shown.
double SpeedUp(const Result& result) {
  return std::round(100 * result.f32_seconds / result.int8_seconds) / 100;
}

std::string TallyText(const quantize::Tally& tally) {
  if (tally.all == 0) return "there are none";
  return absl::StrFormat("%d of %d (%.1f%%)", tally.agreeing, tally.all,
                         100.0 * static_cast<double>(tally.agreeing) /
                             static_cast<double>(tally.all));
}

Rows SummaryRows(const Result& result) {
  return {{"Calibration",
           absl::StrCat(result.calibration_samples, " ", result.sample_kind,
                        result.calibration_samples == 1 ? "" : "s")},
          {"Layers", absl::StrCat(result.integer_layers, " in int8, ",
                                  result.kept.size(), " kept in f32")},
          {"Speed-up",
           absl::StrFormat(
               "%s%.2fx: %.4g ms against %.4g ms in f32, on %d thread%s",
               SpeedUp(result) < kLeastSpeedUp ? "none, " : "", SpeedUp(result),
               1e3 * result.int8_seconds, 1e3 * result.f32_seconds,
               result.threads, result.threads == 1 ? "" : "s")}};
}

Rows AgreementRows(const Result& result, double tolerance) {
  Rows rows;
  if (result.task == Task::kEmbed) {
    rows = {
        {"Cosine", absl::StrFormat("%.4f on average, %.4f at least",
                                   result.mean_cosine, result.least_cosine)}};
  } else if (result.task != Task::kPredict) {
    rows = {{result.task == Task::kDetect ? "Same objects" : "Same top class",
             TallyText(result.answers)},
            {"Where f32 is above 0.5", TallyText(result.confident_answers)}};
  }
  rows.push_back({"Error", absl::StrFormat("%.3g, with a tolerance of %g",
                                           result.error, tolerance)});
  return rows;
}

Rows KeptRows(const Result& result) {
  Rows rows = {{"error alone", "operation", "node"}};
  for (const quantize::KeptLayer& layer : result.kept) {
    rows.push_back(
        {layer.error ? absl::StrFormat("%.2g", *layer.error) : "no range",
         layer.operation, layer.node});
  }
  return rows;
}

void Report(const Result& result, const std::string& folder, double tolerance) {
  std::cout << Printable(folder) << "\n" << Table(SummaryRows(result));
  PrintSection(result.held_out_samples > 0
                   ? absl::StrCat("Agreement with f32 on ",
                                  result.held_out_samples, " more, held out")
                   : "Agreement with f32 on the same samples",
               AgreementRows(result, tolerance));
  if (!result.kept.empty()) PrintSection("Kept in f32", KeptRows(result));
  if (result.held_out_samples == 0) {
    Warn(
        "there are too few samples to hold any out, so other inputs may agree "
        "less well; 100 or more are best");
  }
  if (result.held_out_samples > 0 && result.kept_by_check > 0) {
    Warn(absl::StrCat(
        "the samples held out missed the tolerance until ",
        result.kept_by_check,
        " more of the layers stayed in f32, so other inputs may agree less "
        "well than they now do; give more samples"));
  }
  if (SpeedUp(result) < kLeastSpeedUp)
    Warn("on this machine the int8 model is no faster than the f32 one");
}

}  // namespace

absl::Status Quantize(const Options& options) {
  RETURN_IF_ERROR(CheckFolderIsFree(options.output_dir));
  ASSIGN_OR_RETURN(Model model, LoadFromPathOrHub(options.model));
  const bool embeds = TextModel(model).CanEmbed().ok();
  std::optional<ProgressBar> bar;
  const quantize::Options asked = {
      .calibration = options.calibration_dir,
      .tolerance = options.tolerance.value_or(
          embeds ? quantize::kDefaultEmbeddingTolerance
                 : quantize::kDefaultTolerance),
      .threads = options.threads,
      .progress = [&](const char* stage, size_t done, size_t total) {
        if (done == 0 || !bar) bar.emplace(total, stage);
        bar->Show(done);
      }};
  ASSIGN_OR_RETURN(
      const Result result,
      Annotate(quantize::QuantizeModel(model, asked), options.model));
  bar.reset();
  model.graph = result.graph;
  RETURN_IF_ERROR(SaveModel(model, options.output_dir));
  Report(result, options.output_dir, asked.tolerance);
  return absl::OkStatus();
}

}  // namespace inferry::cli
