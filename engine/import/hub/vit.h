// The Vision Transformer as transformers lays it out. Errors stick to the
// builder.

#ifndef ENGINE_IMPORT_HUB_VIT_H_
#define ENGINE_IMPORT_HUB_VIT_H_

#include "engine/import/hub/layers.h"
#include "engine/model/json.h"

namespace inferry {

// ViTForImageClassification: pixel_values, of the config's size, to logits.
void BuildVitClassifier(Layers& layers, const Json& config);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_VIT_H_
