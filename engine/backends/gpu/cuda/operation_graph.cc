#include "engine/backends/gpu/cuda/operation_graph.h"

#include <utility>

#include "engine/backends/gpu/cuda/element_type.h"

namespace inferry::gpu::cuda {
namespace {

// Every spec has five operands, present or not.
constexpr int kOperandCount = 5;
constexpr int64_t kFullAlignment = 16;

constexpr int64_t IdOfOperand(int index) { return index + 1; }

std::vector<int64_t> Each(const std::vector<WindowAxis>& axes,
                          int64_t WindowAxis::* field) {
  std::vector<int64_t> values;
  values.reserve(axes.size());
  for (const WindowAxis& axis : axes) values.push_back(axis.*field);
  return values;
}

}  // namespace

OperationGraph::OperationGraph(const Arithmetic& arithmetic)
    : arithmetic_(arithmetic),
      next_id_(IdOfOperand(kOperandCount)),
      operand_bytes_(kOperandCount) {}

DescriptorView OperationGraph::Keep(
    cudnnBackendDescriptorType_t type,
    std::initializer_list<Attribute> attributes) {
  if (!status_.ok()) return {};
  absl::StatusOr<Descriptor> descriptor = Describe(type, attributes);
  status_ = descriptor.status();
  if (!status_.ok()) return {};
  return ViewOf(parts_.emplace_back(*std::move(descriptor)));
}

OperationGraph::Tensor OperationGraph::AddTensor(int64_t id,
                                                 cudnnDataType_t type,
                                                 const TensorLayout& layout,
                                                 Storage storage) {
  const int64_t alignment =
      storage == Storage::kDevice ? arithmetic_.alignment : kFullAlignment;
  return Keep(CUDNN_BACKEND_TENSOR_DESCRIPTOR,
              {{CUDNN_ATTR_TENSOR_UNIQUE_ID, id},
               {CUDNN_ATTR_TENSOR_DATA_TYPE, type},
               {CUDNN_ATTR_TENSOR_DIMENSIONS, layout.sizes},
               {CUDNN_ATTR_TENSOR_STRIDES, layout.strides},
               {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, alignment},
               {CUDNN_ATTR_TENSOR_IS_VIRTUAL, storage == Storage::kNone},
               {CUDNN_ATTR_TENSOR_IS_BY_VALUE, storage == Storage::kHost}});
}

OperationGraph::Tensor OperationGraph::Operand(int index,
                                               const TensorLayout& layout) {
  const ElementType type = ElementTypeOf(arithmetic_.dtype);
  int64_t last = 0;
  for (size_t axis = 0; axis < layout.sizes.size(); ++axis)
    last += (layout.sizes[axis] - 1) * layout.strides[axis];
  operand_bytes_[index] = (last + 1) * type.bytes;
  return AddTensor(IdOfOperand(index), type.cudnn, layout, Storage::kDevice);
}

OperationGraph::Tensor OperationGraph::Intermediate(
    const TensorLayout& layout) {
  return AddTensor(next_id_++, CUDNN_DATA_FLOAT, layout, Storage::kNone);
}

OperationGraph::Tensor OperationGraph::RoundedIntermediate(
    const TensorLayout& layout) {
  return AddTensor(next_id_++, ElementTypeOf(arithmetic_.dtype).cudnn, layout,
                   Storage::kNone);
}

OperationGraph::Tensor OperationGraph::Scalar(float value) {
  constants_.push_back({next_id_, value});
  return AddTensor(next_id_++, CUDNN_DATA_FLOAT, {{1, 1, 1, 1}, {1, 1, 1, 1}},
                   Storage::kHost);
}

OperationGraph::Tensor OperationGraph::Pointwise(cudnnPointwiseMode_t mode,
                                                 Tensor x, Tensor result) {
  return Pointwise(mode, x, {}, result);
}

OperationGraph::Tensor OperationGraph::Pointwise(cudnnPointwiseMode_t mode,
                                                 Tensor x, Tensor y,
                                                 Tensor result) {
  const DescriptorView function =
      Keep(CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
           {{CUDNN_ATTR_POINTWISE_MODE, mode},
            {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT}});
  operations_.push_back(
      Keep(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
           {{CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function},
            {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x},
            {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, y},
            {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result}}));
  return result;
}

OperationGraph::Tensor OperationGraph::Reduce(cudnnReduceTensorOp_t kind,
                                              Tensor x, Tensor result) {
  const DescriptorView reduction =
      Keep(CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
           {{CUDNN_ATTR_REDUCTION_OPERATOR, kind},
            {CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT}});
  operations_.push_back(Keep(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
                             {{CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction},
                              {CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x},
                              {CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result}}));
  return result;
}

OperationGraph::Tensor OperationGraph::Multiply(Tensor left, Tensor right,
                                                Tensor result) {
  const DescriptorView product =
      Keep(CUDNN_BACKEND_MATMUL_DESCRIPTOR,
           {{CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT}});
  operations_.push_back(Keep(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
                             {{CUDNN_ATTR_OPERATION_MATMUL_DESC, product},
                              {CUDNN_ATTR_OPERATION_MATMUL_ADESC, left},
                              {CUDNN_ATTR_OPERATION_MATMUL_BDESC, right},
                              {CUDNN_ATTR_OPERATION_MATMUL_CDESC, result}}));
  return result;
}

OperationGraph::Tensor OperationGraph::Convolve(
    const std::vector<WindowAxis>& axes, Tensor x, Tensor filters,
    Tensor result) {
  const DescriptorView window = Keep(
      CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
      {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT},
       {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION},
       {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, static_cast<int64_t>(axes.size())},
       {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, Each(axes, &WindowAxis::before)},
       {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, Each(axes, &WindowAxis::after)},
       {CUDNN_ATTR_CONVOLUTION_DILATIONS, Each(axes, &WindowAxis::dilation)},
       {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES,
        Each(axes, &WindowAxis::stride)}});
  operations_.push_back(
      Keep(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
           {{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window},
            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x},
            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, filters},
            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, result},
            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1.0F},
            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0.0F}}));
  return result;
}

absl::Status OperationGraph::Finish(cudnnHandle_t handle, bool sizes_vary) {
  RETURN_IF_ERROR(status_);
  ASSIGN_OR_RETURN(
      graph_,
      Describe(
          CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
          {{CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_},
           {CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED, sizes_vary},
           {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, &handle, handle ? 1U : 0U}}));
  return absl::OkStatus();
}

absl::StatusOr<Descriptor> OperationGraph::Bind(
    const std::vector<void*>& operands, void* workspace) const {
  std::vector<int64_t> ids;
  std::vector<void*> pointers;
  for (int index = 0; index < kOperandCount; ++index) {
    if (operand_bytes_[index] == 0) continue;
    if (index >= std::ssize(operands) || !operands[index])
      return absl::InternalError(absl::StrCat("cuDNN lacks operand ", index));
    ids.push_back(IdOfOperand(index));
    pointers.push_back(operands[index]);
  }
  // cuDNN reads these on the host, when it enqueues the plan.
  for (const Constant& constant : constants_) {
    ids.push_back(constant.id);
    pointers.push_back(const_cast<float*>(&constant.value));
  }
  return Describe(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                  {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids},
                   {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers},
                   {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace}});
}

}  // namespace inferry::gpu::cuda
