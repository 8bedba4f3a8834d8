// The inputs as a config, or the files that come with a checkpoint, describe
// them. Thread-safe.

#ifndef ENGINE_IMPORT_MXNET_STATED_INPUTS_H_
#define ENGINE_IMPORT_MXNET_STATED_INPUTS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/import/mxnet/checkpoint_files.h"
#include "engine/model/config.pb.h"
#include "engine/tensor/data_desc.h"

namespace inferry::mxnet_import {

// The name of the size that counts samples.
inline constexpr const char* kBatch = "batch";

struct StatedInput {
  DataDesc desc;  // The batch axis is named kBatch, whether open or not.
  bool has_dtype = false;
};

struct StatedInputs {
  std::string source;  // The file's name. Empty if there is none.
  std::vector<StatedInput> inputs;
};

// From the first of these that has any: the config, signature.json, SageMaker's
// model-shapes.json, and its hyperparams.json.
absl::StatusOr<StatedInputs> ReadStatedInputs(const config::ModelConfig& config,
                                              CheckpointFiles& files);

}  // namespace inferry::mxnet_import

#endif  // ENGINE_IMPORT_MXNET_STATED_INPUTS_H_
