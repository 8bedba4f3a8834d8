// What Network::Observe shows of a step. A plain value.

#ifndef ENGINE_RUNTIME_OBSERVED_STEP_H_
#define ENGINE_RUNTIME_OBSERVED_STEP_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/graph/op.h"
#include "engine/runtime/report.h"
#include "engine/tensor/tensor.h"

namespace inferry {

struct ObservedStep {
  StepReport step;  // With the sizes of this run.
  std::vector<Tensor> outputs;
  // The name and operation of the node that computed the first output, which
  // may since have been cast or quantized. Empty for an input of the model.
  std::string origin;
  std::string origin_operation;
  // What the first output's integers stand for, where the steps say.
  std::optional<Quantization> levels;
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_OBSERVED_STEP_H_
