// What a detector head is given to read one picture's answer.

#ifndef ENGINE_VISION_HEAD_RUN_H_
#define ENGINE_VISION_HEAD_RUN_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"
#include "engine/tensor/tensor.h"
#include "engine/vision/geometry.h"
#include "engine/vision/nms.h"
#include "engine/vision/results.h"

namespace inferry {

// The numbers in all of a picture's masks. Only noise needs so many.
inline constexpr size_t kMaxMaskCounts = size_t{1} << 23;

// Thread-safe.
struct HeadRun {
  // The picture's part of an output, in f32, without the batch axis that an
  // output of `rank_with_batch` has.
  absl::StatusOr<Tensor> Floats(int output, int rank_with_batch) const;
  // With the class's name, and a box in the picture's pixels.
  Detection DetectionOf(const Candidate& candidate) const;

  const Model& model;
  const DetectorSpec& spec;  // With the request's min_score.
  std::span<const Tensor> outputs;
  int64_t row;
  const Geometry& geometry;
  int top_k;  // 0 keeps all.
};

// Picture pixels [begin, end) along one axis, which lie between the same two
// cells of a map that covers the input.
struct CellGap {
  int begin;
  int end;
  int first;
  int second;
};

struct MapAxis {
  std::vector<CellGap> gaps;
  // By picture pixel, from the first gap's `begin`: the second cell's weight.
  std::vector<float> shares;

  float ShareAt(int pixel) const { return shares[pixel - gaps.front().begin]; }
};

// For bilinear sampling at the pixels from `begin` to `end`, less those that
// the input does not show. `side` chooses the axis.
MapAxis SampleAlong(int Size::* side, const Geometry& geometry, int64_t cells,
                    int begin, int end);

absl::Status CheckMaskCounts(size_t counts);

}  // namespace inferry

#endif  // ENGINE_VISION_HEAD_RUN_H_
