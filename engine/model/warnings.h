// What a model's owner should know although the model loads. Thread-safe.

#ifndef ENGINE_MODEL_WARNINGS_H_
#define ENGINE_MODEL_WARNINGS_H_

#include <string>
#include <vector>

#include "engine/model/model.h"

namespace inferry {

// Settings that could not be used or are lacking, and what it will refuse.
std::vector<std::string> WarningsAbout(const Model& model);

// Whether it is an MXNet SSD that takes pictures at their own size. Its anchors
// are fractions of the input, but its filters see pixels, so its boxes are
// right only at the size that it was trained for.
bool IsSsdOfUnknownSize(const Model& model);

}  // namespace inferry

#endif  // ENGINE_MODEL_WARNINGS_H_
