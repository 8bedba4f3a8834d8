#include "engine/vision/orientation.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/vision/codec.h"

namespace inferry {
namespace {

constexpr int kUpright = 1;
constexpr int kLastOrientation = 8;
// Pixels are moved in squares whose source rows stay in the cache.
constexpr int kTile = 64;

bool SwapsAxes(int orientation) { return orientation >= 5; }
bool ReadsRightToLeft(int orientation) {
  return orientation == 2 || orientation == 3 || orientation >= 7;
}
bool ReadsBottomUp(int orientation) {
  return orientation == 3 || orientation == 4 || orientation == 6 ||
         orientation == 7;
}

int64_t NumberIn(const ExifEntry& entry, ExifByteOrder order) {
  if (entry.size < exif_format_get_size(entry.format)) return 0;
  switch (entry.format) {
    case EXIF_FORMAT_SHORT:
    case EXIF_FORMAT_SSHORT:
      return exif_get_short(entry.data, order);
    case EXIF_FORMAT_LONG:
    case EXIF_FORMAT_SLONG:
      return exif_get_long(entry.data, order);
    default:
      return 0;
  }
}

std::optional<int64_t> OrientationInExif(absl::string_view exif) {
  while (absl::ConsumePrefix(&exif, kExifPrefix)) continue;
  if (exif.empty()) return std::nullopt;
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new(), exif_data_unref);
  if (data == nullptr) return std::nullopt;
  const std::string block = absl::StrCat(kExifPrefix, exif);
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), BytesOf(block), block.size());
  const ExifEntry* entry =
      exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr) return std::nullopt;
  return NumberIn(*entry, exif_data_get_byte_order(data.get()));
}

// The property is an attribute or an element.
int64_t OrientationInXmp(absl::string_view xmp) {
  constexpr absl::string_view kName = "tiff:Orientation";
  for (size_t at = xmp.find(kName); at != absl::string_view::npos;
       at = xmp.find(kName)) {
    xmp.remove_prefix(at + kName.size());
    if ((absl::ConsumePrefix(&xmp, "=\"") || absl::ConsumePrefix(&xmp, ">")) &&
        !xmp.empty() && absl::ascii_isdigit(xmp[0])) {
      return xmp[0] - '0';
    }
  }
  return kUpright;
}

void Mirror(Extent& extent, int pixels) {
  extent.begin = pixels - extent.begin - extent.length;
}

// Four bytes are one move. Only a run's ends can be the last pixel of a buffer.
void CopyPixels(const uint8_t* from, int64_t step, int64_t count, uint8_t* to) {
  const int64_t last = count - 1;
  std::memcpy(to, from, 3);
#pragma GCC unroll 4
  for (int64_t x = 1; x < last; ++x)
    std::memcpy(to + 3 * x, from + x * step, 4);
  std::memcpy(to + 3 * last, from + last * step, 3);
}

// The cache lines of a run of neighbouring pixels.
void Prefetch(const uint8_t* first, int64_t step, int64_t count) {
  constexpr int64_t kPixelsInLine = 64 / 3;
  for (int64_t x = 0; x < count; x += kPixelsInLine)
    __builtin_prefetch(first + x * step);
}

absl::StatusOr<Picture> TurnPixels(const Picture& rgb, int orientation) {
  const uint8_t* origin = rgb.pixels.data();
  int64_t step_x = 3;
  int64_t step_y = rgb.row_bytes();
  if (ReadsRightToLeft(orientation)) {
    origin += step_x * (rgb.size.width - 1);
    step_x = -step_x;
  }
  if (ReadsBottomUp(orientation)) {
    origin += step_y * (rgb.size.height - 1);
    step_y = -step_y;
  }
  if (SwapsAxes(orientation)) std::swap(step_x, step_y);

  ASSIGN_OR_RETURN(Picture upright,
                   Picture::Black(UprightSize(rgb.size, orientation), 3));
  Pacer pacer;
  const auto [width, height] = upright.size;
  for (int top = 0; top < height; top += kTile) {
    for (int64_t left = 0; left < width; left += kTile) {
      const int64_t right = std::min<int64_t>(left + kTile, width);
      const int bottom = std::min(top + kTile, height);
      for (int y = top; y < bottom; ++y) {
        // The processor cannot foresee the next tile, whose rows lie far apart.
        const int64_t ahead = right + y - top;
        if (SwapsAxes(orientation) && ahead < width) {
          Prefetch(origin + top * step_y + ahead * step_x, step_y,
                   bottom - top);
          Prefetch(upright.row(y) + 3 * right, 3,
                   std::min<int64_t>(kTile, width - right));
        }
        CopyPixels(origin + y * step_y + left * step_x, step_x, right - left,
                   upright.row(y) + 3 * left);
      }
      RETURN_IF_ERROR(pacer.Spend((right - left) * (bottom - top)));
    }
  }
  return upright;
}

}  // namespace

int OrientationIn(absl::string_view exif, absl::string_view xmp) {
  const std::optional<int64_t> tag = OrientationInExif(exif);
  const int64_t orientation = tag ? *tag : OrientationInXmp(xmp);
  return orientation > kUpright && orientation <= kLastOrientation
             ? static_cast<int>(orientation)
             : kUpright;
}

Size UprightSize(Size stored, int orientation) {
  return SwapsAxes(orientation) ? Size{stored.height, stored.width} : stored;
}

absl::StatusOr<ScaledPicture> TurnUpright(ScaledPicture rgb, int orientation) {
  if (orientation == kUpright) return rgb;
  const Size size = rgb.picture.size;
  if (ReadsRightToLeft(orientation)) Mirror(rgb.across, size.width);
  if (ReadsBottomUp(orientation)) Mirror(rgb.down, size.height);
  if (SwapsAxes(orientation)) std::swap(rgb.across, rgb.down);
  rgb.original = UprightSize(rgb.original, orientation);
  ASSIGN_OR_RETURN(rgb.picture, TurnPixels(rgb.picture, orientation));
  return rgb;
}

}  // namespace inferry
