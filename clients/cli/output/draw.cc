#include "clients/cli/output/draw.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "clients/cli/output/font.h"
#include "clients/cli/output/text.h"
#include "engine/base/file.h"
#include "engine/base/status.h"

namespace inferry::cli {
namespace {

using Color = std::array<uint8_t, 3>;

// All light enough for black letters.
constexpr std::array<Color, 8> kPalette = {{{255, 214, 10},
                                            {64, 224, 120},
                                            {90, 200, 255},
                                            {255, 130, 200},
                                            {255, 150, 60},
                                            {190, 160, 255},
                                            {60, 235, 225},
                                            {255, 110, 110}}};
constexpr Color kBlack = {0, 0, 0};

// The pixels [left, right) x [top, bottom).
struct Rect {
  int left = 0;
  int top = 0;
  int right = 0;
  int bottom = 0;

  bool Overlaps(const Rect& other) const {
    return left < other.right && other.left < right && top < other.bottom &&
           other.top < bottom;
  }
};

const Color& ColorOf(const Mark& mark) {
  return kPalette[static_cast<size_t>(mark.class_id) % kPalette.size()];
}

Rect PixelsOf(const Box& box, Size size) {
  const auto pixel = [](float at, int limit) {
    // Unlike std::clamp, fmax and fmin take a NaN.
    return static_cast<int>(
        std::lround(std::fmin(std::fmax(at, 0.0), static_cast<double>(limit))));
  };
  return {pixel(box.x_min, size.width), pixel(box.y_min, size.height),
          pixel(box.x_max, size.width), pixel(box.y_max, size.height)};
}

// Lays `color` over `rect`, as thickly as opacity(x, y) says from 0 to 255.
template <typename Opacity>
void Paint(const Rect& rect, const Color& color, Opacity opacity,
           Picture& picture) {
  const int right = std::min(rect.right, picture.size.width);
  const int bottom = std::min(rect.bottom, picture.size.height);
  for (int y = std::max(rect.top, 0); y < bottom; ++y) {
    for (int x = std::max(rect.left, 0); x < right; ++x) {
      const int alpha = opacity(x - rect.left, y - rect.top);
      const size_t at = (static_cast<size_t>(y) * picture.size.width + x) * 3;
      for (size_t c = 0; c < color.size(); ++c) {
        uint8_t& value = picture.pixels[at + c];
        value = (color[c] * alpha + value * (255 - alpha)) / 255;
      }
    }
  }
}

void Fill(const Rect& rect, const Color& color, Picture& picture) {
  Paint(rect, color, [](int /*x*/, int /*y*/) { return 255; }, picture);
}

void Outline(const Rect& box, int width, const Color& color, Picture& picture) {
  Fill({box.left, box.top, box.right, box.top + width}, color, picture);
  Fill({box.left, box.bottom - width, box.right, box.bottom}, color, picture);
  Fill({box.left, box.top, box.left + width, box.bottom}, color, picture);
  Fill({box.right - width, box.top, box.right, box.bottom}, color, picture);
}

// Above the box's corner, or the first free line below that, inside the
// picture. In a crowd, the first choice.
Rect PlaceCaption(const Ink& ink, const Rect& box, Size size,
                  std::span<const Rect> taken) {
  constexpr int kLinesToTry = 6;
  const int left = std::min(box.left, size.width - ink.width);
  const auto on_line = [&](int line) {
    const int top =
        std::clamp(std::max(box.top - ink.height, 0) + line * ink.height, 0,
                   std::max(size.height - ink.height, 0));
    return Rect{left, top, left + ink.width, top + ink.height};
  };
  for (int line = 0; line < kLinesToTry; ++line) {
    const Rect place = on_line(line);
    const auto in_the_way = [&](const Rect& r) { return r.Overlaps(place); };
    if (std::none_of(taken.begin(), taken.end(), in_the_way)) return place;
  }
  return on_line(0);
}

// A PNG file's first bytes and its IHDR chunk.
constexpr size_t kPngHeaderBytes = 33;
// The chunk that names a PNG file's software, with its length and checksum.
constexpr std::string_view kSignature(
    "\0\0\0\x10tEXtSoftware\0inferry\xE0\xF1\x35\x0C", 28);

bool MayReplace(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(std::filesystem::symlink_status(path, ignored)))
    return true;
  std::string found(kSignature.size(), '\0');
  return std::filesystem::is_regular_file(path, ignored) &&
         ReadFileRange(path, kPngHeaderBytes,
                       std::as_writable_bytes(std::span(found)))
             .ok() &&
         found == kSignature;
}

}  // namespace

absl::Status DrawMarks(std::span<const Mark> marks, Picture& picture) {
  const Size size = picture.size;
  const auto scale = static_cast<int>(std::sqrt(size.area()));
  const int line_width = std::max(scale / 200, 2);
  ASSIGN_OR_RETURN(Font font, Font::Open(std::max(scale / 30, 12)));

  std::vector<Ink> captions;
  std::vector<Rect> places;
  for (const Mark& mark : marks) {
    captions.push_back(font.Render(Printable(mark.caption), size.width));
    places.push_back(
        PlaceCaption(captions.back(), PixelsOf(mark.box, size), size, places));
  }
  for (size_t i = marks.size(); i-- > 0;) {
    Outline(PixelsOf(marks[i].box, size), line_width, ColorOf(marks[i]),
            picture);
  }
  for (size_t i = marks.size(); i-- > 0;) {
    const Ink& ink = captions[i];
    Fill(places[i], ColorOf(marks[i]), picture);
    Paint(
        places[i], kBlack,
        [&](int x, int y) { return ink.coverage[y * ink.width + x]; }, picture);
  }
  return absl::OkStatus();
}

std::string SignDrawing(std::string png) {
  return std::move(png.insert(kPngHeaderBytes, kSignature));
}

std::vector<std::string> DrawingPaths(std::span<const std::string> pictures,
                                      const std::string& folder) {
  namespace fs = std::filesystem;
  std::set<fs::path> taken;
  // False if some spelling of `path` was taken already.
  const auto take = [&](const fs::path& path) {
    std::error_code error;
    const fs::path real =
        fs::weakly_canonical(fs::absolute(path, error), error);
    return taken.insert(error ? path : real).second;
  };
  for (const std::string& picture : pictures) take(picture);

  std::map<std::string, int> tries;
  std::vector<std::string> paths;
  for (const std::string& picture : pictures) {
    const std::string stem = fs::path(picture).stem();
    fs::path path;
    do {
      const int n = ++tries[stem];
      path = fs::path(folder) /
             (n == 1 ? stem + ".png" : absl::StrCat(stem, "-", n, ".png"));
    } while (!take(path) || !MayReplace(path));
    paths.push_back(path);
  }
  return paths;
}

}  // namespace inferry::cli
