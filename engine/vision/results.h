// What detectors and classifiers answer. Plain values.

#ifndef ENGINE_VISION_RESULTS_H_
#define ENGINE_VISION_RESULTS_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/base/class_score.h"
#include "engine/vision/geometry.h"
#include "engine/vision/mask.h"

namespace inferry {

struct Keypoint {
  Point place;
  float score = 1;  // 1 where the model gives none.
};

struct LineOfText {
  std::string text;       // UTF-8.
  float probability = 0;  // The mean over its characters.
};

// The anticlockwise quarter turns that set an object upright.
struct ObjectTurns {
  int inherited = 0;  // Of the crops that it was found in.
  int own = 0;        // By its classifiers.
};

// All places are in pixels of the upright picture.
struct Detection {
  int class_id = 0;
  std::string class_name;  // Empty where the model has no labels.
  float probability = 0;
  Box box;  // Inside the picture.

  // Where the head gives them.
  std::vector<Keypoint> keypoints;
  std::optional<Quadrilateral> polygon;
  std::optional<Mask> mask;
  std::optional<LineOfText> line;

  // What the later steps of a pipeline have answered for it.
  std::vector<ClassScore> classes;
  std::vector<float> embedding;
  std::vector<Detection> detections;
  ObjectTurns turns;  // For the steps of an outer pipeline; in no reply.
};

struct DetectOptions {
  int top_k = 0;                   // 0 keeps all.
  std::optional<float> min_score;  // Unset takes the model's own.
};

}  // namespace inferry

#endif  // ENGINE_VISION_RESULTS_H_
