// Reads the `state` of a config. Thread-safe.

#ifndef ENGINE_MODEL_CONFIGURE_STATE_H_
#define ENGINE_MODEL_CONFIGURE_STATE_H_

#include "absl/status/status.h"
#include "engine/model/model.h"

namespace inferry {
namespace config {
class ModelConfig;
}  // namespace config

// Adds to `model.state`. Errors name the key.
absl::Status ConfigureState(const config::ModelConfig& stated, Model& model);

inline constexpr size_t kMaxFirstStateBytes = size_t{256} << 20;

// Fails past that limit.
absl::StatusOr<Tensor> ZeroState(DType dtype, Shape shape);

// Fails unless the tensors fit one another, and are not yet part of the state.
absl::Status AddState(StateSpec state, Model& model);

}  // namespace inferry

#endif  // ENGINE_MODEL_CONFIGURE_STATE_H_
