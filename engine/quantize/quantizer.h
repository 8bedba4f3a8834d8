// Makes an 8-bit model of an f32 one, from samples of its inputs.

#ifndef ENGINE_QUANTIZE_QUANTIZER_H_
#define ENGINE_QUANTIZE_QUANTIZER_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"
#include "engine/quantize/agreement.h"

namespace inferry::quantize {

inline constexpr double kDefaultTolerance = 0.05;
// A cosine of 0.995 for each sample that is judged, which leaves room for
// unseen texts.
inline constexpr double kDefaultEmbeddingTolerance = 0.1;

struct Options {
  std::string calibration;  // A folder, as Samples reads it.
  // The most that Result::error may be. Layers stay in f32 until it holds.
  double tolerance = kDefaultTolerance;
  int threads = 0;  // 0 takes every core.
  // Told after each unit of a stage's work, and with 0 done at its start.
  std::function<void(const char* stage, size_t done, size_t total)> progress;
};

struct KeptLayer {
  std::string node;
  std::string operation;
  // The error with this layer alone in 8 bits. Unset if the samples give its
  // input no range.
  std::optional<double> error;
};

struct Result {
  std::shared_ptr<const Graph> graph;  // Nothing in it is fused.

  const char* sample_kind = "sample";  // Or "picture" or "text".
  size_t calibration_samples = 0;
  // Those that did not calibrate; 0 if there were too few to spare.
  size_t held_out_samples = 0;
  // The layers kept in f32 because the last check missed the tolerance. If
  // there are none, the samples held out had no part in any choice.
  size_t kept_by_check = 0;
  size_t integer_layers = 0;
  std::vector<KeptLayer> kept;

  // On the samples held out, or else on all.
  Agreement::Task task = Agreement::Task::kPredict;
  double error = 0;
  double mean_cosine = 0;
  double least_cosine = 0;
  Tally answers;
  Tally confident_answers;

  // Medians of alternating runs of the first sample.
  int threads = 0;
  double f32_seconds = 0;
  double int8_seconds = 0;
};

// FailedPrecondition if the model is quantized already, or no layer can be
// within the tolerance. Memory does not depend on the number of samples.
// Thread-safe.
absl::StatusOr<Result> QuantizeModel(const Model& model,
                                     const Options& options);

}  // namespace inferry::quantize

#endif  // ENGINE_QUANTIZE_QUANTIZER_H_
