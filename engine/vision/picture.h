// Decoding JPEG, PNG and WebP, and encoding PNG. All functions are thread-safe.
// Decoding ends early, with the error of Checkpoint(), if its run is stopped.

#ifndef ENGINE_VISION_PICTURE_H_
#define ENGINE_VISION_PICTURE_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inferry {

// Larger pictures are refused from their header. The first is a default.
inline constexpr int64_t kMaxPicturePixels = int64_t{1} << 26;
inline constexpr int kMaxPictureSide = 65535;

struct Size {
  int width = 0;
  int height = 0;

  int64_t area() const { return int64_t{width} * height; }
  bool operator==(const Size&) const = default;
};

// 8-bit pixels, row after row with no gaps.
struct Picture {
  Size size;
  int channels = 3;  // 3 for RGB, 1 for grey.
  std::vector<uint8_t> pixels;

  static absl::StatusOr<Picture> Black(Size size, int channels);
  int64_t row_bytes() const { return int64_t{size.width} * channels; }
  const uint8_t* row(int y) const { return pixels.data() + y * row_bytes(); }
  uint8_t* row(int y) { return pixels.data() + y * row_bytes(); }
};

// A stretch of one axis, in pixels.
struct Extent {
  double begin = 0;
  double length = 0;
};

// A picture that its decoder may have shrunk. Its size was rounded up, so the
// original covers only part of the pixels along one edge.
struct ScaledPicture {
  Picture picture;
  Size original;
  Extent across;  // Where the original lies in `picture`.
  Extent down;

  static ScaledPicture Whole(Picture picture) {
    const Size size = picture.size;
    return {std::move(picture),
            size,
            {0, static_cast<double>(size.width)},
            {0, static_cast<double>(size.height)}};
  }
};

// What a file says of its picture, before any pixel is decoded.
struct PictureHeader {
  Size stored;          // Before it is turned upright.
  int orientation = 1;  // As EXIF numbers them.
  // The most that the decoder holds for each stored pixel, beside its result.
  int scratch_bytes_per_pixel = 0;
  bool is_reducible = false;  // Whether the decoder can shrink it.

  Size upright() const;
};

// InvalidArgument for a foreign, damaged or too large picture.
absl::StatusOr<PictureHeader> ReadPictureHeader(
    absl::string_view encoded, int64_t max_pixels = kMaxPicturePixels);

// The upright picture in RGB. Alpha is dropped. Errors as above.
absl::StatusOr<Picture> DecodePicture(absl::string_view encoded);

// The same for a file whose `header` has been read. A JPEG comes at 1/2, 1/4 or
// 1/8 of its size where that leaves the upright picture `at_least` so large,
// which is much faster.
absl::StatusOr<ScaledPicture> DecodeScaledPicture(absl::string_view encoded,
                                                  const PictureHeader& header,
                                                  Size at_least);

// The most memory that such a call takes.
size_t BytesToDecode(const PictureHeader& header, Size at_least);

absl::StatusOr<std::string> EncodePng(const Picture& picture);

}  // namespace inferry

#endif  // ENGINE_VISION_PICTURE_H_
