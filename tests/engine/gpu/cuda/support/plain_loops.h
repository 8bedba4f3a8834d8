// Seeded operands for a spec, and its answer from plain loops. Thread-safe.

#ifndef TESTS_ENGINE_GPU_CUDA_SUPPORT_PLAIN_LOOPS_H_
#define TESTS_ENGINE_GPU_CUDA_SUPPORT_PLAIN_LOOPS_H_

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "engine/backends/gpu/driver/routines.h"

namespace inferry::gpu::cuda {

// In the spec's order, each as it lies in memory, and empty if it is absent.
// The inputs are exact in the spec's type. The last is the answer, with NaN in
// its gaps.
using Operands = std::array<std::vector<float>, 5>;

Operands Solve(const ProductSpec& spec);
Operands Solve(const ConvolutionSpec& spec);
Operands Solve(const AttentionSpec& spec);

std::vector<std::byte> Encode(std::span<const float> values, DType dtype);
std::vector<float> Decode(std::span<const std::byte> bytes, DType dtype);

// The relative L2 distance, or infinity if the NaNs are not in the same places.
double Distance(std::span<const float> actual, std::span<const float> expected);

}  // namespace inferry::gpu::cuda

#endif  // TESTS_ENGINE_GPU_CUDA_SUPPORT_PLAIN_LOOPS_H_
