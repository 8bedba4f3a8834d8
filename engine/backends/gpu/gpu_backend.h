// The back end that every GPU driver shares. Thread-safe.

#ifndef ENGINE_BACKENDS_GPU_GPU_BACKEND_H_
#define ENGINE_BACKENDS_GPU_GPU_BACKEND_H_

#include <memory>

#include "engine/backends/backend.h"
#include "engine/tensor/precision.h"

namespace inferry::gpu {

class Gpu;

// Its kernels absorb no operand, and take dense buffers on the device. `gpu`
// must outlive them.
std::unique_ptr<Backend> MakeBackend(Gpu& gpu, Precision precision);

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_GPU_BACKEND_H_
