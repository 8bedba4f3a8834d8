#include "engine/model/warnings.h"

namespace inferry {

std::vector<std::string> WarningsAbout(const Model& model) {
  std::vector<std::string> warnings;
  if (!model.unusable_settings.empty()) {
    warnings.push_back(model.unusable_settings);
  }
  if (model.image && !model.image->refusal.empty())
    warnings.push_back("it takes no pictures: " + model.image->refusal);
  return warnings;
}

}  // namespace inferry
