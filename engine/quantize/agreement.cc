#include "engine/quantize/agreement.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/base/box.h"
#include "engine/base/status.h"
#include "engine/quantize/difference.h"

namespace inferry::quantize {
namespace {

constexpr float kConfident = 0.5;
constexpr float kSameObject = 0.5;  // Intersection over union.
// Objects are weighed from here up, whatever the model's own threshold is.
constexpr float kLeastScore = 0.05;
constexpr int kMostObjects = 300;

bool IsSameObject(const Box& a, const Box& b) {
  if (const auto overlap = OverlapOf(a, b))
    return overlap->iou() >= kSameObject;
  // Clipping leaves a box that lies outside the picture with no area.
  return AreaOf(a) + AreaOf(b) == 0;
}

// Takes the best of `objects` that is `wanted` out of them, and gives its
// score, or else 0.
float TakeMatch(const Detection& wanted, std::vector<Detection>& objects) {
  const auto match = std::ranges::find_if(objects, [&](const Detection& one) {
    return one.class_id == wanted.class_id && IsSameObject(one.box, wanted.box);
  });
  if (match == objects.end()) return 0;
  const float score = match->probability;
  objects.erase(match);
  return score;
}

// So that crossing the threshold is no jump.
float AboveLeast(float score) { return std::max(score - kLeastScore, 0.F); }

}  // namespace

Agreement::Agreement(const VisionModel& vision, const TextModel& text)
    : vision_(vision), text_(text) {
  if (vision.CanClassify().ok()) task_ = Task::kClassify;
  if (vision.CanDetect().ok()) task_ = Task::kDetect;
}

absl::Status Agreement::Add(const Sample& sample,
                            std::span<const Tensor> actual,
                            std::span<const Tensor> expected) {
  ++samples_;
  if (sample.text) {
    task_ = text_.CanEmbed().ok() ? Task::kEmbed : Task::kClassify;
    const TextModel::Row ours = {actual, 0, *sample.text};
    const TextModel::Row theirs = {expected, 0, *sample.text};
    return task_ == Task::kEmbed ? AddEmbeddings(ours, theirs)
                                 : AddTextClasses(ours, theirs);
  }
  output_errors_.resize(expected.size());
  for (size_t i = 0; i < expected.size(); ++i)
    output_errors_[i] += std::min(Difference(actual[i], expected[i]), 1.0);
  for (int64_t row = 0; row < sample.rows && task_ != Task::kPredict; ++row) {
    RETURN_IF_ERROR(task_ == Task::kClassify
                        ? AddClasses(actual, expected, row)
                        : AddObjects(actual, expected, row, sample.geometry));
  }
  return absl::OkStatus();
}

double Agreement::error() const {
  if (fails_a_request_) return 1;
  if (weight_ > 0) return moved_ / weight_;
  // The distance between two vectors of length 1; 0 if there were none.
  if (output_errors_.empty())
    return std::sqrt(std::clamp(2 - 2 * least_cosine_, 0.0, 1.0));
  return std::ranges::max(output_errors_) / static_cast<double>(samples_);
}

absl::Status Agreement::AddEmbeddings(const TextModel::Row& actual,
                                      const TextModel::Row& expected) {
  ASSIGN_OR_RETURN(const Embedding ours,
                   text_.Embed(actual, {.normalize = true}));
  ASSIGN_OR_RETURN(const Embedding theirs,
                   text_.Embed(expected, {.normalize = true}));
  const double cosine = std::inner_product(
      ours.values.begin(), ours.values.end(), theirs.values.begin(), 0.0);
  cosines_ += cosine;
  least_cosine_ = std::min(least_cosine_, cosine);
  return absl::OkStatus();
}

absl::Status Agreement::AddTextClasses(const TextModel::Row& actual,
                                       const TextModel::Row& expected) {
  ASSIGN_OR_RETURN(std::vector<float> ours,
                   text_.Probabilities(actual, Scoring::kProbability));
  ASSIGN_OR_RETURN(std::vector<float> theirs,
                   text_.Probabilities(expected, Scoring::kProbability));
  // A lone score stands for two classes.
  if (text_.spec()->result_size == 1 && ours.size() == 1) {
    ours.push_back(1 - ours[0]);
    theirs.push_back(1 - theirs[0]);
  }
  const int64_t classes = std::max<int64_t>(text_.spec()->result_size, 2);
  for (int64_t at = 0; at + classes <= std::ssize(ours); at += classes) {
    const auto best = [&](const std::vector<float>& all) {
      return std::max_element(all.begin() + at, all.begin() + at + classes) -
             all.begin();
    };
    Count(theirs[best(theirs)], best(ours) == best(theirs));
  }
  for (size_t i = 0; i < ours.size(); ++i) Weigh(ours[i], theirs[i]);
  return absl::OkStatus();
}

absl::Status Agreement::AddClasses(std::span<const Tensor> actual,
                                   std::span<const Tensor> expected,
                                   int64_t row) {
  ASSIGN_OR_RETURN(auto ours, vision_.Classify(actual, row, 0));
  ASSIGN_OR_RETURN(auto theirs, vision_.Classify(expected, row, 0));
  if (theirs.empty() || ours.size() != theirs.size())
    return Invalid("the number of classes is not fixed");
  Count(theirs[0].probability, ours[0].class_id == theirs[0].class_id);
  std::ranges::sort(ours, {}, &ClassScore::class_id);
  for (const ClassScore& one : theirs)
    Weigh(ours[one.class_id].probability, one.probability);
  return absl::OkStatus();
}

absl::Status Agreement::AddObjects(std::span<const Tensor> actual,
                                   std::span<const Tensor> expected,
                                   int64_t row, const Geometry& geometry) {
  const DetectOptions faint_too = {kMostObjects, kLeastScore};
  ASSIGN_OR_RETURN(const auto theirs,
                   vision_.Detect(expected, row, geometry, faint_too));
  // The settings suit the original, so an impossible answer is rounding's.
  const auto found_with = [&](const DetectOptions& options) {
    const auto found = vision_.Detect(actual, row, geometry, options);
    if (!found.ok()) fails_a_request_ = true;
    return found.value_or(std::vector<Detection>());
  };
  std::vector<Detection> ours = found_with(faint_too);
  for (const Detection& object : theirs)
    Weigh(AboveLeast(TakeMatch(object, ours)), AboveLeast(object.probability));
  for (const Detection& extra : ours) Weigh(AboveLeast(extra.probability), 0);

  // What a user would be told.
  ours = found_with({});
  ASSIGN_OR_RETURN(const auto told,
                   vision_.Detect(expected, row, geometry, {kMostObjects}));
  for (const Detection& object : told)
    Count(object.probability, TakeMatch(object, ours) > 0);
  return absl::OkStatus();
}

void Agreement::Count(float probability, bool agrees) {
  answers_.Count(agrees);
  if (probability > kConfident) confident_.Count(agrees);
}

void Agreement::Weigh(double actual, double expected) {
  moved_ += std::abs(actual - expected);
  weight_ += std::abs(actual) + std::abs(expected);
}

}  // namespace inferry::quantize
