// From a .tflite file to a model. Thread-safe.

#ifndef ENGINE_IMPORT_TFLITE_TFLITE_IMPORTER_H_
#define ENGINE_IMPORT_TFLITE_TFLITE_IMPORTER_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/layered_config.h"
#include "engine/model/model.h"

namespace inferry {

struct TfliteFile {
  Model model;  // Its graph and tensors, not yet configured.
  std::vector<ConfigLayer> own_files;
};

// Takes any bytes. Time and memory stay in proportion to their number. An input
// that `request` calls by its alias gets that name.
absl::StatusOr<TfliteFile> ImportTfliteBytes(
    const std::string& bytes, std::span<const DataDesc> request = {});

// The same for a file, which errors name.
absl::StatusOr<TfliteFile> ImportTflite(const std::string& path,
                                        std::span<const DataDesc> request = {});

// For a `model` from that file, whose graph forgets its `carried_state`: gives
// it a graph with a further input and output for each variable, listed in its
// `state`. It then takes tensors only.
absl::Status ExposeTfliteState(const std::string& path, Model& model);

}  // namespace inferry

#endif  // ENGINE_IMPORT_TFLITE_TFLITE_IMPORTER_H_
