// Reads an ONNX file, of opset 7 or later, into a graph. Thread-safe.

#ifndef ENGINE_IMPORT_ONNX_ONNX_IMPORTER_H_
#define ENGINE_IMPORT_ONNX_ONNX_IMPORTER_H_

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"

namespace inferry {

class Graph;

struct OnnxFile {
  std::shared_ptr<const Graph> graph;
  std::map<std::string, std::string> metadata;  // The file's metadata_props.
  // What the columns of a classifier of ai.onnx.ml stand for, in UTF-8.
  std::vector<std::string> class_names;
  std::map<std::string, Tensor> input_defaults;  // By name.
};

// External data is read from beside `path`. Errors name the file and the node;
// unsupported operators are listed all at once. An input that has an
// initializer is a constant, unless it is one of `stated_inputs`.
absl::StatusOr<OnnxFile> ImportOnnx(
    const std::string& path, std::span<const std::string> stated_inputs = {});

}  // namespace inferry

#endif  // ENGINE_IMPORT_ONNX_ONNX_IMPORTER_H_
