#include "engine/vision/picture.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/base/status.h"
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
};

constexpr auto kFormats = std::to_array<Format>({
    {"JPEG", 0, "\xFF\xD8\xFF", ReadJpegHeader, DecodeJpeg},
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

absl::StatusOr<Inspection> Inspect(absl::string_view encoded) {
  ASSIGN_OR_RETURN(const Format* format, FormatOf(encoded));
  ASSIGN_OR_RETURN(const PictureHeader header,
                   Annotate(format->read_header(encoded), Damaged(*format)));
  const auto [width, height] = header.size;
  if (std::min(width, height) < 1 ||
      std::max(width, height) > kMaxPictureSide ||
      header.size.area() > kMaxPicturePixels) {
    return Invalid("the picture has ", width, "x", height,
                   " pixels; the limit is ", kMaxPicturePixels,
                   " pixels, with sides of 1 to ", kMaxPictureSide);
  }
  return Inspection{format, header.size, OrientationIn(header.exif)};
}

}  // namespace

absl::StatusOr<Size> MeasurePicture(absl::string_view encoded) {
  ASSIGN_OR_RETURN(const Inspection found, Inspect(encoded));
  return UprightSize(found.stored, found.orientation);
}

absl::StatusOr<Picture> DecodePicture(absl::string_view encoded) {
  return CatchExceptions([&]() -> absl::StatusOr<Picture> {
    ASSIGN_OR_RETURN(const Inspection found, Inspect(encoded));
    Picture rgb = Picture::Black(found.stored, 3);
    RETURN_IF_ERROR(
        Annotate(found.format->decode(encoded, rgb), Damaged(*found.format)));
    return TurnUpright(std::move(rgb), found.orientation);
  });
}

}  // namespace inferry
