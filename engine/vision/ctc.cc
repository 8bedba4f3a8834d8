// Connectionist temporal classification: the text of a line, from a score for
// each character at each step. Class 0 is the blank.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "engine/base/pacer.h"
#include "engine/base/probabilities.h"
#include "engine/base/status.h"
#include "engine/model/head_shapes.h"
#include "engine/vision/map_heads.h"
#include "engine/vision/pixel_loops.h"

namespace inferry {
namespace {

// After the alphabet comes a space, or two if the alphabet's file ends in one.
constexpr int64_t kMostSpaces = 2;

absl::Status CheckSteps(const Shape& shape, int64_t alphabet) {
  if (shape.size() != 3)
    return MisfitOutput(shape, "[batch, steps, characters]");
  const int64_t spaces = shape[2] - 1 - alphabet;
  if (shape[2] == kOpenSize || (spaces >= 0 && spaces <= kMostSpaces))
    return absl::OkStatus();
  return Invalid("the alphabet has ", alphabet,
                 " characters, but the network scores ", shape[2],
                 ", with the blank and perhaps a space");
}

// Alphabets have thousands of characters, so the search goes by blocks.
size_t PlaceOfBest(std::span<const float> scores) {
  constexpr size_t kBlock = 256;
  std::array<float, kBlock> best;
  best.fill(-INFINITY);
  for (size_t at = 0; at < scores.size(); at += kBlock)
    KeepLarger(&scores[at],
               std::span(best).first(std::min(kBlock, scores.size() - at)));
  const float top = std::ranges::max(best);
  size_t first = scores.size();
  for (size_t lane = 0; lane < kBlock; ++lane) {
    for (size_t at = lane; best[lane] == top && at < first; at += kBlock) {
      if (scores[at] == top) first = at;
    }
  }
  return first;
}

float ProbabilityAt(std::span<const float> scores, size_t place) {
  constexpr float kSumTolerance = 0.02;  // For probabilities in f16.
  if (scores[place] <= 1 + kSumTolerance &&
      std::abs(std::reduce(scores.begin(), scores.end()) - 1) < kSumTolerance)
    return scores[place];
  std::vector<float> probabilities(scores.begin(), scores.end());
  SoftmaxInPlace(probabilities);
  return probabilities[place];
}

}  // namespace

absl::Status FitCtc(const Model& model, DetectorSpec& spec) {
  if (model.labels.empty()) {
    return Invalid(
        "it needs an alphabet: name a file with a character on each line as "
        "`labels`");
  }
  return CheckSteps(model.outputs[spec.boxes_output].shape,
                    std::ssize(model.labels));
}

absl::StatusOr<std::vector<Detection>> ReadCtc(const HeadRun& run) {
  const std::vector<std::string>& alphabet = run.model.labels;
  RETURN_IF_ERROR(CheckSteps(run.outputs[run.spec.boxes_output].shape(),
                             std::ssize(alphabet)));
  ASSIGN_OR_RETURN(const Tensor steps, run.Floats(run.spec.boxes_output, 3));
  const int64_t classes = steps.shape()[1];
  std::string text;
  double sum = 0;
  int count = 0;
  size_t before = 0;
  Pacer pacer;
  for (int64_t step = 0; step < steps.shape()[0]; ++step) {
    RETURN_IF_ERROR(pacer.Spend(classes));
    const auto scores = steps.values<float>().subspan(step * classes, classes);
    const size_t best = PlaceOfBest(scores);
    if (best == scores.size()) return Invalid("its scores are NaN");
    if (best == std::exchange(before, best) || best == 0) continue;
    // A label file loses the spaces around its lines.
    const bool is_space = best > alphabet.size() || alphabet[best - 1].empty();
    text += is_space ? " " : alphabet[best - 1];
    sum += ProbabilityAt(scores, best);
    ++count;
  }
  if (absl::StripAsciiWhitespace(text).empty()) return std::vector<Detection>();
  const auto probability = static_cast<float>(sum / count);
  if (std::isnan(probability)) return Invalid("its scores are NaN");
  if (probability < run.spec.min_score) return std::vector<Detection>();
  const Size size = run.geometry.picture;
  return std::vector<Detection>{
      {.class_name = "text",
       .probability = probability,
       .box = {0, 0, static_cast<float>(size.width),
               static_cast<float>(size.height)},
       .line = LineOfText{std::move(text), probability}}};
}

}  // namespace inferry
