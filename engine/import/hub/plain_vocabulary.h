// BERT's vocab.txt, for a folder with no tokenizer.json. Thread-safe.

#ifndef ENGINE_IMPORT_HUB_PLAIN_VOCABULARY_H_
#define ENGINE_IMPORT_HUB_PLAIN_VOCABULARY_H_

#include "absl/status/statusor.h"
#include "engine/import/hub/hub_folder.h"
#include "engine/model/json.h"

namespace inferry {

// The tokenizer.json that would say the same. `config` is
// tokenizer_config.json.
absl::StatusOr<Json> ReadPlainVocabulary(HubFolder& folder, const Json& config,
                                         bool is_mpnet);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_PLAIN_VOCABULARY_H_
