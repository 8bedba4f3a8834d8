// Some exporters write a valid graph that is not the model they were given.
// Where the file itself proves that, it is refused. Thread-safe.

#ifndef ENGINE_IMPORT_ONNX_EXPORT_FAULTS_H_
#define ENGINE_IMPORT_ONNX_EXPORT_FAULTS_H_

#include "absl/status/status.h"
#include "engine/import/onnx/definition.h"

namespace inferry::onnx_import {

// An error names the node, the fault and a way round it. A fault is known by
// its exporter's names too, so that the same graph built on purpose passes.
absl::Status CheckExport(const GraphDef& graph);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_EXPORT_FAULTS_H_
