#include "engine/backends/gpu/cuda/cudnn_descriptor.h"

#include <array>
#include <string>

namespace inferry::gpu::cuda {
namespace {

absl::StatusCode CodeOf(cudnnStatus_t result) {
  switch (result) {
    case CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED:
    case CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED:
      return absl::StatusCode::kResourceExhausted;
    case CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH:
    case CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED:
    case CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE:
    case CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER:
    case CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART:
      return absl::StatusCode::kFailedPrecondition;
    default:
      return CUDNN_STATUS_CATEGORY(result) == CUDNN_STATUS_NOT_SUPPORTED
                 ? absl::StatusCode::kUnimplemented
                 : absl::StatusCode::kInternal;
  }
}

// cuDNN calls some shapes beyond its limits bad parameters.
absl::Status Finalize(const Descriptor& descriptor) {
  const cudnnStatus_t result = cudnnBackendFinalize(descriptor.get());
  absl::Status status = StatusOf(result, "cudnnBackendFinalize");
  if (CUDNN_STATUS_CATEGORY(result) == CUDNN_STATUS_BAD_PARAM)
    return absl::UnimplementedError(status.message());
  return status;
}

absl::StatusOr<Descriptor> Create(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t descriptor = nullptr;
  CUDA_TRY(cudnnBackendCreateDescriptor, type, &descriptor);
  return Descriptor(descriptor);
}

}  // namespace

absl::Status StatusOf(cudnnStatus_t result, const char* call) {
  if (result == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  std::array<char, 512> reason = {};
  cudnnGetLastErrorString(reason.data(), reason.size() - 1);
  return {CodeOf(result), absl::StrCat(call, ": ", cudnnGetErrorString(result),
                                       reason[0] ? ": " : "", reason.data())};
}

absl::StatusOr<Descriptor> Describe(
    cudnnBackendDescriptorType_t type,
    std::initializer_list<Attribute> attributes) {
  ASSIGN_OR_RETURN(Descriptor descriptor, Create(type));
  for (const Attribute& attribute : attributes) {
    if (attribute.count == 0) continue;
    CUDA_TRY(cudnnBackendSetAttribute, descriptor.get(), attribute.name,
             attribute.type, attribute.count, attribute.values);
  }
  RETURN_IF_ERROR(Finalize(descriptor));
  return descriptor;
}

absl::StatusOr<std::vector<Descriptor>> DescriptorsOf(
    const Descriptor& descriptor, cudnnBackendAttributeName_t name,
    cudnnBackendDescriptorType_t type, int64_t limit) {
  // cuDNN fills in descriptors that the caller has made.
  std::vector<Descriptor> results(limit);
  std::vector<cudnnBackendDescriptor_t> handles;
  for (Descriptor& result : results) {
    ASSIGN_OR_RETURN(result, Create(type));
    handles.push_back(result.get());
  }
  int64_t count = 0;
  CUDA_TRY(cudnnBackendGetAttribute, descriptor.get(), name,
           CUDNN_TYPE_BACKEND_DESCRIPTOR, limit, &count,
           static_cast<void*>(handles.data()));
  if (count < limit) results.resize(count);
  return results;
}

}  // namespace inferry::gpu::cuda
