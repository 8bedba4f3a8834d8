// Decoding JPEG, PNG, WebP, BMP, GIF and TIFF, and encoding PNG. All functions
// are thread-safe. Decoding ends early, with the error of Checkpoint(), if its
// run is stopped.

#ifndef ENGINE_VISION_PICTURE_H_
#define ENGINE_VISION_PICTURE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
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
absl::StatusOr<Picture> DecodePicture(absl::string_view encoded,
                                      int64_t max_pixels = kMaxPicturePixels);

// The rows that a decoder gives: as stored, and perhaps shrunk.
struct RowFormat {
  Size stored;
  int orientation = 1;
  int divisor = 1;  // Of each side.

  // Rounded up, so the picture may cover only part of the last row and column.
  Size size() const {
    return {(stored.width + divisor - 1) / divisor,
            (stored.height + divisor - 1) / divisor};
  }
};

// A JPEG comes at 1/2, 1/4 or 1/8 of its size where that leaves the upright
// picture `at_least` so large, which is much faster.
RowFormat ChooseRowFormat(const PictureHeader& header, Size at_least);

// Takes each row in RGB, from the top down. An error ends the decoding.
using PixelRowSink = absl::FunctionRef<absl::Status(const uint8_t* rgb)>;

// Gives each row of a picture to its argument.
using PixelRowSource = absl::FunctionRef<absl::Status(PixelRowSink)>;

// The upright picture of rows in a `format` that is not shrunk.
absl::StatusOr<Picture> GatherRows(const RowFormat& format,
                                   PixelRowSource rows);

// For the `format` chosen from this file's header. A JPEG's rows come as they
// are decoded, so a damaged one may give some before its error.
absl::Status DecodeRows(absl::string_view encoded, const RowFormat& format,
                        PixelRowSink sink);

// About the most memory that decoding and resizing take.
size_t BytesToDecode(const PictureHeader& header, Size at_least);

absl::StatusOr<std::string> EncodePng(const Picture& picture);

}  // namespace inferry

#endif  // ENGINE_VISION_PICTURE_H_
