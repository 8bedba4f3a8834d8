// Resampling of 8-bit pictures.

#ifndef ENGINE_VISION_RESIZE_H_
#define ENGINE_VISION_RESIZE_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "engine/model/specs.h"
#include "engine/vision/geometry.h"
#include "engine/vision/picture.h"
#include "engine/vision/pixel_loops.h"
#include "engine/vision/taps.h"

namespace inferry {

// Gives a resized picture one row at a time, so that all it writes stays in the
// cache. Thread-compatible.
class Resizer {
 public:
  // For the part `window` of `source` resized to `size`. The rest is never
  // computed. `source` must outlive this.
  Resizer(const ScaledPicture& source, Size size, Rect window, Filter filter);

  // Computes row `y` of the window. Rows are cheapest from the top down.
  void ComputeRow(int y);
  // The pixel values, 0..255, of one channel of that row.
  const int32_t* plane(int channel) const { return &row_[channel * length_]; }

 private:
  void LayOutTaps(const Taps& across);
  void ResampleLine(const Rounding& rounding, int32_t* planes) const;
  // Row `y` of the source at its new width.
  const int32_t* NarrowRow(int y);

  const Picture& picture_;
  const bool as_opencv_;
  const bool columns_first_;
  const Taps down_;
  const int64_t length_;  // Of a plane.
  int tap_count_ = 0;
  std::vector<int32_t> offsets_;
  std::vector<int32_t> weights_;

  std::vector<uint8_t> line_;  // A source row, and room to read past its end.
  std::vector<int32_t> ring_;  // The latest narrow rows.
  std::vector<int> row_in_slot_;
  std::vector<const int32_t*> tap_rows_;
  std::vector<int32_t> row_;
};

// From RGB to ITU-R 601 luma, as in Pillow and OpenCV, in place. It fails only
// at a Checkpoint(), which leaves the picture spoilt.
absl::Status ConvertToGray(Picture& picture);

}  // namespace inferry

#endif  // ENGINE_VISION_RESIZE_H_
