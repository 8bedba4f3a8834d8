// From a path on disk to a Model. Thread-safe.

#ifndef ENGINE_IMPORT_LOAD_MODEL_H_
#define ENGINE_IMPORT_LOAD_MODEL_H_

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "engine/model/model.h"

namespace inferry {

// What LoadModel does with a model that fails Model::CheckLoneRequest.
enum class IfStateful : uint8_t { kRefuse, kLoad };

// `path` is an ONNX or TFLite file; an MXNet prefix, symbol, .params file or
// archive; or a model's folder. Errors name the file at fault and say what to
// change.
//
// A caller with only one `request` to run may describe it. That then decides
// the inputs of a model whose files do not. A model with no inferry.json of its
// own takes the first that lies in one of `config_folders`.
absl::StatusOr<Model> LoadModel(
    const std::string& path, std::span<const DataDesc> request = {},
    std::span<const std::string> config_folders = {},
    IfStateful if_stateful = IfStateful::kRefuse);

// For a server: the model at `path`, which is one version of the model in
// `folder`, or with an empty or equal `folder` has no versions. `file_name` may
// be empty, or name its file inside `path`. `stated_inputs` stay inputs even
// where an ONNX file gives them a value.
absl::StatusOr<Model> LoadVersion(
    const std::string& path, const std::string& folder,
    const std::string& file_name = "",
    std::span<const std::string> stated_inputs = {});

}  // namespace inferry

#endif  // ENGINE_IMPORT_LOAD_MODEL_H_
