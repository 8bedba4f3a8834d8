// Inferry's own model file, which docs/model-file.md describes. Every release
// reads all that an earlier one wrote. Thread-safe.

#ifndef ENGINE_IMPORT_NATIVE_NATIVE_FILE_H_
#define ENGINE_IMPORT_NATIVE_NATIVE_FILE_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "engine/model/model.h"

namespace inferry {

inline constexpr const char* kNativeExtension = ".inferry";

// Raise it in a release that writes a name which earlier ones do not know. A
// file states the lowest version that has all its names.
inline constexpr uint32_t kNativeFormatVersion = 2;

// The bytes of a file with the graph of `model`, in which nothing may be fused.
absl::StatusOr<std::string> EncodeNative(const Model& model);

// A model with its graph, inputs and outputs, still to be configured. A newer
// format gives Unimplemented, and a damaged file DataLoss or InvalidArgument.
absl::StatusOr<Model> DecodeNative(const std::string& bytes);
absl::StatusOr<Model> ImportNative(const std::string& path);

}  // namespace inferry

#endif  // ENGINE_IMPORT_NATIVE_NATIVE_FILE_H_
