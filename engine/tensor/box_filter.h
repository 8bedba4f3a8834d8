// Which of a detector's boxes are worth copying back from a device. The others
// may come back as zeros. A plain value.

#ifndef ENGINE_TENSOR_BOX_FILTER_H_
#define ENGINE_TENSOR_BOX_FILTER_H_

#include <bit>
#include <cstddef>

namespace inferry {

struct BoxFilter {
  // About 128 boxes of each picture are kept whatever their scores, for the
  // checks of the head: those whose number has no bit of this mask.
  static size_t SampleMask(size_t boxes) {
    return std::bit_ceil(boxes / 128) - 1;
  }

  // Among the network's outputs. Its last two axes are [boxes, values] or,
  // with `has_box_columns`, [values, boxes].
  int output = 0;
  bool has_box_columns = false;
  // Where a box has its scores: `scores` values from `first_score` on, or with
  // a count of 0, all from there but the last `other_values`.
  int first_score = 0;
  int scores = 0;
  int other_values = 0;
  // A box is kept unless all its scores are from 0 to below this.
  float min_score = 0;
};

}  // namespace inferry

#endif  // ENGINE_TENSOR_BOX_FILTER_H_
