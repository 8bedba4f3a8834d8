// What an ONNX file holds, as plain values, so that only one source file needs
// Protobuf.

#ifndef ENGINE_IMPORT_ONNX_DEFINITION_H_
#define ENGINE_IMPORT_ONNX_DEFINITION_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"

namespace inferry::onnx_import {

struct GraphDef;

// In a function's body: the value of this attribute of the call.
struct AttributeReference {
  std::string name;
};

// A Status says why the value cannot be read, which matters only if it is used.
using Attribute =
    std::variant<absl::Status, int64_t, float, std::string, Shape,
                 std::vector<float>, std::vector<std::string>, Tensor,
                 std::shared_ptr<const GraphDef>, AttributeReference>;
using Attributes = std::map<std::string, Attribute>;

struct NodeDef {
  // "node \"conv1\" (Conv)", for messages.
  std::string Label() const { return "node \"" + name + "\" (" + type + ")"; }

  std::string name;  // Its first output's, if the file gives none.
  std::string type;  // With its domain in front, unless that is the standard.
  std::vector<std::string> inputs;  // An empty name leaves one out.
  std::vector<std::string> outputs;
  Attributes attributes;
};

struct InputDef {
  struct Size {
    std::optional<int64_t> fixed;
    std::string name;
  };

  std::string name;
  absl::Status status;  // Not OK unless it is a tensor of known type and rank.
  DType dtype = DType::kF32;
  std::vector<Size> sizes;
};

struct GraphDef {
  std::vector<InputDef> inputs;  // Without those that have an initializer.
  std::vector<InputDef> inputs_with_defaults;  // Those.
  std::vector<std::string> outputs;
  std::map<std::string, absl::StatusOr<Tensor>> initializers;
  // The elements of each initializer of strings, which is an error above.
  std::map<std::string, std::vector<std::string>> texts;
  // The TensorProto.DataType of each initializer and Constant that had elements
  // of 2 or 4 bits. See small_integers.h.
  std::map<std::string, int64_t> small_integers;
  // Only those that the outputs need, in an order in which they can run.
  std::vector<NodeDef> nodes;
  // The names that it reads from the graphs around it.
  std::vector<std::string> captures;
};

struct FunctionDef {
  GraphDef body;  // Its inputs have only names.
  Attributes defaults;
  int64_t opset = 0;
};

struct ModelDef {
  GraphDef graph;
  int64_t opset = 0;  // Of the standard domain; 0 if the file states none.
  std::map<std::string, int64_t> domain_opsets;  // Of the others.
  std::map<std::string, FunctionDef> functions;  // By the type of their calls.
  std::map<std::string, std::string> metadata;
};

// External data is read from beside `path`. Errors do not name `path`.
// Thread-safe.
absl::StatusOr<ModelDef> ReadModelDef(const std::string& path);

// The element type that a TensorProto.DataType number stands for. Thread-safe.
absl::StatusOr<DType> ElementType(int64_t code);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_DEFINITION_H_
