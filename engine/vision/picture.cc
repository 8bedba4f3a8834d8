#include "engine/vision/picture.h"

#include <algorithm>
#include <array>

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
  bool is_reducible = false;
};

// For a decoder that needs the whole picture in memory.
template <absl::Status (*kDecode)(absl::string_view, Picture&)>
absl::Status DecodeWhole(absl::string_view encoded, const RowFormat& format,
                         PixelRowSink sink) {
  ASSIGN_OR_RETURN(Picture rgb, Picture::Black(format.size(), 3));
  RETURN_IF_ERROR(kDecode(encoded, rgb));
  for (int y = 0; y < rgb.size.height; ++y) RETURN_IF_ERROR(sink(rgb.row(y)));
  return absl::OkStatus();
}

constexpr auto kFormats = std::to_array<Format>({
    {"JPEG", 0, "\xFF\xD8\xFF", ReadJpegHeader, DecodeJpeg, true},
    {"PNG", 0, "\x89PNG\r\n\x1A\n", ReadPngHeader, DecodeWhole<DecodePng>},
    {"WebP", 8, "WEBP", ReadWebpHeader, DecodeWhole<DecodeWebp>},
    {"GIF", 0, "GIF8", ReadGifHeader, DecodeWhole<DecodeGif>},
    {"BMP", 0, "BM", ReadBmpHeader, DecodeWhole<DecodeBmp>},
    {"TIFF", 0, "II*", ReadTiffHeader, DecodeWhole<DecodeTiff>},
    {"TIFF", 0, "II+", ReadTiffHeader, DecodeWhole<DecodeTiff>},
    {"TIFF", 0, {"MM\0*", 4}, ReadTiffHeader, DecodeWhole<DecodeTiff>},
    {"TIFF", 0, {"MM\0+", 4}, ReadTiffHeader, DecodeWhole<DecodeTiff>},
    {"PDF", 0, "%PDF"},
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
  return Invalid("not a JPEG, PNG, WebP, BMP, GIF or TIFF picture");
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
  return PictureHeader{
      header.size,
      header.orientation.value_or(OrientationIn(header.exif, header.xmp)),
      header.scratch_bytes_per_pixel, format->is_reducible};
}

RowFormat ChooseRowFormat(const PictureHeader& header, Size at_least) {
  return {header.stored, header.orientation, DivisorFor(header, at_least)};
}

absl::Status DecodeRows(absl::string_view encoded, const RowFormat& format,
                        PixelRowSink sink) {
  ASSIGN_OR_RETURN(const Format* codec, FormatOf(encoded));
  const absl::Status status =
      CatchExceptions([&] { return codec->decode(encoded, format, sink); });
  return absl::IsInvalidArgument(status) ? Annotate(status, Damaged(*codec))
                                         : status;
}

size_t BytesToDecode(const PictureHeader& header, Size at_least) {
  return header.stored.area() * header.scratch_bytes_per_pixel +
         ChooseRowFormat(header, at_least).size().area() * 3;
}

absl::StatusOr<Picture> GatherRows(const RowFormat& format,
                                   PixelRowSource rows) {
  const Size size = UprightSize(format.stored, format.orientation);
  ASSIGN_OR_RETURN(Picture upright, Picture::Black(size, 3));
  const PixelSteps turn = PixelStepsOf(format.orientation, size, size.width);
  const int64_t width = format.stored.width;
  int64_t start = turn.origin;
  Pacer pacer;
  RETURN_IF_ERROR(rows([&](const uint8_t* rgb) {
    const int64_t together = turn.across == 1 ? width : 1;
    for (int64_t x = 0; x < width; x += together)
      std::copy_n(rgb + 3 * x, 3 * together,
                  &upright.pixels[3 * (start + x * turn.across)]);
    start += turn.down;
    return pacer.Spend(width);
  }));
  return upright;
}

absl::StatusOr<Picture> DecodePicture(absl::string_view encoded,
                                      int64_t max_pixels) {
  return CatchExceptions([&]() -> absl::StatusOr<Picture> {
    ASSIGN_OR_RETURN(const PictureHeader header,
                     ReadPictureHeader(encoded, max_pixels));
    const RowFormat format = ChooseRowFormat(header, header.upright());
    return GatherRows(format, [&](PixelRowSink sink) {
      return DecodeRows(encoded, format, sink);
    });
  });
}

}  // namespace inferry
