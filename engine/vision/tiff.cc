#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "engine/base/checkpoint.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/tensor/shape.h"
#include "engine/vision/codec.h"

namespace inferry {
namespace {

using TiffMessage = std::array<char, 1024>;  // As long as libtiff requires.

// A file in memory, and the first fault that libtiff has found in it.
class TiffFile {
 public:
  explicit TiffFile(absl::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)>
        options(TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    if (options == nullptr) return;
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), OnError, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), OnWarning, this);
    tiff_.reset(TIFFClientOpenExt(
        "", "r", this, Read, Read, Seek, [](thandle_t) { return 0; },
        [](thandle_t file) -> toff_t { return Of(file).bytes_.size(); }, Map,
        [](thandle_t, void*, toff_t) {}, options.get()));
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  // Null if it could not be opened.
  TIFF* get() const { return tiff_.get(); }
  bool has_fault() const { return !fault_.empty(); }
  // What is wrong with a tag that nobody needs does not count.
  void ForgetFault() { fault_.clear(); }
  absl::Status Fault() const {
    return has_fault() ? Invalid(CorruptPicture().message(), " (", fault_, ")")
                       : CorruptPicture();
  }

  template <typename Number>
  Number Field(uint32_t tag) const {
    Number value = 0;
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }
  Size SizeIn(uint32_t width_tag, uint32_t height_tag) const {
    const auto side = [&](uint32_t tag) {
      return static_cast<int>(
          std::min<uint32_t>(Field<uint32_t>(tag), INT32_MAX));
    };
    return {side(width_tag), side(height_tag)};
  }
  Size size() const { return SizeIn(TIFFTAG_IMAGEWIDTH, TIFFTAG_IMAGELENGTH); }
  // Of a tile or a strip, which is decoded whole.
  Size piece() const {
    if (TIFFIsTiled(get()) != 0)
      return SizeIn(TIFFTAG_TILEWIDTH, TIFFTAG_TILELENGTH);
    const Size strip = SizeIn(TIFFTAG_IMAGEWIDTH, TIFFTAG_ROWSPERSTRIP);
    return {strip.width, std::min(strip.height, size().height)};
  }

 private:
  static TiffFile& Of(thandle_t file) { return *static_cast<TiffFile*>(file); }

  static tmsize_t Read(thandle_t handle, void* to, tmsize_t wanted) {
    TiffFile& file = Of(handle);
    const absl::string_view part =
        absl::ClippedSubstr(file.bytes_, file.at_, wanted);
    std::ranges::copy(part, static_cast<char*>(to));
    file.at_ += part.size();
    return std::ssize(part);
  }
  static toff_t Seek(thandle_t handle, toff_t offset, int whence) {
    TiffFile& file = Of(handle);
    if (whence != SEEK_CUR)
      file.at_ = whence == SEEK_END ? file.bytes_.size() : 0;
    return file.at_ += offset;
  }
  static int Map(thandle_t handle, void** start, toff_t* size) {
    *start = const_cast<char*>(Of(handle).bytes_.data());
    *size = Of(handle).bytes_.size();
    return 1;
  }

  static int OnError(TIFF* /*tiff*/, void* file, const char* /*module*/,
                     const char* format, va_list arguments) {
    TiffMessage text = {};
    if (!Of(file).has_fault() &&
        std::vsnprintf(text.data(), text.size(), format, arguments) > 0)
      Of(file).fault_ = text.data();
    return 1;
  }
  // These two decoders only warn of damage, and make up the pixels.
  static int OnWarning(TIFF* tiff, void* file, const char* module,
                       const char* format, va_list arguments) {
    const absl::string_view name = absl::NullSafeStringView(module);
    if (absl::StartsWith(name, "Fax") || name == "JPEGLib")
      OnError(tiff, file, module, format, arguments);
    return 1;
  }

