#include "engine/backends/gpu/opencl/queue.h"

#include "engine/base/status.h"

namespace inferry::gpu::opencl {

absl::StatusOr<cl_mem> Queue::Temporary(size_t bytes) {
  if (bytes > temporary_bytes_) {
    // OpenCL keeps the old one until the work that uses it is done.
    ASSIGN_OR_RETURN(temporary_, CreateBuffer(context_, bytes));
    temporary_bytes_ = bytes;
  }
  return temporary_.get();
}

absl::Status Queue::Upload(const std::byte* from, Address to, size_t bytes) {
  return Check(clEnqueueWriteBuffer(handle(), BufferOf(to), CL_FALSE, to.offset,
                                    bytes, from, 0, nullptr, nullptr),
               "clEnqueueWriteBuffer");
}

absl::Status Queue::Download(Address from, std::byte* to, size_t bytes) {
  return Check(clEnqueueReadBuffer(handle(), BufferOf(from), CL_FALSE,
                                   from.offset, bytes, to, 0, nullptr, nullptr),
               "clEnqueueReadBuffer");
}

absl::Status Queue::Launch(const Function& function, uint32_t groups,
                           std::span<const Address> buffers,
                           std::span<const int32_t> numbers) {
  const auto& loaded = static_cast<const LoadedKernel&>(function);
  cl_uint index = 0;
  const auto pass = [&](const void* value, size_t bytes) {
    return Check(clSetKernelArg(loaded.kernel.get(), index++, bytes, value),
                 "clSetKernelArg");
  };
  const std::scoped_lock lock(loaded.mutex);
  for (const Address& buffer : buffers) {
    const cl_ulong offset = buffer.offset;
    RETURN_IF_ERROR(
        pass(static_cast<const void*>(&buffer.memory), sizeof(cl_mem)));
    RETURN_IF_ERROR(pass(&offset, sizeof(offset)));
  }
  for (const int32_t& number : numbers) {
    RETURN_IF_ERROR(pass(&number, sizeof(number)));
  }
  const size_t threads = groups * loaded.group_size;
  return Check(
      clEnqueueNDRangeKernel(handle(), loaded.kernel.get(), 1, nullptr,
                             &threads, &loaded.group_size, 0, nullptr, nullptr),
      "clEnqueueNDRangeKernel");
}

absl::StatusOr<std::unique_ptr<Recording>> Queue::Record(
    absl::FunctionRef<absl::Status()> /*enqueue*/) {
  return nullptr;
}

absl::Status Queue::Finish() { return Check(clFinish(handle()), "clFinish"); }

}  // namespace inferry::gpu::opencl
