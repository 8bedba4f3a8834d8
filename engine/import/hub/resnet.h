// ResNets as transformers and timm lay them out. Errors stick to the builder.

#ifndef ENGINE_IMPORT_HUB_RESNET_H_
#define ENGINE_IMPORT_HUB_RESNET_H_

#include <cstdint>
#include <string>

#include "engine/import/hub/layers.h"
#include "engine/model/json.h"

namespace inferry {

// Declares the input pixel_values, of open batch, height and width.
Value PixelValuesInput(Builder& b, int64_t channels);

// These take NCHW `pixels` and give the last stage's map, channels-last.
// `prefix` ends in a dot. A backbone stops at the last of its out_features.
Value ResNetTrunk(Layers& layers, const Json& config, bool is_backbone,
                  const std::string& prefix, Value pixels);
// `dilated` trades the last stage's stride for a dilation.
Value TimmResNetTrunk(Layers& layers, const std::string& architecture,
                      bool dilated, const std::string& prefix, Value pixels);

// ResNetForImageClassification: pixel_values to logits.
void BuildResNetClassifier(Layers& layers, const Json& config);

bool IsTimmResNet(const std::string& architecture);
// pixel_values to logits, if it has classes, and to the features before those.
void BuildTimmResNet(Layers& layers, const Json& config);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_RESNET_H_
