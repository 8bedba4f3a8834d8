// Hands a launch to a stream. Thread-safe for different streams.

#ifndef ENGINE_RUNTIME_DEVICE_ENQUEUE_H_
#define ENGINE_RUNTIME_DEVICE_ENQUEUE_H_

#include <cstddef>
#include <span>

#include "engine/backends/backend.h"
#include "engine/backends/gpu/kernels/script.h"

namespace inferry {

inline Buffer BufferOn(gpu::Address address) {
  return {address.memory, 0, address.offset};
}

// The first `inputs` of `buffers` are its inputs, and the rest its outputs.
inline absl::Status Enqueue(const Launch& launch,
                            std::span<const Buffer> buffers, size_t inputs,
                            const gpu::StepRun& run, ThreadPool& pool) {
  Team alone(pool, 1);
  return launch.run(
      {buffers.first(inputs), buffers.subspan(inputs), alone, &run});
}

}  // namespace inferry

#endif  // ENGINE_RUNTIME_DEVICE_ENQUEUE_H_
