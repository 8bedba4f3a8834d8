// What the decoders of detector heads have in common.

#ifndef ENGINE_VISION_HEAD_READER_H_
#define ENGINE_VISION_HEAD_READER_H_

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/base/probabilities.h"
#include "engine/model/specs.h"
#include "engine/tensor/tensor.h"
#include "engine/vision/box_spread.h"
#include "engine/vision/nms.h"

namespace inferry {

// One picture's part of an output, in f32 and dequantized. Thread-safe.
absl::StatusOr<Tensor> FloatsOfRow(const Tensor& output,
                                   const std::optional<LevelScale>& scale,
                                   bool has_batch_axis, int64_t row);

// Gives a decoder one picture's outputs and collects its candidates, checking
// on the way that the head can be the right one. The first error sticks.
// Thread-compatible.
class HeadReader {
 public:
  using Floats = std::span<const float>;
  using RawBox = std::array<float, 4>;  // In the spec's order.

  // A tensor as rows of its last axis.
  class Rows {
   public:
    Rows() = default;
    explicit Rows(Tensor floats)
        : floats_(std::move(floats)),
          all_(floats_.values<float>()),
          columns_(floats_.rank() > 0 ? floats_.shape().back() : 1) {}

    size_t size() const { return columns_ > 0 ? all_.size() / columns_ : 0; }
    size_t columns() const { return columns_; }
    Floats all() const { return all_; }
    Floats operator[](size_t i) const {
      return all_.subspan(i * columns_, columns_);
    }

   private:
    Tensor floats_;
    Floats all_;
    size_t columns_ = 0;
  };

  // `spec` must outlive it. A `label_count` of 0 fits any class.
  HeadReader(const DetectorSpec& spec, int64_t label_count,
             const Geometry& geometry);

  // Decodes picture `row` of `outputs`, whose shapes have been checked. Once.
  absl::StatusOr<std::vector<Candidate>> Read(std::span<const Tensor> outputs,
                                              const LevelScales& scales,
                                              int64_t row);

  // The rest is for decoders, where `row` is a box's place among all of them.
  const DetectorSpec& spec() const { return spec_; }
  Size input() const { return input_; }
  // A head with a single output finds it in boxes().
  const Rows& boxes() const { return boxes_; }
  const Rows& scores() const { return scores_; }
  const Rows& labels() const { return labels_; }
  // Of boxes in use.
  size_t count() const { return count_; }
  // Then the first picture's rows are among those that fill up a fixed batch.
  bool is_one_list() const { return is_one_list_; }

  // A score of zero marks an unused row.
  bool Passes(float score) const {
    return score >= spec_.min_score && score > 0;
  }
  // Such a row must come to Survey, whatever its score. Others may.
  bool IsSampled(size_t row) const { return (row & sample_mask_) == 0; }

  void Fail(const absl::Status& status) { status_.Update(status); }
  // These fail unless each score can be a probability.
  void CheckScore(float score) {
    if (!IsProbability(score) && !std::isnan(score) && !IsFiller(score))
      RefuseScore(score);
  }
  void CheckScores(Floats scores) {
    for (const float score : scores) CheckScore(score);
  }
  // Notes where a row's box lies.
  void Survey(size_t row, const RawBox& raw, float score);
  // Makes a candidate, if the score passes.
  void Add(size_t row, const RawBox& raw, float score, size_t class_id);

  // These check, survey and add. A negative label marks an unused row.
  void AddLabelled(size_t row, const RawBox& box, float score, float label);
  void AddBestClass(size_t row, const RawBox& box, Floats scores,
                    float objectness = 1);

  void KeepBest(size_t count) { found_ = Best(found_, count); }

 private:
  // Unused rows are filled with 0, -1 or minus infinity.
  static bool IsFiller(float value) {
    return value <= 0 && value == std::trunc(value);
  }

  absl::Status Load(std::span<const Tensor> outputs, const LevelScales& scales,
                    int64_t row);
  void RefuseScore(float score);

  const DetectorSpec& spec_;
  const int64_t label_count_;
  const Size input_;
  BoxSpread spread_;
  size_t sample_mask_ = 0;
  Rows boxes_;
  Rows scores_;
  Rows labels_;
  size_t count_ = 0;
  bool is_one_list_ = false;
  std::vector<Candidate> found_;
  absl::Status status_;
};

}  // namespace inferry

#endif  // ENGINE_VISION_HEAD_READER_H_
