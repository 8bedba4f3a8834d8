// Models with no graph, configured from JSON text, and matchers for errors.

#ifndef TESTS_ENGINE_MODEL_CONFIGURED_H_
#define TESTS_ENGINE_MODEL_CONFIGURED_H_

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "engine/base/status.h"
#include "engine/model/config_file.h"
#include "engine/model/configure.h"
#include "engine/vision/detector_heads.h"

namespace inferry {

struct ModelSketch {
  std::vector<DataDesc> inputs = {{"image", DType::kF32, {1, 3, 8, 8}}};
  std::vector<DataDesc> outputs = {{"out", DType::kF32, {1, 3}}};
  FinalActivation activation = FinalActivation::kNone;
  std::vector<ConfigLayer> own_files;
};

inline absl::StatusOr<Model> Configured(const std::string& json,
                                        const ModelSketch& sketch = {}) {
  Model model = {
      .name = "net", .inputs = sketch.inputs, .outputs = sketch.outputs};
  ASSIGN_OR_RETURN(const auto stated, ParseConfig(json));
  const std::vector activations(model.outputs.size(), sketch.activation);
  RETURN_IF_ERROR(
      Configure(sketch.own_files, stated, activations, DetectorHeads(), model));
  return model;
}

MATCHER_P(FailsWith, text, "") {
  *result_listener << arg.status();
  return arg.status().message().find(text) != absl::string_view::npos;
}

}  // namespace inferry

#endif  // TESTS_ENGINE_MODEL_CONFIGURED_H_
