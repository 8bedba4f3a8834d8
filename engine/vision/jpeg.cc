// clang-format off
#include <cstdio>  // jpeglib.h needs FILE.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <array>
#include <csetjmp>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/vision/codec.h"
#include "engine/vision/orientation.h"

namespace inferry {
namespace {

// Each scan of a progressive picture is a pass over all of it. Encoders write
// about ten.
constexpr int kMaxScans = 100;
constexpr int kMetadataMarker = JPEG_APP0 + 1;
constexpr absl::string_view kXmpPrefix("http://ns.adobe.com/xap/1.0/\0", 29);

// JPEG keeps CMYK inverted, so a product takes the black out of each ink.
void InksToRgb(const std::vector<uint8_t>& inks, uint8_t* rgb) {
  for (size_t i = 0; i < inks.size(); i += 4) {
    for (size_t c = 0; c < 3; ++c) {
      *rgb++ = static_cast<uint8_t>((inks[i + c] * inks[i + 3] + 127) / 255);
    }
  }
}

// libjpeg reports errors by longjmp, so what Guarded calls owns nothing that
// has a destructor.
class JpegReader {
 public:
  explicit JpegReader(absl::string_view encoded) : encoded_(encoded) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = OnError;
    errors_.emit_message = OnMessage;
    progress_.progress_monitor = OnProgress;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info_); }

  absl::StatusOr<CodecHeader> ReadHeader() {
    RETURN_IF_ERROR(Guarded([this] { Open(/*keeps_metadata=*/true); }));
    CodecHeader header = {.size = {static_cast<int>(info_.image_width),
                                   static_cast<int>(info_.image_height)}};
    // A file of several scans keeps every coefficient until its last.
    if (info_.progressive_mode != 0 ||
        info_.comps_in_scan < info_.num_components)
      header.scratch_bytes_per_pixel = info_.num_components * sizeof(JCOEF);
    for (auto* marker = info_.marker_list; marker != nullptr;
         marker = marker->next) {
      absl::string_view data(reinterpret_cast<const char*>(marker->data),
                             marker->data_length);
      if (absl::ConsumePrefix(&data, kExifPrefix)) {
        absl::StrAppend(&header.exif, data);
      } else if (absl::ConsumePrefix(&data, kXmpPrefix)) {
        header.xmp = std::string(data);
      }
    }
    return header;
  }

  absl::Status Decode(const RowFormat& format, PixelRowSink sink) {
    return Guarded([&] {
      Open(/*keeps_metadata=*/false);
      info_.scale_num = 1;
      info_.scale_denom = format.divisor;
      ReadRows(format.size(), sink);
    });
  }

 private:
  template <typename Body>
  absl::Status Guarded(const Body& body) {
    if (setjmp(escape_) != 0)
      return stopped_.ok() ? Invalid(message_.data()) : stopped_;
    body();
    return stopped_;
  }

  void Open(bool keeps_metadata) {
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_mem_src(&info_, BytesOf(encoded_), encoded_.size());
    if (keeps_metadata) jpeg_save_markers(&info_, kMetadataMarker, UINT16_MAX);
    jpeg_read_header(&info_, TRUE);
    reports_missing_data_ =
        jpeg_has_multiple_scans(&info_) == FALSE && info_.arith_code == FALSE;
  }

  void ReadRows(Size size, PixelRowSink sink) {
    const bool has_inks = info_.num_components == 4;
    info_.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    rgb_.resize(size_t{3} * size.width);
    if (has_inks) inks_.resize(size_t{4} * size.width);
    jpeg_calc_output_dimensions(&info_);
    if (info_.output_width != size.width ||
        info_.output_height != size.height) {
      Fail("the decoder gives another size than its header");
    }
    jpeg_start_decompress(&info_);
    for (int y = 0; y < size.height && stopped_.ok(); ++y) {
      uint8_t* row = has_inks ? inks_.data() : rgb_.data();
      jpeg_read_scanlines(&info_, &row, 1);
      if (has_inks) InksToRgb(inks_, rgb_.data());
      stopped_ = sink(rgb_.data());
    }
  }

  static JpegReader& Of(j_common_ptr info) {
    return *static_cast<JpegReader*>(info->client_data);
  }

  [[noreturn]] void Fail(const char* message) {
    absl::string_view(message).copy(message_.data(), message_.size() - 1);
    std::longjmp(escape_, 1);
  }

  static void OnError(j_common_ptr info) {
    std::array<char, JMSG_LENGTH_MAX> message = {};
    info->err->format_message(info, message.data());
    Of(info).Fail(message.data());
  }

  // libjpeg only warns of lost pixels, and also of harmless stray bytes.
  static void OnMessage(j_common_ptr info, int /*level*/) {
    const int code = info->err->msg_code;
    if (code == JWRN_HIT_MARKER ||
        (code == JWRN_JPEG_EOF && !Of(info).reports_missing_data_)) {
      Of(info).Fail("its data is truncated or corrupt");
    }
    if (code == JWRN_HUFF_BAD_CODE || code == JWRN_ARITH_BAD_CODE ||
        code == JWRN_MUST_RESYNC) {
      OnError(info);
    }
  }

  // libjpeg calls it for each row of blocks of each scan, and then for each row
  // of the result.
  static void OnProgress(j_common_ptr common) {
    JpegReader& reader = Of(common);
    const jpeg_decompress_struct& info = reader.info_;
    if (info.input_scan_number > kMaxScans)
      reader.Fail("it has more than 100 scans");
    const int64_t rows = info.output_scanline == 0 ? DCTSIZE : info.scale_denom;
    reader.stopped_ = reader.pacer_.Spend(rows * info.image_width);
    if (!reader.stopped_.ok()) std::longjmp(reader.escape_, 1);
  }

  absl::string_view encoded_;
  jpeg_decompress_struct info_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf escape_ = {};
  std::array<char, JMSG_LENGTH_MAX> message_ = {};
  std::vector<uint8_t> inks_;
  std::vector<uint8_t> rgb_;
  Pacer pacer_;
  absl::Status stopped_;
  // Whether JWRN_HIT_MARKER follows an early end that loses pixels. Where it
  // does, a file that lacks only its end marker can be accepted.
  bool reports_missing_data_ = false;
};

}  // namespace

absl::StatusOr<CodecHeader> ReadJpegHeader(absl::string_view encoded) {
  return JpegReader(encoded).ReadHeader();
}

absl::Status DecodeJpeg(absl::string_view encoded, const RowFormat& format,
                        PixelRowSink sink) {
  return JpegReader(encoded).Decode(format, sink);
}

}  // namespace inferry
