// What a model's owner should know although the model loads. Thread-safe.

#ifndef ENGINE_MODEL_WARNINGS_H_
#define ENGINE_MODEL_WARNINGS_H_

#include <string>
#include <vector>

#include "engine/model/model.h"

namespace inferry {

// Settings that could not be used or are lacking, and what it will refuse.
std::vector<std::string> WarningsAbout(const Model& model);

}  // namespace inferry

#endif  // ENGINE_MODEL_WARNINGS_H_
