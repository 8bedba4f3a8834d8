// The output shapes that each head reads. They are checked at load, where sizes
// may be open, and again after each run. Thread-safe.

#ifndef ENGINE_MODEL_HEAD_SHAPES_H_
#define ENGINE_MODEL_HEAD_SHAPES_H_

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "engine/model/specs.h"

namespace inferry {

// As a config spells them.
std::string NameOf(Head head);
std::string NameOf(BoxUnits units);

// `outputs` are all of the model's. A `label_count` of 0 fits any.
absl::Status CheckDetectorShapes(const DetectorSpec& spec,
                                 std::span<const Shape> outputs,
                                 int64_t label_count);

// One score for each class, with a batch axis or without.
absl::Status CheckClassifierShape(const Shape& output, int64_t label_count);

}  // namespace inferry

#endif  // ENGINE_MODEL_HEAD_SHAPES_H_
