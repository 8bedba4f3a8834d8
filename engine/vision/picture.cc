#include "engine/vision/picture.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/base/pacer.h"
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

// libjpeg has other scales, but vector code only for these.
int DivisorFor(const PictureHeader& header, Size at_least) {
  if (!header.is_reducible) return 1;
  const Size upright = header.upright();
  for (const int divisor : {8, 4, 2}) {
    if (upright.width / divisor >= at_least.width &&
        upright.height / divisor >= at_least.height) {
      return divisor;
    }
  }
  return 1;
}

absl::StatusOr<ScaledPicture> Decode(absl::string_view encoded,
                                     const PictureHeader& header,
                                     Size at_least) {
  ASSIGN_OR_RETURN(const Format* format, FormatOf(encoded));
  const int divisor =
      format->decode_reduced == nullptr ? 1 : DivisorFor(header, at_least);
  const auto [width, height] = header.stored;
  ScaledPicture rgb = {.original = header.stored,
                       .across = {0, static_cast<double>(width) / divisor},
                       .down = {0, static_cast<double>(height) / divisor}};
  ASSIGN_OR_RETURN(rgb.picture,
                   Picture::Black({(width + divisor - 1) / divisor,
                                   (height + divisor - 1) / divisor},
                                  3));
  const absl::Status status =
      divisor == 1 ? format->decode(encoded, rgb.picture)
                   : format->decode_reduced(encoded, divisor, rgb.picture);
  if (absl::IsInvalidArgument(status))
    return Annotate(status, Damaged(*format));
  RETURN_IF_ERROR(status);
  return TurnUpright(std::move(rgb), header.orientation);
}

}  // namespace

absl::StatusOr<Picture> Picture::Black(Size size, int channels) {
  Picture picture = {size, channels};
  const size_t bytes = size.area() * channels;
  // Faulting in a photograph's small pages costs more than decoding it.
  picture.pixels.reserve(bytes);
  PreferHugePages(picture.pixels.data(), bytes);
  Pacer pacer;
  for (int y = 1; y <= size.height; ++y) {
    picture.pixels.resize(y * picture.row_bytes());
    RETURN_IF_ERROR(pacer.Spend(size.width));
  }
  return picture;
}

Size PictureHeader::upright() const { return UprightSize(stored, orientation); }

absl::StatusOr<PictureHeader> ReadPictureHeader(absl::string_view encoded,
                                                int64_t max_pixels) {
  ASSIGN_OR_RETURN(const Format* format, FormatOf(encoded));
  ASSIGN_OR_RETURN(const CodecHeader header,
                   Annotate(format->read_header(encoded), Damaged(*format)));
  const auto [width, height] = header.size;
  if (std::min(width, height) < 1 ||
      std::max(width, height) > kMaxPictureSide ||
      header.size.area() > max_pixels) {
    return Invalid("the picture has ", width, "x", height,
                   " pixels; the limit is ", max_pixels,
                   " pixels, with sides of 1 to ", kMaxPictureSide);
  }
  return PictureHeader{header.size, OrientationIn(header.exif, header.xmp),
                       header.scratch_bytes_per_pixel,
                       format->decode_reduced != nullptr};
}

size_t BytesToDecode(const PictureHeader& header, Size at_least) {
  const int divisor = DivisorFor(header, at_least);
  const int64_t pixels = header.stored.area();
  const int copies = header.orientation > 1 ? 2 : 1;
  return pixels * header.scratch_bytes_per_pixel +
         pixels * 3 * copies / divisor / divisor;
}

absl::StatusOr<Picture> DecodePicture(absl::string_view encoded) {
  ASSIGN_OR_RETURN(const PictureHeader header,
                   CatchExceptions([&] { return ReadPictureHeader(encoded); }));
  ASSIGN_OR_RETURN(ScaledPicture whole,
                   DecodeScaledPicture(encoded, header, header.upright()));
  return std::move(whole.picture);
}

absl::StatusOr<ScaledPicture> DecodeScaledPicture(absl::string_view encoded,
                                                  const PictureHeader& header,
                                                  Size at_least) {
  return CatchExceptions([&] { return Decode(encoded, header, at_least); });
}

}  // namespace inferry
