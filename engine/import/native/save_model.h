// Writes a model as a folder that LoadModel reads. Thread-safe.

#ifndef ENGINE_IMPORT_NATIVE_SAVE_MODEL_H_
#define ENGINE_IMPORT_NATIVE_SAVE_MODEL_H_

#include <string>

#include "absl/status/status.h"
#include "engine/model/model.h"

namespace inferry {

// AlreadyExists unless `folder` is missing or empty, and other errors if it
// plainly cannot be made. SaveModel checks this too.
absl::Status CheckFolderIsFree(const std::string& folder);

// Makes `folder`, with the graph, in which nothing may be fused, and an
// inferry.json with the labels and every setting in force for pictures. A text
// model takes its tokenizer and configs along. The folder appears whole, once
// it has been seen to load, or not at all.
absl::Status SaveModel(const Model& model, const std::string& folder);

}  // namespace inferry

#endif  // ENGINE_IMPORT_NATIVE_SAVE_MODEL_H_
