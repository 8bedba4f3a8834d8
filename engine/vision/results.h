// What detectors and classifiers answer. Plain values.

#ifndef ENGINE_VISION_RESULTS_H_
#define ENGINE_VISION_RESULTS_H_

#include <optional>
#include <string>

#include "engine/base/class_score.h"
#include "engine/vision/geometry.h"

namespace inferry {

struct Detection {
  int class_id = 0;
  std::string class_name;  // Empty where the model has no labels.
  float probability = 0;
  Box box;  // In pixels of the upright picture, and inside it.
};

struct DetectOptions {
  int top_k = 0;                   // 0 keeps all.
  std::optional<float> min_score;  // Unset takes the model's own.
};

}  // namespace inferry

#endif  // ENGINE_VISION_RESULTS_H_
