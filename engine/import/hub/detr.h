// DETR as transformers lays it out. Errors stick to the builder.

#ifndef ENGINE_IMPORT_HUB_DETR_H_
#define ENGINE_IMPORT_HUB_DETR_H_

#include "engine/import/hub/layers.h"
#include "engine/model/json.h"

namespace inferry {

// DetrForObjectDetection: pixel_values and pixel_mask to logits and pred_boxes.
void BuildDetr(Layers& layers, const Json& config);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_DETR_H_
