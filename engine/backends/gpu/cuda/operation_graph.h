// Builds a graph of cuDNN operations, whose sums are in f32. The first failure
// is kept for Finish, and later calls do nothing. Needs no GPU. For one thread
// at a time; once finished, several may read it.

#ifndef ENGINE_BACKENDS_GPU_CUDA_OPERATION_GRAPH_H_
#define ENGINE_BACKENDS_GPU_CUDA_OPERATION_GRAPH_H_

#include <cstdint>
#include <vector>

#include "engine/backends/gpu/cuda/cudnn_descriptor.h"
#include "engine/backends/gpu/driver/routines.h"

namespace inferry::gpu::cuda {

// Both in cuDNN's order of axes. Strides count elements.
struct TensorLayout {
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
};

class OperationGraph {
 public:
  using Tensor = DescriptorView;

  explicit OperationGraph(const Arithmetic& arithmetic);

  const Arithmetic& arithmetic() const { return arithmetic_; }

  // The routine's operand at `index`.
  Tensor Operand(int index, const TensorLayout& layout);
  // Tensors that are never stored: in f32, and in the operands' type.
  Tensor Intermediate(const TensorLayout& layout);
  Tensor RoundedIntermediate(const TensorLayout& layout);
  // An f32 number, with four axes.
  Tensor Scalar(float value);

  // These return their result, which is their last argument.
  Tensor Pointwise(cudnnPointwiseMode_t mode, Tensor x, Tensor result);
  Tensor Pointwise(cudnnPointwiseMode_t mode, Tensor x, Tensor y,
                   Tensor result);
  Tensor Reduce(cudnnReduceTensorOp_t kind, Tensor x, Tensor result);
  Tensor Multiply(Tensor left, Tensor right, Tensor result);
  Tensor Convolve(const std::vector<WindowAxis>& axes, Tensor x, Tensor filters,
                  Tensor result);

  // For the device of `handle`, which must outlive this. With a null handle,
  // the device is named when engines are sought.
  // With `sizes_vary`, a kernel that is compiled for it serves other sizes too.
  absl::Status Finish(cudnnHandle_t handle, bool sizes_vary = false);

  // The rest is for a finished graph.
  const Descriptor& descriptor() const { return graph_; }
  // For each operand, the bytes that it spans, or 0 if it is absent.
  const std::vector<size_t>& operand_bytes() const { return operand_bytes_; }
  // What cudnnBackendExecute takes. It must not outlive this.
  absl::StatusOr<Descriptor> Bind(const std::vector<void*>& operands,
                                  void* workspace) const;

 private:
  struct Constant {
    int64_t id;
    float value;
  };
  enum class Storage : uint8_t { kDevice, kHost, kNone };

  Tensor AddTensor(int64_t id, cudnnDataType_t type, const TensorLayout& layout,
                   Storage storage);
  DescriptorView Keep(cudnnBackendDescriptorType_t type,
                      std::initializer_list<Attribute> attributes);

  Arithmetic arithmetic_;
  absl::Status status_;
  int64_t next_id_;
  std::vector<size_t> operand_bytes_;
  std::vector<Constant> constants_;
  std::vector<Descriptor> parts_;
  std::vector<DescriptorView> operations_;
  Descriptor graph_;
};

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_OPERATION_GRAPH_H_
