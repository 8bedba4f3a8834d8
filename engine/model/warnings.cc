#include "engine/model/warnings.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/model/detector_head.h"

namespace inferry {

bool IsSsdOfUnknownSize(const Model& model) {
  return model.detector && model.detector->head->name == "ssd" &&
         std::ranges::any_of(model.settings, [](const Setting& setting) {
           return setting.key == "image.max_long_side" &&
                  setting.source == "MultiBoxDetection";
         });
}

std::vector<std::string> WarningsAbout(const Model& model) {
  std::vector<std::string> warnings;
  if (!model.unusable_settings.empty()) {
    warnings.push_back(model.unusable_settings);
  }
  if (model.image && !model.image->refusal.empty())
    warnings.push_back("it takes no pictures: " + model.image->refusal);
  if (!model.text_refusal.empty())
    warnings.push_back("it takes no texts: " + model.text_refusal);
  if (model.text && model.text->pooling_is_assumed) {
    warnings.emplace_back(
        "no modules.json says how to pool its tokens, so embeddings are their "
        "mean, as in sentence-transformers; if its card says otherwise, state "
        "text.pooling in inferry.json");
  }
  if (IsSsdOfUnknownSize(model)) {
    warnings.emplace_back(
        "no file gives this SSD's input size, so it takes only square pictures "
        "that the caller has resized to the size it was trained for; for any "
        "other, state image.width and image.height in inferry.json");
  }
  return warnings;
}

}  // namespace inferry
