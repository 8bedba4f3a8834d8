// Where an ONNX model keeps its large tensors. Not thread-safe.

#ifndef ENGINE_IMPORT_ONNX_TENSOR_FILES_H_
#define ENGINE_IMPORT_ONNX_TENSOR_FILES_H_

#include <onnx/onnx_pb.h>

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "engine/import/onnx/message_file.h"
#include "engine/weights/source_file.h"

namespace inferry::onnx_import {

class TensorFiles {
 public:
  // Reads the model at `path`, but leaves its large tensors where they are.
  absl::Status Parse(const std::string& path, onnx::ModelProto& proto);

  // For a tensor inside that `proto`. Empty if it holds its elements itself.
  std::optional<absl::StatusOr<Tensor>> Read(const onnx::TensorProto& tensor,
                                             DType dtype, const Shape& shape);

 private:
  absl::StatusOr<Tensor> ReadExternal(const onnx::TensorProto& tensor,
                                      DType dtype, const Shape& shape);
  absl::StatusOr<Tensor> ReadInside(FileRange range, DType dtype,
                                    const Shape& shape) const;

  std::shared_ptr<const SourceFile> model_;
  UnreadFields unread_;
  std::map<std::string, std::shared_ptr<const SourceFile>>
      external_;  // By location.
};

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_TENSOR_FILES_H_
