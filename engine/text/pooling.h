// From an encoder's states to one text's embedding. Thread-safe.

#ifndef ENGINE_TEXT_POOLING_H_
#define ENGINE_TEXT_POOLING_H_

#include <cstddef>
#include <vector>

#include "engine/model/text_spec.h"
#include "engine/text/texts.h"

namespace inferry {

// Pools f32 states[tokens, width] but for the `skipped` first, and applies the
// stages that follow. There is at least one token, and `options` fit the model.
std::vector<float> PoolTokens(const TextSpec& spec, const Tensor& states,
                              size_t skipped, const EmbedOptions& options);

}  // namespace inferry

#endif  // ENGINE_TEXT_POOLING_H_
