// Where a PNG file may keep its orientation: the same places as Pillow reads.

#include <png.h>
#include <zlib.h>

#include <charconv>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "engine/base/status.h"
#include "engine/vision/codec.h"

namespace inferry {
namespace {

constexpr size_t kChunkFrameBytes = 12;  // Its length, type and checksum.
// Pillow's limit too.
constexpr size_t kMaxInflatedBytes = 1 << 20;

struct Text {
  absl::string_view keyword;
  absl::string_view bytes;
  bool is_compressed = false;
};

// Takes the start of `text` up to a `separator`, and that too.
absl::string_view TakeField(absl::string_view& text, char separator = '\0') {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits(separator, 1));
  text = parts.second;
  return parts.first;
}

// With no keyword for a chunk of any other type.
Text TextIn(absl::string_view type, absl::string_view data) {
  if (type != "tEXt" && type != "zTXt" && type != "iTXt") return {};
  const absl::string_view keyword = TakeField(data);
  if (type == "tEXt") return {keyword, data};
  if (data.size() < 2) return {};
  if (type == "zTXt") return {keyword, data.substr(1), true};
  const bool is_compressed = data[0] != 0;
  data.remove_prefix(2);
  TakeField(data);  // Its language.
  TakeField(data);  // Its keyword in that language.
  return {keyword, data, is_compressed};
}

// Empty if it is damaged.
absl::StatusOr<std::string> Expand(const Text& text) {
  if (!text.is_compressed) return std::string(text.bytes);
  std::string bytes(kMaxInflatedBytes, '\0');
  uLongf size = bytes.size();
  const int result = uncompress(reinterpret_cast<Bytef*>(bytes.data()), &size,
                                BytesOf(text.bytes), text.bytes.size());
  if (result == Z_BUF_ERROR && size == bytes.size()) {
    return Invalid("its \"", text.keyword, "\" text expands past the limit of ",
                   kMaxInflatedBytes, " bytes");
  }
  return bytes.substr(0, result == Z_OK ? size : 0);
}

// ImageMagick writes a blank line, the name, the size, and then hex digits.
std::string BytesOfProfile(absl::string_view profile) {
  for (int line = 0; line < 3; ++line) TakeField(profile, '\n');
  std::string digits(profile);
  std::erase_if(digits, [](char c) { return !absl::ascii_isxdigit(c); });
  std::string bytes(digits.size() / 2, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    uint8_t byte = 0;
    std::from_chars(&digits[2 * i], &digits[2 * i] + 2, byte, 16);
    bytes[i] = static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace

// It may follow the pixels, where libpng gets only by decoding them. The last
// chunk of each kind counts, so no other is inflated.
absl::Status ReadPngMetadata(absl::string_view chunks, CodecHeader& header) {
  std::optional<absl::string_view> exif;
  Text profile;
  Text xmp;
  while (chunks.size() >= kChunkFrameBytes && chunks.substr(4, 4) != "IEND") {
    const size_t length = png_get_uint_32(BytesOf(chunks));
    if (length > chunks.size() - kChunkFrameBytes)
      return Invalid("it is truncated");
    const absl::string_view type = chunks.substr(4, 4);
    const absl::string_view data = chunks.substr(8, length);
    const Text text = TextIn(type, data);
    if (type == "eXIf") exif = data;
    if (type == "tEXt" && text.keyword == "exif") exif = text.bytes;
    if (text.keyword == "Raw profile type exif") profile = text;
    if (text.keyword == "XML:com.adobe.xmp") xmp = text;
    chunks.remove_prefix(kChunkFrameBytes + length);
  }
  if (exif) {
    header.exif = std::string(*exif);
  } else {
    ASSIGN_OR_RETURN(const std::string text, Expand(profile));
    header.exif = BytesOfProfile(text);
  }
  ASSIGN_OR_RETURN(header.xmp, Expand(xmp));
  return absl::OkStatus();
}

}  // namespace inferry
