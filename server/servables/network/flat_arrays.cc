#include "server/servables/network/flat_arrays.h"

#include <algorithm>
#include <utility>

#include "engine/base/status.h"
#include "engine/tensor/convert.h"
#include "server/base/text.h"

namespace inferry {
namespace {

// With a batch of 1, if that leaves no size open. The batch is the size of that
// name, or else the first. Where rows lie on an inner axis, it is both.
std::optional<Shape> ShapeOfOneSample(const DataDesc& input) {
  Shape shape = input.shape;
  const auto named = std::ranges::find(input.size_names, "batch");
  const size_t batch = named == input.size_names.end() || input.row_axis > 0
                           ? 0
                           : named - input.size_names.begin();
  if (input.row_axis > 0) shape[input.row_axis] = 1;
  if (batch < shape.size() && shape[batch] == kOpenSize) shape[batch] = 1;
  if (std::ranges::count(shape, kOpenSize) > 0) return std::nullopt;
  return shape;
}

}  // namespace

absl::StatusOr<std::optional<DType>> ShapeFlatArrays(
    std::span<const DataDesc> inputs, std::vector<Tensor>& tensors) {
  if (tensors.empty()) return std::nullopt;
  const DType dtype = tensors[0].dtype();
  if (dtype != DType::kF32 && dtype != DType::kF64) return std::nullopt;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::optional<Shape> shape = ShapeOfOneSample(inputs[i]);
    if (!shape || tensors[i].rank() != 1 || tensors[i].dtype() != dtype)
      return std::nullopt;
    shapes.push_back(*std::move(shape));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shapes[i]));
    if (tensors[i].size() != count) {
      return Invalid("input ", Quoted(inputs[i].name), " is a flat array of ",
                     tensors[i].size(), " numbers, but one sample of ",
                     TypeString(inputs[i]), " has ", count);
    }
    ASSIGN_OR_RETURN(
        tensors[i], ConvertTo(inputs[i].dtype, tensors[i].Reshaped(shapes[i])));
  }
  return std::optional(dtype);
}

absl::Status Flatten(DType dtype, std::vector<NamedTensor>& outputs) {
  for (NamedTensor& output : outputs) {
    Tensor& tensor = output.tensor;
    ASSIGN_OR_RETURN(tensor,
                     ConvertTo(dtype, tensor.Reshaped({tensor.size()})));
  }
  return absl::OkStatus();
}

}  // namespace inferry
