#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>
#include <memory>

#include "engine/base/status.h"
#include "engine/vision/codec.h"

namespace inferry {
namespace {

absl::Status Corrupt() { return Invalid("its data is truncated or corrupt"); }

absl::Status DecodeFirstFrame(const WebPData& data, Picture& rgb) {
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)>
      decoder(WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  uint8_t* rgba = nullptr;
  int timestamp = 0;
  if (decoder == nullptr ||
      WebPAnimDecoderGetNext(decoder.get(), &rgba, &timestamp) == 0) {
    return Corrupt();
  }
  for (int64_t i = 0; i < rgb.size.area(); ++i) {
    std::memcpy(&rgb.pixels[3 * i], rgba + 4 * i, 3);
  }
  return absl::OkStatus();
}

// Empty if there is none.
std::string ChunkOf(const WebPDemuxer& demuxer, const char* type) {
  WebPChunkIterator found;
  if (WebPDemuxGetChunk(&demuxer, type, 1, &found) == 0) return "";
  std::string bytes(reinterpret_cast<const char*>(found.chunk.bytes),
                    found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return bytes;
}

}  // namespace

absl::StatusOr<PictureHeader> ReadWebpHeader(absl::string_view encoded) {
  const WebPData data = {BytesOf(encoded), encoded.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> demuxer(
      WebPDemux(&data), WebPDemuxDelete);
  if (demuxer == nullptr) return Corrupt();
  PictureHeader header = {.size = {static_cast<int>(WebPDemuxGetI(
                                       demuxer.get(), WEBP_FF_CANVAS_WIDTH)),
                                   static_cast<int>(WebPDemuxGetI(
                                       demuxer.get(), WEBP_FF_CANVAS_HEIGHT))}};
  // A lossless picture is RGBA first, and an animation has two such canvases.
  const bool is_animated =
      WebPDemuxGetI(demuxer.get(), WEBP_FF_FRAME_COUNT) > 1;
  header.scratch_bytes_per_pixel = is_animated ? 12 : 4;
  header.exif = ChunkOf(*demuxer, "EXIF");
  header.xmp = ChunkOf(*demuxer, "XMP ");
  return header;
}

absl::Status DecodeWebp(absl::string_view encoded, Picture& rgb) {
  const WebPData data = {BytesOf(encoded), encoded.size()};
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK ||
      rgb.size != Size{features.width, features.height}) {
    return Corrupt();
  }
  if (features.has_animation != 0) return DecodeFirstFrame(data, rgb);
  return WebPDecodeRGBInto(data.bytes, data.size, rgb.pixels.data(),
                           rgb.pixels.size(),
                           static_cast<int>(rgb.row_bytes())) != nullptr
             ? absl::OkStatus()
             : Corrupt();
}

}  // namespace inferry
