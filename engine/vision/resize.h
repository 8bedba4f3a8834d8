// Resampling of 8-bit pictures.

#ifndef ENGINE_VISION_RESIZE_H_
#define ENGINE_VISION_RESIZE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "engine/model/specs.h"
#include "engine/vision/geometry.h"
#include "engine/vision/picture.h"
#include "engine/vision/pixel_loops.h"
#include "engine/vision/taps.h"

namespace inferry {

// How the part `window` of an upright picture, resized to `size`, is made from
// the rows of its file. A plain value.
struct Resampling {
  static Resampling Of(const RowFormat& format, Size size, Rect window,
                       Filter filter);
  // Leaves rows of this size as they are.
  static Resampling Identity(Size size);

  const Rounding& first_rounding() const;
  const Rounding& second_rounding() const;

  bool as_opencv = false;
  bool down_first = false;
  Taps across;
  Taps down;
};

// Copies `count` pixels. With one channel, they become ITU-R 601 luma.
void CopyPixels(const uint8_t* rgb, int64_t count, int channels, uint8_t* to);

// Resizes a picture as its rows are decoded, so that the large picture is never
// stored or turned. The result lies as the file's rows do, with the pixels that
// turning it upright first would give. Thread-compatible.
class Resizer {
 public:
  Resizer(Resampling resampling, int channels);

  // Takes the source's next row. Call ComputeRow until it fails, before the
  // next.
  void Add(const uint8_t* rgb);
  // Computes the result's next row, if all that it reads has been added.
  bool ComputeRow();

  int width() const { return across_.size(); }
  // The pixel values, 0..255, of one channel of that row.
  const int32_t* plane(int channel) const { return &row_[channel * length_]; }

 private:
  void LayOutTaps();
  // Copies the columns that the filter reads.
  void ReadColumns(const uint8_t* rgb, uint8_t* line) const;
  void ResampleLine(const Rounding& rounding, int32_t* planes) const;
  void BlendDownFirst(std::span<const int32_t> down);

  const int channels_;
  const bool as_opencv_;
  const bool down_first_;
  const Taps across_;
  const Taps down_;
  const int64_t length_;      // Of a plane.
  const int64_t line_bytes_;  // Of the columns that the filter reads.
  std::vector<int32_t> offsets_;
  std::vector<int32_t> weights_;

  int added_ = 0;
  int computed_ = 0;
  std::vector<uint8_t> line_;  // With room to read past its end.
  // A ring of the latest rows: as they came if `down_first_`, or else narrowed.
  std::vector<uint8_t> wide_ring_;
  std::vector<int32_t> narrow_ring_;
  std::vector<const uint8_t*> wide_rows_;
  std::vector<const int32_t*> narrow_rows_;
  std::vector<int32_t> row_;
};

}  // namespace inferry

#endif  // ENGINE_VISION_RESIZE_H_
