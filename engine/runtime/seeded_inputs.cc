#include "engine/runtime/seeded_inputs.h"

#include "engine/base/status.h"
#include "engine/tensor/convert.h"

namespace inferry {

Shape SeededShape(const DataDesc& input, int64_t batch, int64_t size) {
  // Its letters name the axes of a picture.
  const absl::string_view axes = NameOf(input.layout);
  const size_t rows =
      axes.empty() || input.row_axis > 0 ? input.row_axis : axes.find('N');
  const size_t channels = axes.find('C');
  Shape shape = input.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != kOpenSize) continue;
    shape[axis] = axis == rows ? batch : axis == channels ? 3 : size;
  }
  return shape;
}

absl::StatusOr<Tensor> SeededTensor(DType dtype, const Shape& shape,
                                    std::minstd_rand& random, bool mild) {
  constexpr int64_t kFewElements = 4;
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Uninitialized(DType::kF32, shape));
  std::uniform_real_distribution<float> uniform(
      mild || tensor.size() <= kFewElements ? 0.5F : 0.0F, 1.0F);
  for (float& value : tensor.mutable_values<float>()) {
    value = IsFloat(dtype) ? uniform(random) : 1;
  }
  return ConvertTo(dtype, tensor);
}

}  // namespace inferry
