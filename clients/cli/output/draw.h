// Objects and their captions on a picture. All functions are thread-safe.

#ifndef CLIENTS_CLI_OUTPUT_DRAW_H_
#define CLIENTS_CLI_OUTPUT_DRAW_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "engine/vision/geometry.h"
#include "engine/vision/picture.h"
#include "engine/vision/results.h"

namespace inferry::cli {

struct Mark {
  Box box;
  int class_id = 0;  // Chooses the colour.
  std::string caption;
  std::vector<Point>
      polygon;  // If it has one, it is drawn in place of the box.
  std::vector<Keypoint> keypoints;
  std::vector<uint32_t> mask_counts;  // As in Mask.
};

// Draws on an RGB picture, with lines and letters in proportion to it. Earlier
// marks get the better places for their captions, and lie on top.
absl::Status DrawMarks(std::span<const Mark> marks, Picture& picture);

// `png` with a note that it is a drawing, which a later one may replace.
std::string SignDrawing(std::string png);

// For each picture, the path of its drawing: `folder`/STEM.png, or STEM-2.png
// and so on where that is an earlier picture's drawing, one of the pictures, or
// any file that was not signed as a drawing.
std::vector<std::string> DrawingPaths(std::span<const std::string> pictures,
                                      const std::string& folder);

}  // namespace inferry::cli

#endif  // CLIENTS_CLI_OUTPUT_DRAW_H_
