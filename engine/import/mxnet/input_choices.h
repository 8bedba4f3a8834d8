// Decides which variables are inputs, and which types to try for them.
// Thread-safe.

#ifndef ENGINE_IMPORT_MXNET_INPUT_CHOICES_H_
#define ENGINE_IMPORT_MXNET_INPUT_CHOICES_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/import/mxnet/lower_symbol.h"
#include "engine/import/mxnet/stated_inputs.h"

namespace inferry::mxnet_import {

struct InputChoices {
  std::vector<Inputs> choices;  // Best first, and at least one.
  // Whether the symbol may take inputs of other ranks than these.
  bool is_guess = false;
};

// Inputs are the variables that are stated, or else that have no parameter.
// Stated ones that the checkpoint does not read are left out. `request` is as
// for LoadModel.
absl::StatusOr<InputChoices> ChooseInputs(const Checkpoint& checkpoint,
                                          const StatedInputs& stated,
                                          std::span<const DataDesc> request);

}  // namespace inferry::mxnet_import

#endif  // ENGINE_IMPORT_MXNET_INPUT_CHOICES_H_
