// How well a quantized model's answers agree with those of f32.

#ifndef ENGINE_QUANTIZE_AGREEMENT_H_
#define ENGINE_QUANTIZE_AGREEMENT_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "engine/quantize/samples.h"

namespace inferry::quantize {

struct Tally {
  void Count(bool agrees) {
    ++all;
    agreeing += agrees ? 1 : 0;
  }

  int64_t agreeing = 0;
  int64_t all = 0;
};

// Sums over samples, in memory that does not grow. Thread-compatible.
class Agreement {
 public:
  enum class Task : uint8_t { kClassify, kDetect, kPredict, kEmbed };

  // Both must outlive this.
  Agreement(const VisionModel& vision, const TextModel& text);

  absl::Status Add(const Sample& sample, std::span<const Tensor> actual,
                   std::span<const Tensor> expected);

  Task task() const { return task_; }

  // From 0 to 1. For classes and objects, the share of the probability that has
  // moved. For tensors, or if no object was found at all, the mean relative L2
  // error of the worst output, or of the worst embedding. It is 1 if Detect
  // would refuse any answer.
  double error() const;

  // Of the embeddings of a text: the mean, and the least.
  double mean_cosine() const {
    return cosines_ / static_cast<double>(std::max<int64_t>(samples_, 1));
  }
  double least_cosine() const { return least_cosine_; }

  // The best class of each picture, text or token, or each object that f32
  // finds.
  const Tally& answers() const { return answers_; }
  // Those of them to which f32 gives more than 0.5.
  const Tally& confident_answers() const { return confident_; }

 private:
  absl::Status AddEmbeddings(const TextModel::Row& actual,
                             const TextModel::Row& expected);
  absl::Status AddTextClasses(const TextModel::Row& actual,
                              const TextModel::Row& expected);
  absl::Status AddClasses(std::span<const Tensor> actual,
                          std::span<const Tensor> expected, int64_t row);
  absl::Status AddObjects(std::span<const Tensor> actual,
                          std::span<const Tensor> expected, int64_t row,
                          const Geometry& geometry);
  void Count(float probability, bool agrees);
  void Weigh(double actual, double expected);

  const VisionModel& vision_;
  const TextModel& text_;
  Task task_ = Task::kPredict;
  Tally answers_;
  Tally confident_;
  bool fails_a_request_ = false;
  double moved_ = 0;
  double weight_ = 0;
  std::vector<double> output_errors_;
  double cosines_ = 0;
  double least_cosine_ = 1;
  int64_t samples_ = 0;
};

}  // namespace inferry::quantize

#endif  // ENGINE_QUANTIZE_AGREEMENT_H_
