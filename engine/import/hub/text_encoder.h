// The graph of any EncoderFamily, on texts that lie end to end without padding.

#ifndef ENGINE_IMPORT_HUB_TEXT_ENCODER_H_
#define ENGINE_IMPORT_HUB_TEXT_ENCODER_H_

#include "engine/import/hub/encoder_family.h"
#include "engine/import/hub/layers.h"
#include "engine/model/text_spec.h"

namespace inferry {

// Its inputs are i64[tokens], and `lengths`, i64[texts]. An output with a row
// for each token comes with `offsets`. Errors stick to the builder.
void BuildTextEncoder(Layers& layers, const Json& config,
                      const EncoderFamily& family, const TextSpec& spec);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_TEXT_ENCODER_H_
