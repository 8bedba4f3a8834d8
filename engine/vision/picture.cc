#include "engine/vision/picture.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/base/status.h"
#include "engine/memory/pages.h"
#include "engine/vision/codec.h"
#include "engine/vision/orientation.h"

namespace inferry {
namespace {

struct Format {
  const char* name;
  size_t signature_offset;
  absl::string_view signature;
  // Null for a format that is known only so that errors can name it.
  decltype(&ReadJpegHeader) read_header = nullptr;
  decltype(&DecodeJpeg) decode = nullptr;
  decltype(&DecodeReducedJpeg) decode_reduced = nullptr;
};

constexpr auto kFormats = std::to_array<Format>({
    {"JPEG", 0, "\xFF\xD8\xFF", ReadJpegHeader, DecodeJpeg, DecodeReducedJpeg},
    {"PNG", 0, "\x89PNG\r\n\x1A\n", ReadPngHeader, DecodePng},
    {"WebP", 8, "WEBP", ReadWebpHeader, DecodeWebp},
    {"GIF", 0, "GIF8"},
    {"BMP", 0, "BM"},
    {"TIFF", 0, "II*"},
    {"TIFF", 0, {"MM\0*", 4}},
    {"HEIC or AVIF", 4, "ftyp"},
});

struct Inspection {
  const Format* format;
  Size stored;
  int orientation;
  int scratch_bytes_per_pixel;
};

absl::StatusOr<const Format*> FormatOf(absl::string_view encoded) {
  if (encoded.empty()) return Invalid("the picture is empty");
  for (const Format& format : kFormats) {
    const size_t offset = std::min(format.signature_offset, encoded.size());
    if (encoded.substr(offset, format.signature.size()) != format.signature)
      continue;
    if (format.decode != nullptr) return &format;
    return Invalid("the picture looks like ", format.name,
                   "; convert it to JPEG, PNG or WebP");
  }
  return Invalid("not a JPEG, PNG or WebP picture");
}

std::string Damaged(const Format& format) {
  return absl::StrCat("cannot decode the ", format.name, " picture");
}

absl::StatusOr<Inspection> Inspect(absl::string_view encoded,
                                   int64_t max_pixels) {
  ASSIGN_OR_RETURN(const Format* format, FormatOf(encoded));
  ASSIGN_OR_RETURN(const PictureHeader header,
                   Annotate(format->read_header(encoded), Damaged(*format)));
  const auto [width, height] = header.size;
  if (std::min(width, height) < 1 ||
      std::max(width, height) > kMaxPictureSide ||
      header.size.area() > max_pixels) {
    return Invalid("the picture has ", width, "x", height,
                   " pixels; the limit is ", max_pixels,
                   " pixels, with sides of 1 to ", kMaxPictureSide);
  }
  return Inspection{format, header.size, OrientationIn(header.exif, header.xmp),
                    header.scratch_bytes_per_pixel};
}

// libjpeg has other scales, but vector code only for these.
int DivisorFor(const Inspection& found, Size at_least) {
  if (found.format->decode_reduced == nullptr) return 1;
  const Size upright = UprightSize(found.stored, found.orientation);
  for (const int divisor : {8, 4, 2}) {
    if (upright.width / divisor >= at_least.width &&
        upright.height / divisor >= at_least.height) {
      return divisor;
    }
  }
  return 1;
}

absl::StatusOr<ScaledPicture> Decode(absl::string_view encoded, Size at_least,
                                     int64_t max_pixels) {
  ASSIGN_OR_RETURN(const Inspection found, Inspect(encoded, max_pixels));
  const Format& format = *found.format;
  const int divisor = DivisorFor(found, at_least);
  const auto [width, height] = found.stored;
  ScaledPicture rgb = {
      .picture = Picture::Black(
          {(width + divisor - 1) / divisor, (height + divisor - 1) / divisor},
          3),
      .original = found.stored,
      .across = {0, static_cast<double>(width) / divisor},
      .down = {0, static_cast<double>(height) / divisor}};
  RETURN_IF_ERROR(Annotate(
      divisor == 1 ? format.decode(encoded, rgb.picture)
                   : format.decode_reduced(encoded, divisor, rgb.picture),
      Damaged(format)));
  return TurnUpright(std::move(rgb), found.orientation);
}

}  // namespace

Picture Picture::Black(Size size, int channels) {
  Picture picture = {size, channels};
  const size_t bytes = size.area() * channels;
  // Faulting in a photograph's small pages costs more than decoding it.
  picture.pixels.reserve(bytes);
  PreferHugePages(picture.pixels.data(), bytes);
  picture.pixels.resize(bytes);
  return picture;
}

absl::StatusOr<Size> MeasurePicture(absl::string_view encoded,
                                    int64_t max_pixels) {
  ASSIGN_OR_RETURN(const Inspection found, Inspect(encoded, max_pixels));
  return UprightSize(found.stored, found.orientation);
}

absl::StatusOr<size_t> BytesToDecode(absl::string_view encoded, Size at_least) {
  ASSIGN_OR_RETURN(const Inspection found, Inspect(encoded, INT64_MAX));
  const int divisor = DivisorFor(found, at_least);
  const int64_t pixels = found.stored.area();
  const int copies = found.orientation > 1 ? 2 : 1;
  return pixels * found.scratch_bytes_per_pixel +
         pixels * 3 * copies / divisor / divisor;
}

absl::StatusOr<Picture> DecodePicture(absl::string_view encoded) {
  ASSIGN_OR_RETURN(
      ScaledPicture whole,
      DecodeScaledPicture(encoded, {kMaxPictureSide, kMaxPictureSide}));
  return std::move(whole.picture);
}

absl::StatusOr<ScaledPicture> DecodeScaledPicture(absl::string_view encoded,
                                                  Size at_least,
                                                  int64_t max_pixels) {
  return CatchExceptions([&] { return Decode(encoded, at_least, max_pixels); });
}

}  // namespace inferry
