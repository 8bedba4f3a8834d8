// DINOv2, as transformers lays it out. Errors stick to the builder.

#ifndef ENGINE_IMPORT_HUB_DINOV2_H_
#define ENGINE_IMPORT_HUB_DINOV2_H_

#include "engine/import/hub/layers.h"
#include "engine/model/json.h"

namespace inferry {

// Dinov2Model: pixel_values of any size to pooler_output, the class token.
void BuildDinov2(Layers& layers, const Json& config);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_DINOV2_H_
