#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <cstring>

#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/vision/codec.h"

namespace inferry {
namespace {

constexpr size_t kSignatureBytes = 8;
constexpr size_t kHeaderChunkBytes = 25;  // With its length, type and checksum.

int SideAt(const char* bytes) {
  const auto* side = reinterpret_cast<const uint8_t*>(bytes);
  return static_cast<int>(std::min(png_get_uint_32(side), PNG_UINT_31_MAX));
}

// libpng reports errors by longjmp, so ReadRows owns nothing that has a
// destructor.
class PngReader {
 public:
  explicit PngReader(absl::string_view encoded)
      : unread_(encoded),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError,
                                    [](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  absl::Status Decode(Picture& rgb) {
    if (info_ == nullptr) return absl::ResourceExhaustedError("out of memory");

    if (setjmp(png_jmpbuf(png_)) != 0) return Invalid(message_);
    ReadRows(rgb);
    return stopped_;
  }

 private:
  void ReadRows(Picture& rgb) {
    png_set_read_fn(png_, this, OnRead);
    // Skips text and colour profiles, which would be inflated for nothing.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    if (png_get_rowbytes(png_, info_) != rgb.row_bytes() ||
        png_get_image_height(png_, info_) != rgb.size.height) {
      png_error(png_, "its rows do not match its header");
    }
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < rgb.size.height && stopped_.ok(); ++y) {
        png_read_row(png_, rgb.row(y), nullptr);
        stopped_ = pacer_.Spend(rgb.size.width);
      }
    }
  }

  static void OnRead(png_structp png, uint8_t* into, size_t count) {
    absl::string_view& unread =
        static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is truncated");
    std::memcpy(into, unread.data(), count);
    unread.remove_prefix(count);
  }

  static void OnError(png_structp png, const char* message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  absl::string_view unread_;
  std::string message_;
  Pacer pacer_;
  absl::Status stopped_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

absl::StatusOr<CodecHeader> ReadPngHeader(absl::string_view encoded) {
  const absl::string_view chunks = encoded.substr(kSignatureBytes);
  if (chunks.size() < kHeaderChunkBytes || chunks.substr(4, 4) != "IHDR") {
    return Invalid("its header is missing or truncated");
  }
  CodecHeader header = {.size = {SideAt(&chunks[8]), SideAt(&chunks[12])}};
  RETURN_IF_ERROR(ReadPngMetadata(chunks, header));
  return header;
}

absl::Status DecodePng(absl::string_view encoded, Picture& rgb) {
  return PngReader(encoded).Decode(rgb);
}

absl::StatusOr<std::string> EncodePng(const Picture& picture) {
  if ((picture.channels != 1 && picture.channels != 3) ||
      picture.pixels.empty() ||
      picture.pixels.size() != picture.size.area() * picture.channels) {
    return Invalid("the picture's pixels do not match its size");
  }
  png_image image = {};
  image.version = PNG_IMAGE_VERSION;
  image.width = picture.size.width;
  image.height = picture.size.height;
  image.format = picture.channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  std::string encoded(PNG_IMAGE_PNG_SIZE_MAX(image), '\0');
  size_t size = encoded.size();
  if (png_image_write_to_memory(&image, encoded.data(), &size, 0,
                                picture.pixels.data(), 0, nullptr) == 0) {
    return Invalid("cannot encode a PNG picture: ", image.message);
  }
  encoded.resize(size);
  return encoded;
}

}  // namespace inferry
