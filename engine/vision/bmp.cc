#include <algorithm>
#include <climits>
#include <cstdlib>
#include <memory>

#include "engine/base/status.h"
#include "engine/tensor/shape.h"
#include "engine/vision/codec.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
#include <stb/stb_image.h>

namespace inferry {
namespace {

int64_t LittleEndianAt(absl::string_view bytes, size_t at, size_t count) {
  int64_t value = 0;
  for (size_t i = count; i-- > 0;) value = value << 8 | BytesOf(bytes)[at + i];
  return value;
}

}  // namespace

// The library makes up zeros for the pixels that a file lacks, so the file's
// length is checked here.
absl::StatusOr<CodecHeader> ReadBmpHeader(absl::string_view encoded) {
  constexpr size_t kShortestFile = 34;
  constexpr int64_t kOldestHeader = 12;
  if (encoded.size() < kShortestFile || encoded.size() > INT_MAX)
    return CorruptPicture();
  const bool is_oldest = LittleEndianAt(encoded, 14, 4) == kOldestHeader;
  const int64_t compression = is_oldest ? 0 : LittleEndianAt(encoded, 30, 4);
  if (compression != 0 && compression != 3)
    return Invalid("it is compressed; save it uncompressed, or as PNG");
  CodecHeader header = {.scratch_bytes_per_pixel = 4};
  auto& [width, height] = header.size;
  if (stbi_info_from_memory(BytesOf(encoded), static_cast<int>(encoded.size()),
                            &width, &height, nullptr) == 0)
    return CorruptPicture();
  // The rows of a negative height go from the top down.
  height = std::abs(std::max(height, -INT_MAX));
  if (width < 1 || std::max(width, height) > kMaxPictureSide) return header;
  const int64_t bits = LittleEndianAt(encoded, is_oldest ? 24 : 28, 2);
  if (LittleEndianAt(encoded, 10, 4) + CeilDiv(width * bits, 32) * 4 * height >
      std::ssize(encoded))
    return CorruptPicture();
  return header;
}

absl::Status DecodeBmp(absl::string_view encoded, Picture& rgb) {
  Size size;
  const std::unique_ptr<uint8_t, decltype(&stbi_image_free)> pixels(
      stbi_load_from_memory(BytesOf(encoded), static_cast<int>(encoded.size()),
                            &size.width, &size.height, nullptr, 3),
      stbi_image_free);
  if (pixels == nullptr) return Invalid(stbi_failure_reason());
  if (size != rgb.size) return CorruptPicture();
  std::copy_n(pixels.get(), rgb.pixels.size(), rgb.pixels.data());
  return absl::OkStatus();
}

}  // namespace inferry
