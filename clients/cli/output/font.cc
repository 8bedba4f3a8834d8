#include "clients/cli/output/font.h"

#include <freetype/freetype.h>

#include <algorithm>

#include "clients/cli/output/text.h"

namespace inferry::cli {
namespace {

// FreeType measures in 64ths of a pixel.
int ToPixels(FT_Pos length) { return static_cast<int>(length / 64); }

void Stamp(const FT_Bitmap& glyph, int left, int top, Ink& ink) {
  const int right = std::min(left + static_cast<int>(glyph.width), ink.width);
  const int bottom = std::min(top + static_cast<int>(glyph.rows), ink.height);
  for (int y = std::max(top, 0); y < bottom; ++y) {
    for (int x = std::max(left, 0); x < right; ++x) {
      uint8_t& pixel = ink.coverage[y * ink.width + x];
      pixel = std::max(pixel, glyph.buffer[(y - top) * glyph.pitch + x - left]);
    }
  }
}

}  // namespace

absl::StatusOr<Font> Font::Open(int pixels) {
  FT_Library library = nullptr;
  if (FT_Init_FreeType(&library) != 0) {
    return absl::InternalError("cannot start FreeType");
  }
  Font font;
  font.library_.reset(library, FT_Done_FreeType);
  if (FT_New_Face(library, INFERRY_LABEL_FONT, 0, &font.face_) != 0 ||
      FT_Set_Pixel_Sizes(font.face_, 0, pixels) != 0) {
    return absl::NotFoundError("cannot read " INFERRY_LABEL_FONT
                               "; install fonts-dejavu-core");
  }
  return font;
}

Ink Font::Render(absl::string_view text, int max_width) {
  const FT_Size_Metrics& metrics = face_->size->metrics;
  const int baseline = ToPixels(metrics.ascender);
  const int margin = metrics.y_ppem / 4;
  const std::u32string codes = CodePoints(text);
  // Calls `use` with each glyph's left edge, and returns the line's width.
  const auto lay_out = [&](auto use) {
    int pen = margin;
    for (size_t i = 0; i < codes.size() && pen < max_width; ++i) {
      if (FT_Load_Char(face_, codes[i], FT_LOAD_RENDER) != 0) continue;
      use(pen + face_->glyph->bitmap_left);
      pen += ToPixels(face_->glyph->advance.x);
    }
    return std::min(pen + margin, max_width);
  };

  Ink ink{.width = lay_out([](int /*left*/) {}),
          .height = baseline - ToPixels(metrics.descender)};
  ink.coverage.resize(static_cast<size_t>(ink.width) * ink.height);
  lay_out([&](int left) {
    Stamp(face_->glyph->bitmap, left, baseline - face_->glyph->bitmap_top, ink);
  });
  return ink;
}

}  // namespace inferry::cli
