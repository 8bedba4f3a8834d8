// What each spec in routines.h means, in plain loops.

#ifndef TESTS_ENGINE_GPU_HOST_ROUTINES_H_
#define TESTS_ENGINE_GPU_HOST_ROUTINES_H_

#include <span>

#include "engine/backends/gpu/driver/driver.h"

namespace inferry::test {

// Each waits for `stream`, and works on copies of the operands.
using Addresses = std::span<const gpu::Address>;
void RunOnHost(const gpu::ProductSpec& spec, gpu::Stream& stream, Addresses at);
void RunOnHost(const gpu::ConvolutionSpec& spec, gpu::Stream& stream,
               Addresses at);
void RunOnHost(const gpu::AttentionSpec& spec, gpu::Stream& stream,
               Addresses at);

}  // namespace inferry::test

#endif  // TESTS_ENGINE_GPU_HOST_ROUTINES_H_
