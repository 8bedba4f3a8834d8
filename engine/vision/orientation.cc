#include "engine/vision/orientation.h"

#include <libexif/exif-data.h>

#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "engine/vision/codec.h"

namespace inferry {
namespace {

constexpr int kUpright = 1;
constexpr int kLastOrientation = 8;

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

PixelSteps PixelStepsOf(int orientation, Size upright, int64_t pitch) {
  const Size stored = UprightSize(upright, orientation);
  PixelSteps steps = {.down = pitch};
  if (SwapsAxes(orientation)) std::swap(steps.across, steps.down);
  if (ReadsRightToLeft(orientation)) {
    steps.origin += steps.across * (stored.width - 1);
    steps.across = -steps.across;
  }
  if (ReadsBottomUp(orientation)) {
    steps.origin += steps.down * (stored.height - 1);
    steps.down = -steps.down;
  }
  return steps;
}

}  // namespace inferry
