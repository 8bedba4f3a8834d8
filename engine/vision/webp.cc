#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "engine/base/checkpoint.h"
#include "engine/base/status.h"
#include "engine/vision/checkpoint_interval.h"
#include "engine/vision/codec.h"

namespace inferry {
namespace {

absl::Status Corrupt() { return Invalid("its data is truncated or corrupt"); }

// The library decodes a frame of an animation in one call.
absl::Status DecodeFirstFrame(const WebPData& data, Picture& rgb) {
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)>
      decoder(WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  uint8_t* rgba = nullptr;
  int timestamp = 0;
  if (decoder == nullptr ||
      WebPAnimDecoderGetNext(decoder.get(), &rgba, &timestamp) == 0) {
    return Corrupt();
  }
  CheckpointInterval interval;
  for (int y = 0; y < rgb.size.height; ++y) {
    uint8_t* row = rgb.row(y);
    for (int64_t x = 0; x < rgb.size.width; ++x, rgba += 4)
      std::memcpy(row + 3 * x, rgba, 3);
    RETURN_IF_ERROR(interval.Advance(rgb.size.width));
  }
  return absl::OkStatus();
}

// The decoder has no callback, but returns when its bytes run out. So it is
// shown the file in parts, each with about a checkpoint's share of the pixels.
absl::Status DecodeStill(const WebPData& data, Picture& rgb) {
  const std::unique_ptr<WebPIDecoder, decltype(&WebPIDelete)> decoder(
      WebPINewRGB(MODE_RGB, rgb.pixels.data(), rgb.pixels.size(),
                  static_cast<int>(rgb.row_bytes())),
      WebPIDelete);
  if (decoder == nullptr) return absl::ResourceExhaustedError("out of memory");
  const int64_t parts = rgb.size.area() / CheckpointInterval::kItems + 1;
  for (int64_t part = 1;;) {
    const VP8StatusCode code =
        WebPIUpdate(decoder.get(), data.bytes,
                    std::max<size_t>(data.size * part / parts, 1));
    if (code == VP8_STATUS_OK) return absl::OkStatus();
    if (code != VP8_STATUS_SUSPENDED || part == parts) return Corrupt();
    RETURN_IF_ERROR(Checkpoint());
    // An unfinished header is parsed afresh each time, so its parts double.
    int rows = 0;
    WebPIDecGetRGB(decoder.get(), &rows, nullptr, nullptr, nullptr);
    part = std::min(parts, rows > 0 ? part + 1 : 2 * part);
  }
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

absl::StatusOr<CodecHeader> ReadWebpHeader(absl::string_view encoded) {
  const WebPData data = {BytesOf(encoded), encoded.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> demuxer(
      WebPDemux(&data), WebPDemuxDelete);
  if (demuxer == nullptr) return Corrupt();
  CodecHeader header = {.size = {static_cast<int>(WebPDemuxGetI(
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
  return features.has_animation != 0 ? DecodeFirstFrame(data, rgb)
                                     : DecodeStill(data, rgb);
}

}  // namespace inferry
