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
#include "engine/vision/polygons.h"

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

// With round ends. From a point to itself, it is a dot.
void DrawLine(Point from, Point to, float width, const Color& color,
              Picture& picture) {
  const float reach = width / 2 + 1;
  const Box ends = BoundsOf(std::array{from, to});
  const Rect area = PixelsOf({ends.x_min - reach, ends.y_min - reach,
                              ends.x_max + reach, ends.y_max + reach},
                             picture.size);
  const Point way = {to.x - from.x, to.y - from.y};
  const float squared = std::max(way.x * way.x + way.y * way.y, 1e-6F);
  Paint(
      area, color,
      [&](int x, int y) {
        const Point arm = {static_cast<float>(area.left + x) + 0.5F - from.x,
                           static_cast<float>(area.top + y) + 0.5F - from.y};
        const float along =
            std::clamp((arm.x * way.x + arm.y * way.y) / squared, 0.F, 1.F);
        const float inside =
            (width + 1) / 2 -
            std::hypot(arm.x - along * way.x, arm.y - along * way.y);
        return static_cast<int>(255 * std::fmin(std::fmax(inside, 0), 1));
      },
      picture);
}

// The limbs that join COCO's 17 keypoints of a person.
constexpr size_t kPersonKeypoints = 17;
constexpr auto kLimbs = std::to_array<std::pair<int, int>>({{0, 1},
                                                            {0, 2},
                                                            {1, 3},
                                                            {2, 4},
                                                            {5, 6},
                                                            {5, 7},
                                                            {7, 9},
                                                            {6, 8},
                                                            {8, 10},
                                                            {5, 11},
                                                            {6, 12},
                                                            {11, 12},
                                                            {11, 13},
                                                            {13, 15},
                                                            {12, 14},
                                                            {14, 16}});

void DrawKeypoints(const Mark& mark, float width, Picture& picture) {
  constexpr float kLeastScore = 0.5;
  const std::vector<Keypoint>& points = mark.keypoints;
  for (const auto& [a, b] : kLimbs) {
    if (points.size() == kPersonKeypoints &&
        std::min(points[a].score, points[b].score) >= kLeastScore)
      DrawLine(points[a].place, points[b].place, width, ColorOf(mark), picture);
  }
  for (const Keypoint& point : points) {
    if (point.score < kLeastScore) continue;
    DrawLine(point.place, point.place, 3 * width + 2, kBlack, picture);
    DrawLine(point.place, point.place, 3 * width, ColorOf(mark), picture);
  }
}

void DrawShapes(const Mark& mark, int line_width, Picture& picture) {
  constexpr int kMaskOpacity = 115;
  ForEachRun({picture.size, mark.mask_counts}, [&](ColumnRun run) {
    Paint(
        {run.x, run.top, run.x + 1, run.bottom}, ColorOf(mark),
        [](int /*x*/, int /*y*/) { return kMaskOpacity; }, picture);
  });
  const std::vector<Point>& corners = mark.polygon;
  const auto width = static_cast<float>(line_width);
  if (corners.empty())
    Outline(PixelsOf(mark.box, picture.size), line_width, ColorOf(mark),
            picture);
  for (size_t i = 0; i < corners.size(); ++i)
    DrawLine(corners[i], corners[(i + 1) % corners.size()], width,
             ColorOf(mark), picture);
  DrawKeypoints(mark, width, picture);
}

// A page's lines lie close, so their captions are smaller than they are.
int LetterSize(std::span<const Mark> marks, int usual) {
  constexpr int kSmallest = 12;
  std::vector<float> heights;
  for (const Mark& mark : marks) {
    const std::vector<Point>& at = mark.polygon;
    if (at.size() == 4)
      heights.push_back(
          std::min(Distance(at[0], at[1]), Distance(at[1], at[2])));
  }
  if (heights.empty()) return std::max(usual, kSmallest);
  std::ranges::sort(heights);
  return std::max(
      static_cast<int>(std::fmin(heights[heights.size() / 2] * 0.4, usual)),
      kSmallest);
}

// A tilted shape is far from its box's corner.
Box AnchorOf(const Mark& mark) {
  if (mark.polygon.size() != 4) return mark.box;
  const std::vector<Point>& at = mark.polygon;
  const Point corner = FromTopLeft({at[0], at[1], at[2], at[3]})[0];
  return {corner.x, corner.y, corner.x, corner.y};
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
  ASSIGN_OR_RETURN(Font font, Font::Open(LetterSize(marks, scale / 30)));

  std::vector<Ink> captions;
  std::vector<Rect> places;
  for (const Mark& mark : marks) {
    captions.push_back(font.Render(Printable(mark.caption), size.width));
    places.push_back(PlaceCaption(
        captions.back(), PixelsOf(AnchorOf(mark), size), size, places));
  }
  for (size_t i = marks.size(); i-- > 0;)
    DrawShapes(marks[i], line_width, picture);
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
