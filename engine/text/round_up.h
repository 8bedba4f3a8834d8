// Brings a batch of packed texts to one of a few sizes. A device plans and
// records each size anew, and no two batches would be alike. Thread-safe.

#ifndef ENGINE_TEXT_ROUND_UP_H_
#define ENGINE_TEXT_ROUND_UP_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/text_spec.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// `inputs`, with filler texts after their own. Those add at most a quarter to
// the tokens, and a few for each text, or else make a small batch.
absl::StatusOr<std::vector<Tensor>> RoundUpPackedTexts(
    const TextSpec& spec, std::span<const Tensor> inputs);

}  // namespace inferry

#endif  // ENGINE_TEXT_ROUND_UP_H_
