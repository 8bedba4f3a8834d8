#include <gif_lib.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/vision/codec.h"

namespace inferry {
namespace {

struct GifCloser {
  void operator()(GifFileType* file) const { DGifCloseFile(file, nullptr); }
};
using GifFile = std::unique_ptr<GifFileType, GifCloser>;

// Null if it is damaged. It takes its bytes off `rest`.
GifFile OpenGif(absl::string_view& rest) {
  const auto read = [](GifFileType* file, GifByteType* to, int wanted) {
    absl::string_view& from = *static_cast<absl::string_view*>(file->UserData);
    const size_t count = std::min<size_t>(wanted, from.size());
    std::copy_n(BytesOf(from), count, to);
    from.remove_prefix(count);
    return static_cast<int>(count);
  };
  return GifFile(DGifOpen(&rest, read, nullptr));
}

bool SkipToFirstFrame(GifFileType& file) {
  GifRecordType record = UNDEFINED_RECORD_TYPE;
  while (DGifGetRecordType(&file, &record) == GIF_OK &&
         record == EXTENSION_RECORD_TYPE) {
    int code = 0;
    GifByteType* block = nullptr;
    int status = DGifGetExtension(&file, &code, &block);
    while (status == GIF_OK && block != nullptr)
      status = DGifGetExtensionNext(&file, &block);
    if (status != GIF_OK) return false;
  }
  return record == IMAGE_DESC_RECORD_TYPE && DGifGetImageDesc(&file) == GIF_OK;
}

std::vector<int> RowsInFileOrder(const GifImageDesc& frame) {
  using Passes =
      std::vector<std::pair<int, int>>;  // The first row, and the step.
  std::vector<int> rows;
  for (const auto& [first, step] : frame.Interlace
                                       ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}}
                                       : Passes{{0, 1}}) {
    for (int y = first; y < frame.Height; y += step)
      rows.push_back(frame.Top + y);
  }
  return rows;
}

}  // namespace

absl::StatusOr<CodecHeader> ReadGifHeader(absl::string_view encoded) {
  const GifFile file = OpenGif(encoded);
  if (file == nullptr) return CorruptPicture();
  return CodecHeader{.size = {file->SWidth, file->SHeight}};
}

// The first frame lies on black.
absl::Status DecodeGif(absl::string_view encoded, Picture& rgb) {
  const GifFile file = OpenGif(encoded);
  if (file == nullptr || !SkipToFirstFrame(*file)) return CorruptPicture();
  const GifImageDesc& frame = file->Image;
  const ColorMapObject* palette =
      frame.ColorMap != nullptr ? frame.ColorMap : file->SColorMap;
  if (palette == nullptr || frame.Width < 1 ||
      frame.Left + frame.Width > rgb.size.width ||
      frame.Top + frame.Height > rgb.size.height)
    return CorruptPicture();
  std::vector<GifPixelType> indices(frame.Width);
  Pacer pacer;
  for (const int y : RowsInFileOrder(frame)) {
    if (DGifGetLine(file.get(), indices.data(), frame.Width) != GIF_OK)
      return CorruptPicture();
    uint8_t* out = rgb.row(y) + int64_t{3} * frame.Left;
    for (const GifPixelType index : indices) {
      const GifColorType color =
          index < palette->ColorCount ? palette->Colors[index] : GifColorType();
      for (const uint8_t level : {color.Red, color.Green, color.Blue})
        *out++ = level;
    }
    RETURN_IF_ERROR(pacer.Spend(int64_t{4} * frame.Width));
  }
  return absl::OkStatus();
}

}  // namespace inferry
