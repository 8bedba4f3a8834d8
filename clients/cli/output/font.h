// The typeface of the labels on a drawn picture.

#ifndef CLIENTS_CLI_OUTPUT_FONT_H_
#define CLIENTS_CLI_OUTPUT_FONT_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// NOLINTBEGIN(readability-identifier-naming): FreeType's own names.
struct FT_FaceRec_;
struct FT_LibraryRec_;
// NOLINTEND(readability-identifier-naming)

namespace inferry::cli {

// How much ink covers each pixel of a line of text, from 0 to 255, row by row.
struct Ink {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> coverage;
};

// DejaVu Sans, which has the Latin, Greek and Cyrillic scripts. Not
// thread-safe, but each thread may open its own.
class Font {
 public:
  static absl::StatusOr<Font> Open(int pixels);

  // `text`, with a small margin at each end, cut off at `max_width`.
  Ink Render(absl::string_view text, int max_width);

 private:
  Font() = default;

  std::shared_ptr<FT_LibraryRec_> library_;
  FT_FaceRec_* face_ = nullptr;  // Owned by the library.
};

}  // namespace inferry::cli

#endif  // CLIENTS_CLI_OUTPUT_FONT_H_
