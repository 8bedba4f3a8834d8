#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "engine/base/checkpoint.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/vision/codec.h"

namespace inferry {
namespace {

// The decoder has no callback, but returns when its bytes run out. So it is
// shown the file in parts, each with about a checkpoint's share of the pixels.
absl::Status DecodeFrame(const WebPIterator& frame, Picture& rgb) {
  const WebPData& data = frame.fragment;
  uint8_t* const corner = rgb.row(frame.y_offset) + int64_t{3} * frame.x_offset;
  const std::unique_ptr<WebPIDecoder, decltype(&WebPIDelete)> decoder(
      WebPINewRGB(MODE_RGB, corner,
                  rgb.pixels.size() - (corner - rgb.pixels.data()),
                  static_cast<int>(rgb.row_bytes())),
      WebPIDelete);
  if (decoder == nullptr) return absl::ResourceExhaustedError("out of memory");
  const int64_t parts =
      Size{frame.width, frame.height}.area() / Pacer::kInterval + 1;
  for (int64_t part = 1;;) {
    const VP8StatusCode code =
        WebPIUpdate(decoder.get(), data.bytes,
                    std::max<size_t>(data.size * part / parts, 1));
    if (code == VP8_STATUS_OK) return absl::OkStatus();
    if (code != VP8_STATUS_SUSPENDED || part == parts) return CorruptPicture();
    RETURN_IF_ERROR(Checkpoint());
    // An unfinished header is parsed afresh each time, so its parts double.
    int rows = 0;
    WebPIDecGetRGB(decoder.get(), &rows, nullptr, nullptr, nullptr);
    part = std::min(parts, rows > 0 ? part + 1 : 2 * part);
  }
}

using Demuxer = std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)>;

// Null if the file is damaged, or a frame lies outside the canvas.
Demuxer Demux(absl::string_view encoded) {
  const WebPData data = {BytesOf(encoded), encoded.size()};
  return {WebPDemux(&data), WebPDemuxDelete};
}

Size CanvasOf(const WebPDemuxer& demuxer) {
  return {static_cast<int>(WebPDemuxGetI(&demuxer, WEBP_FF_CANVAS_WIDTH)),
          static_cast<int>(WebPDemuxGetI(&demuxer, WEBP_FF_CANVAS_HEIGHT))};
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
  const Demuxer demuxer = Demux(encoded);
  if (demuxer == nullptr) return CorruptPicture();
  CodecHeader header = {.size = CanvasOf(*demuxer)};
  header.scratch_bytes_per_pixel = 4;  // A lossless picture is RGBA first.
  header.exif = ChunkOf(*demuxer, "EXIF");
  header.xmp = ChunkOf(*demuxer, "XMP ");
  return header;
}

// An animation's first frame lies on black.
absl::Status DecodeWebp(absl::string_view encoded, Picture& rgb) {
  const Demuxer demuxer = Demux(encoded);
  WebPIterator frame;
  if (demuxer == nullptr || rgb.size != CanvasOf(*demuxer) ||
      WebPDemuxGetFrame(demuxer.get(), 1, &frame) == 0) {
    return CorruptPicture();
  }
  const absl::Cleanup release = [&] { WebPDemuxReleaseIterator(&frame); };
  return DecodeFrame(frame, rgb);
}

}  // namespace inferry
