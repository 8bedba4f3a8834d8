// The metadata that Ultralytics appends to a .tflite file. Thread-safe.

#ifndef ENGINE_IMPORT_TFLITE_ULTRALYTICS_FILES_H_
#define ENGINE_IMPORT_TFLITE_ULTRALYTICS_FILES_H_

#include <optional>
#include <string>

#include "engine/model/layered_config.h"

namespace inferry::tflite_import {

// Unset for another exporter's file. `model` has its inputs and outputs.
std::optional<ConfigLayer> ReadUltralyticsFiles(const std::string& bytes,
                                                const Model& model);

}  // namespace inferry::tflite_import

#endif  // ENGINE_IMPORT_TFLITE_ULTRALYTICS_FILES_H_
