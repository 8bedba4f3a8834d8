#include "engine/model/warnings.h"

#include <algorithm>

namespace inferry {

std::vector<std::string> WarningsAbout(const Model& model) {
  std::vector<std::string> warnings;
  if (!model.unusable_settings.empty()) {
    warnings.push_back(model.unusable_settings);
  }
  // Training code states its statistics for 0..1, and people copy them.
  if (model.image &&
      std::ranges::any_of(model.image->std, [](float x) { return x < 1; })) {
    warnings.emplace_back(
        "image.std is below 1, but image.mean and image.std apply to values of "
        "0..255; if they are meant for 0..1, multiply both by 255");
  }
  return warnings;
}

}  // namespace inferry
