// The error for a task that a model's files and config do not describe.
// Thread-safe.

#ifndef ENGINE_VISION_REFUSAL_H_
#define ENGINE_VISION_REFUSAL_H_

#include <cstdint>

#include "absl/status/status.h"
#include "engine/model/model.h"

namespace inferry {

enum class VisionTask : uint8_t { kTakePictures, kDetect, kClassify, kEmbed };

// FailedPrecondition, with the reason and, where settings are missing, a
// starter config. What must not be guessed is left in <angle brackets>, so the
// starter does not load unedited. The caller names the model.
absl::Status RefuseTask(VisionTask task, const Model& model);

// Outputs that cannot be read are the fault of the model, not of the request:
// makes InvalidArgument a FailedPrecondition. Any other status stays.
absl::Status BlameConfig(const absl::Status& misfit);

}  // namespace inferry

#endif  // ENGINE_VISION_REFUSAL_H_
