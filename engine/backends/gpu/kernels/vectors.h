// Reads and writes of four neighbouring elements at once. Narrow ones leave
// half of a GPU's bandwidth unused. Thread-safe, for a writer of one's own.

#ifndef ENGINE_BACKENDS_GPU_KERNELS_VECTORS_H_
#define ENGINE_BACKENDS_GPU_KERNELS_VECTORS_H_

#include "engine/backends/gpu/kernels/kernel_writer.h"
#include "engine/backends/gpu/kernels/view.h"

namespace inferry::gpu {

inline constexpr int kVectorWidth = 4;

// Whether the last axis is made of whole, aligned vectors.
bool HasVectors(const View& view);

// Where a thread's first element lies.
struct OwnVector {
  Codes at;
  Code offset;  // In a dense tensor.
};

// Launches a thread for each `width` elements along the last axis. `shape` must
// have one, and `width` must divide it.
OwnVector EachVectorOf(KernelWriter& k, Shape shape, int width);

// The values of `width` elements from `offset` on: one, or else a vector.
Codes LoadVector(KernelWriter& k, const Pointer& from, const Code& offset,
                 int width = kVectorWidth);
// `values` are one, or else a vector's.
void StoreVector(KernelWriter& k, const Pointer& to, const Code& offset,
                 const Codes& values);

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_KERNELS_VECTORS_H_
