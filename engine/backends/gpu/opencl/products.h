// Products through CLBlast. Thread-safe.

#ifndef ENGINE_BACKENDS_GPU_OPENCL_PRODUCTS_H_
#define ENGINE_BACKENDS_GPU_OPENCL_PRODUCTS_H_

#include <memory>

#include "engine/backends/gpu/driver/driver.h"

namespace inferry::gpu::opencl {

// Null unless it is in f32 with no epilogue: CLBlast has none, and it sums
// halves in f16.
std::unique_ptr<Routine> PlanProduct(const ProductSpec& spec);

}  // namespace inferry::gpu::opencl

#endif  // ENGINE_BACKENDS_GPU_OPENCL_PRODUCTS_H_
