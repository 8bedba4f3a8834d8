// What a classifier answers, of pictures or of texts. A plain value.

#ifndef ENGINE_BASE_CLASS_SCORE_H_
#define ENGINE_BASE_CLASS_SCORE_H_

#include <string>

namespace inferry {

struct ClassScore {
  int class_id = 0;
  std::string class_name;  // Empty where the model has no labels.
  float probability = 0;
};

}  // namespace inferry

#endif  // ENGINE_BASE_CLASS_SCORE_H_
