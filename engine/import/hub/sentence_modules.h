// The stages that sentence-transformers runs after an encoder. Thread-safe.

#ifndef ENGINE_IMPORT_HUB_SENTENCE_MODULES_H_
#define ENGINE_IMPORT_HUB_SENTENCE_MODULES_H_

#include "absl/status/status.h"
#include "engine/import/hub/hub_folder.h"
#include "engine/model/text_spec.h"

namespace inferry {

// Sets the pooling and the stages of `spec` from modules.json. A module or an
// option that cannot be honoured is refused by name.
absl::Status ReadSentenceModules(HubFolder& folder, TextSpec& spec);

// "torch.nn.modules.activation.Tanh" gives "Tanh".
std::string LastPartOf(const std::string& python_name);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_SENTENCE_MODULES_H_
