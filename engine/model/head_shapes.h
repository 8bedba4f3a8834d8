// Checks of the output shapes that heads read. They are made at load, where
// sizes may be open, and again after each run. Thread-safe.

#ifndef ENGINE_MODEL_HEAD_SHAPES_H_
#define ENGINE_MODEL_HEAD_SHAPES_H_

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "engine/model/specs.h"

namespace inferry {

// As a config spells it.
std::string NameOf(BoxUnits units);

// The error for an output that is not as `wanted` describes it.
absl::Status MisfitOutput(const Shape& shape, const char* wanted,
                          const char* role = "output");

// A `label_count` of 0 fits any, as does an open number of classes.
absl::Status CheckLabelCount(int64_t classes, int64_t label_count);

// What a DetectorHead may require of its outputs. In errors, `wanted` describes
// the shape that it reads.
class HeadShapes {
 public:
  // The boxes' output has at least two axes. The arguments must outlive this.
  HeadShapes(const DetectorSpec& spec, std::span<const Shape> outputs,
             int64_t label_count)
      : spec_(spec), outputs_(outputs), label_count_(label_count) {}

  // One output, with a row for each box of one of these `lengths`.
  absl::Status RequireRows(std::initializer_list<int64_t> lengths,
                           const char* wanted) const;
  // One output, where each box has `others` values and then a score for each
  // class.
  absl::Status RequireClassScores(int64_t others, const char* wanted) const;
  // Boxes in one output, and in another a score for each class and `others`.
  absl::Status RequireBoxesAndScores(int64_t others, const char* wanted) const;
  // Boxes, their scores and their labels, in three outputs.
  absl::Status RequireThreeLists() const;

 private:
  const Shape& boxes() const { return outputs_[spec_.boxes_output]; }
  absl::Status RequirePlainBoxes() const;
  std::string WithExtras(const char* wanted) const;

  const DetectorSpec& spec_;
  const std::span<const Shape> outputs_;
  const int64_t label_count_;
};

// `outputs` are all of the model's. A `label_count` of 0 fits any.
absl::Status CheckDetectorShapes(const DetectorSpec& spec,
                                 std::span<const Shape> outputs,
                                 int64_t label_count);

// One vector for each picture, or with `first_token` one for each token.
absl::Status CheckEmbedderShape(const Shape& output, bool first_token);

// One score for each class, with a batch axis or without.
absl::Status CheckClassifierShape(const Shape& output, int64_t label_count);

}  // namespace inferry

#endif  // ENGINE_MODEL_HEAD_SHAPES_H_