  absl::string_view bytes_;
  toff_t at_ = 0;
  std::string fault_;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

// To read only the first page of a scan would lose the others unseen.
absl::Status CheckOnePage(const TiffFile& file) {
  constexpr int kMostThumbnails = 16;
  for (int i = 0; TIFFLastDirectory(file.get()) == 0; ++i) {
    if (i == kMostThumbnails || TIFFReadDirectory(file.get()) == 0)
      return file.Fault();
    if ((file.Field<uint32_t>(TIFFTAG_SUBFILETYPE) &
         (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0)
      return Invalid("it has several pages; send each as a picture of its own");
  }
  return absl::OkStatus();
}

// Colours would otherwise be multiplied by their alpha.
void IgnoreAlpha(const TiffFile& file) {
  uint16_t count = 0;
  uint16_t* kinds = nullptr;
  if (TIFFGetField(file.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds) == 0 ||
      count == 0)
    return;
  const std::vector<uint16_t> applied(count, EXTRASAMPLE_ASSOCALPHA);
  TIFFSetField(file.get(), TIFFTAG_EXTRASAMPLES, count, applied.data());
}

}  // namespace

absl::StatusOr<CodecHeader> ReadTiffHeader(absl::string_view encoded) {
  constexpr int kMostSamples = 5;
  constexpr int64_t kUsualTilePixels = int64_t{1} << 20;
  const TiffFile file(encoded);
  if (file.get() == nullptr) return file.Fault();
  TiffMessage refusal = {};
  if (TIFFRGBAImageOK(file.get(), refusal.data()) == 0)
    return Invalid(refusal.data());
  const int samples = file.Field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
  if (samples > kMostSamples ||
      file.Field<uint16_t>(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_INT)
    return Invalid("its samples are not grey levels or colours");
  if (file.Field<uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_CIELAB)
    return Invalid("its colours are Lab; save it as RGB");
  const Size piece = file.piece();
  const auto covered = [](int side, int step) {
    return static_cast<double>(CeilDiv(side, step)) * step;
  };
  // Every tile is decoded whole, also where it lies outside the picture.
  const int64_t fair = std::max(file.size().area(), kUsualTilePixels);
  if (piece.area() < 1 || piece.area() / 2 > fair ||
      covered(file.size().width, piece.width) *
              covered(file.size().height, piece.height) >
          8 * static_cast<double>(fair))
    return Invalid("its tiles are empty, or far larger than the picture");
  // A piece as it is stored, with 16 bits a sample, and its rows as RGBA.
  CodecHeader header = {
      .size = file.size(),
      .orientation = std::clamp<int>(file.Field<uint16_t>(TIFFTAG_ORIENTATION),
                                     ORIENTATION_TOPLEFT, ORIENTATION_LEFTBOT),
      .scratch_bytes_per_pixel =
          4 +
          samples * (file.Field<uint16_t>(TIFFTAG_BITSPERSAMPLE) > 8 ? 4 : 2)};
  RETURN_IF_ERROR(CheckOnePage(file));
  return header;
}

absl::Status DecodeTiff(absl::string_view encoded, Picture& rgb) {
  TiffFile file(encoded);
  if (file.get() == nullptr || file.size() != rgb.size) return file.Fault();
  IgnoreAlpha(file);
  TIFFRGBAImage image = {};
  TiffMessage refusal = {};
  if (TIFFRGBAImageBegin(&image, file.get(), /*stop=*/1, refusal.data()) == 0)
    return Invalid(refusal.data());
  const absl::Cleanup end = [&] { TIFFRGBAImageEnd(&image); };
  file.ForgetFault();
  image.req_orientation = image.orientation;  // The caller turns it.
  const auto [width, height] = rgb.size;
  const int64_t piece = file.piece().height;
  const auto band = static_cast<int>(std::min<int64_t>(
      CeilDiv(Pacer::kInterval, piece * width) * piece, height));
  std::vector<uint32_t> abgr(int64_t{band} * width);
  for (image.row_offset = 0; image.row_offset < height;
       image.row_offset += band) {
    const int rows = std::min(band, height - image.row_offset);
    if (TIFFRGBAImageGet(&image, abgr.data(), width, rows) == 0 ||
        file.has_fault())
      return file.Fault();
    uint8_t* out = rgb.row(image.row_offset);
    for (const uint32_t pixel : std::span(abgr).first(int64_t{rows} * width)) {
      for (const uint32_t level :
           {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)})
        *out++ = static_cast<uint8_t>(level);
    }
    RETURN_IF_ERROR(Checkpoint());
  }
  return absl::OkStatus();
}

}  // namespace inferry
