// From texts to the inputs of a network. Thread-safe.

#ifndef ENGINE_TEXT_TEXT_PREPARER_H_
#define ENGINE_TEXT_TEXT_PREPARER_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/text_spec.h"
#include "engine/text/texts.h"

namespace inferry {

// As TextModel::Prepare. `input_types` are the network's.
absl::StatusOr<std::vector<PreparedText>> PrepareTexts(
    const TextSpec& spec, std::span<const DType> input_types,
    const TextBatch& batch);

// The prompt that goes before each text of `batch`. It may be empty.
absl::StatusOr<std::string> PromptFor(const TextSpec& spec,
                                      const TextBatch& batch);

}  // namespace inferry

#endif  // ENGINE_TEXT_TEXT_PREPARER_H_
