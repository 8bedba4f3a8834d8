#include <algorithm>
#include <climits>
#include <cstdlib>
#include <memory>
#include <string>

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

constexpr int64_t kOldestHeader = 12;

bool HasOldestHeader(absl::string_view encoded) {
  return LittleEndianAt(encoded, 14, 4) == kOldestHeader;
}

int64_t BitsPerPixel(absl::string_view encoded) {
  return LittleEndianAt(encoded, HasOldestHeader(encoded) ? 24 : 28, 2);
}

int64_t RowBytes(int width, int64_t bits) {
  return CeilDiv(width * bits, 32) * 4;
}

void AppendLittleEndian(int64_t value, int count, std::string& bytes) {
  for (int i = 0; i < count; ++i) bytes += static_cast<char>(value >> 8 * i);
}

// The same picture with the usual header and 256 colours, of which those that
// it lacks are black. The library would take those from its stack, and it
// miscounts the oldest header's.
absl::StatusOr<std::string> WithFullPalette(absl::string_view encoded,
                                            Size size, int64_t bits) {
  constexpr int64_t kFileHeader = 14;
  constexpr int64_t kUsualHeader = 40;
  constexpr int64_t kColours = 256;
  constexpr int64_t kFirstRow = kFileHeader + kUsualHeader + 4 * kColours;
  const int64_t first_row = LittleEndianAt(encoded, 10, 4);
  const int64_t header = LittleEndianAt(encoded, kFileHeader, 4);
  const int64_t entry = header == kOldestHeader ? 3 : 4;
  const int64_t colours =
      std::min((first_row - kFileHeader - header) / entry, kColours);
  if (colours < 1 || first_row > std::ssize(encoded)) return CorruptPicture();
  const bool is_top_down =
      header != kOldestHeader && LittleEndianAt(encoded, 22, 4) > INT_MAX;

  std::string full = "BM";
  AppendLittleEndian(0, 8, full);
  AppendLittleEndian(kFirstRow, 4, full);
  AppendLittleEndian(kUsualHeader, 4, full);
  AppendLittleEndian(size.width, 4, full);
  AppendLittleEndian(is_top_down ? -size.height : size.height, 4, full);
  AppendLittleEndian(1, 2, full);  // Planes.
  AppendLittleEndian(bits, 2, full);
  full.resize(kFileHeader + kUsualHeader);
  for (int64_t i = 0; i < colours; ++i)
    AppendLittleEndian(
        LittleEndianAt(encoded, kFileHeader + header + i * entry, 3), 4, full);
  full.resize(kFirstRow);
  absl::StrAppend(&full, encoded.substr(first_row, RowBytes(size.width, bits) *
                                                       size.height));
  return full;
}

}  // namespace

// The library makes up zeros for the pixels that a file lacks, so the file's
// length is checked here.
absl::StatusOr<CodecHeader> ReadBmpHeader(absl::string_view encoded) {
  constexpr size_t kShortestFile = 34;
  if (encoded.size() < kShortestFile || encoded.size() > INT_MAX)
    return CorruptPicture();
  const int64_t compression =
      HasOldestHeader(encoded) ? 0 : LittleEndianAt(encoded, 30, 4);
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
  if (LittleEndianAt(encoded, 10, 4) +
          RowBytes(width, BitsPerPixel(encoded)) * height >
      std::ssize(encoded))
    return CorruptPicture();
  return header;
}

absl::Status DecodeBmp(absl::string_view encoded, Picture& rgb) {
  constexpr int64_t kBitsWithoutPalette = 16;
  std::string full;
  if (const int64_t bits = BitsPerPixel(encoded); bits < kBitsWithoutPalette) {
    ASSIGN_OR_RETURN(full, WithFullPalette(encoded, rgb.size, bits));
    encoded = full;
  }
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
