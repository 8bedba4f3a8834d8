// From the classes of tokens to the entities of a text. Thread-safe.

#ifndef ENGINE_TEXT_ENTITIES_H_
#define ENGINE_TEXT_ENTITIES_H_

#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "engine/text/texts.h"

namespace inferry {

// A word takes its first token's best label, and neighbours of one type join
// unless a label begins a new entity, as B- does. Words labelled O are left
// out. `scores` has a row of labels for each token.
std::vector<TextEntity> FindEntities(absl::string_view text, TokenSpan tokens,
                                     std::span<const float> scores,
                                     std::span<const std::string> labels);

}  // namespace inferry

#endif  // ENGINE_TEXT_ENTITIES_H_
