// The tokenizer of a Hugging Face folder. Thread-safe.

#ifndef ENGINE_IMPORT_HUB_TOKENIZER_FILES_H_
#define ENGINE_IMPORT_HUB_TOKENIZER_FILES_H_

#include <memory>

#include "absl/status/statusor.h"
#include "engine/import/hub/hub_folder.h"
#include "engine/text/tokenizer/tokenizer.h"

namespace inferry {

// From tokenizer.json, or else BERT's vocab.txt. As in transformers, `config`,
// which is tokenizer_config.json, has the last word on letter case and spaces.
absl::StatusOr<std::shared_ptr<const Tokenizer>> ReadTokenizer(
    HubFolder& folder, const Json& config, const std::string& model_type,
    bool lowercases_first);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_TOKENIZER_FILES_H_
