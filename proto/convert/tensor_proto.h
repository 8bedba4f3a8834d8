// Between the wire's tensors and the engine's. Thread-safe.

#ifndef PROTO_CONVERT_TENSOR_PROTO_H_
#define PROTO_CONVERT_TENSOR_PROTO_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "engine/tensor/data_desc.h"
#include "engine/tensor/tensor.h"
#include "inferry/v1/common.pb.h"
#include "inferry/v1/models.pb.h"

namespace inferry {

v1::DataType ToProto(DType dtype);
absl::StatusOr<DType> FromProto(v1::DataType dtype);

// Where a wire tensor holds its elements.
enum class ElementForm : uint8_t { kBytes, kValues };

v1::Tensor ToProto(const std::string& name, const Tensor& tensor,
                   ElementForm form = ElementForm::kBytes);
v1::Tensor WithoutElements(const std::string& name, const Tensor& tensor);
// Copies the elements, once their number is known to fit the shape. Errors
// name the tensor.
absl::StatusOr<Tensor> FromProto(const v1::Tensor& proto);
// The same, but takes over `data` instead of copying it. Such a tensor is
// aligned only for its elements.
absl::StatusOr<Tensor> TakeFromProto(v1::Tensor& proto);

v1::TensorInfo ToProto(const DataDesc& desc);

}  // namespace inferry

#endif  // PROTO_CONVERT_TENSOR_PROTO_H_
