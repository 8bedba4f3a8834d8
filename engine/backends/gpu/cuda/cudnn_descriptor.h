// The descriptors of cuDNN's backend API, with typed attributes. One that is
// finalised may be read by several threads.

#ifndef ENGINE_BACKENDS_GPU_CUDA_CUDNN_DESCRIPTOR_H_
#define ENGINE_BACKENDS_GPU_CUDA_CUDNN_DESCRIPTOR_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/backends/gpu/cuda/calls.h"

namespace inferry::gpu::cuda {

using Descriptor =
    Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor>;

// A descriptor as an attribute's value. cuDNN's own type for it is void*, which
// could not be told from a device's address.
struct DescriptorView {
  cudnnBackendDescriptor_t handle = nullptr;
};
inline DescriptorView ViewOf(const Descriptor& owner) { return {owner.get()}; }

// cuDNN's name for a C++ type. Any other type fails to compile.
template <typename T>
inline constexpr std::nullptr_t kTypeOf = nullptr;
template <>
inline constexpr auto kTypeOf<bool> = CUDNN_TYPE_BOOLEAN;
template <>
inline constexpr auto kTypeOf<char> = CUDNN_TYPE_CHAR;
template <>
inline constexpr auto kTypeOf<float> = CUDNN_TYPE_FLOAT;
template <>
inline constexpr auto kTypeOf<int64_t> = CUDNN_TYPE_INT64;
template <>
inline constexpr auto kTypeOf<cudnnHandle_t> = CUDNN_TYPE_HANDLE;
template <>
inline constexpr auto kTypeOf<cudnnDataType_t> = CUDNN_TYPE_DATA_TYPE;
template <>
inline constexpr auto kTypeOf<cudnnConvolutionMode_t> =
    CUDNN_TYPE_CONVOLUTION_MODE;
template <>
inline constexpr auto kTypeOf<cudnnPointwiseMode_t> = CUDNN_TYPE_POINTWISE_MODE;
template <>
inline constexpr auto kTypeOf<cudnnReduceTensorOp_t> =
    CUDNN_TYPE_REDUCTION_OPERATOR_TYPE;
template <>
inline constexpr auto kTypeOf<cudnnBackendHeurMode_t> = CUDNN_TYPE_HEUR_MODE;
template <>
inline constexpr auto kTypeOf<cudnnBackendNumericalNote_t> =
    CUDNN_TYPE_NUMERICAL_NOTE;
template <>
inline constexpr auto kTypeOf<cudnnBackendBehaviorNote_t> =
    CUDNN_TYPE_BEHAVIOR_NOTE;
template <>
inline constexpr auto kTypeOf<void*> = CUDNN_TYPE_VOID_PTR;
template <>
inline constexpr auto kTypeOf<DescriptorView> = CUDNN_TYPE_BACKEND_DESCRIPTOR;

// A name and a view of its values, which must outlive it. No values, or a null
// descriptor, leave the attribute unset.
struct Attribute {
  template <typename T>
  Attribute(cudnnBackendAttributeName_t name, const T* values, size_t count)
      : name(name),
        type(kTypeOf<T>),
        count(count),
        values(static_cast<const void*>(values)) {}
  template <typename T>
  Attribute(cudnnBackendAttributeName_t name, const T& value)
      : Attribute(name, &value, 1) {}
  template <typename T>
  Attribute(cudnnBackendAttributeName_t name, const std::vector<T>& values)
      : Attribute(name, values.data(), values.size()) {}
  Attribute(cudnnBackendAttributeName_t name, const DescriptorView& value)
      : Attribute(name, &value, value.handle ? 1 : 0) {}

  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  int64_t count;
  const void* values;
};

// A finalised descriptor.
absl::StatusOr<Descriptor> Describe(
    cudnnBackendDescriptorType_t type,
    std::initializer_list<Attribute> attributes);

// The first `limit` values of an attribute.
template <typename T>
absl::StatusOr<std::vector<T>> ValuesOf(const Descriptor& descriptor,
                                        cudnnBackendAttributeName_t name,
                                        int64_t limit) {
  std::vector<T> values(limit);
  int64_t count = 0;
  CUDA_TRY(cudnnBackendGetAttribute, descriptor.get(), name, kTypeOf<T>, limit,
           &count, values.data());
  if (count < limit) values.resize(count);
  return values;
}

// The same, for an attribute that holds descriptors of `type`.
absl::StatusOr<std::vector<Descriptor>> DescriptorsOf(
    const Descriptor& descriptor, cudnnBackendAttributeName_t name,
    cudnnBackendDescriptorType_t type, int64_t limit);

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_CUDNN_DESCRIPTOR_H_
