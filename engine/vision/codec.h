// The picture formats behind picture.h. All functions are thread-safe.

#ifndef ENGINE_VISION_CODEC_H_
#define ENGINE_VISION_CODEC_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/vision/picture.h"

namespace inferry {

struct CodecHeader {
  Size size;                       // As stored, before it is turned upright.
  std::string exif;                // May be empty.
  std::string xmp;                 // Likewise.
  std::optional<int> orientation;  // If the format has its own, in their place.
  // The most that the decoder holds for each stored pixel, beside its result.
  int scratch_bytes_per_pixel = 0;
};

// A decoder refuses a picture of another size than its `format` or `rgb` has,
// and passes on the error of a Checkpoint(). `rgb` starts black.
absl::StatusOr<CodecHeader> ReadJpegHeader(absl::string_view encoded);
absl::Status DecodeJpeg(absl::string_view encoded, const RowFormat& format,
                        PixelRowSink sink);

absl::StatusOr<CodecHeader> ReadPngHeader(absl::string_view encoded);
// Sets `exif` and `xmp` from the `chunks` that follow the signature.
absl::Status ReadPngMetadata(absl::string_view chunks, CodecHeader& header);
absl::Status DecodePng(absl::string_view encoded, Picture& rgb);

absl::StatusOr<CodecHeader> ReadWebpHeader(absl::string_view encoded);
absl::Status DecodeWebp(absl::string_view encoded, Picture& rgb);

absl::StatusOr<CodecHeader> ReadBmpHeader(absl::string_view encoded);
absl::Status DecodeBmp(absl::string_view encoded, Picture& rgb);

absl::StatusOr<CodecHeader> ReadGifHeader(absl::string_view encoded);
absl::Status DecodeGif(absl::string_view encoded, Picture& rgb);

absl::StatusOr<CodecHeader> ReadTiffHeader(absl::string_view encoded);
absl::Status DecodeTiff(absl::string_view encoded, Picture& rgb);

inline absl::Status CorruptPicture() {
  return absl::InvalidArgumentError("its data is truncated or corrupt");
}

inline const uint8_t* BytesOf(absl::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

}  // namespace inferry

#endif  // ENGINE_VISION_CODEC_H_
