// The specs that are planned without a GPU and run with one, in every
// arithmetic and with every epilogue. Thread-safe.

#ifndef TESTS_ENGINE_GPU_CUDA_SUPPORT_CASES_H_
#define TESTS_ENGINE_GPU_CUDA_SUPPORT_CASES_H_

#include <ostream>
#include <string>
#include <vector>

#include "engine/backends/gpu/driver/routines.h"

namespace inferry::gpu::cuda {

enum class Support : uint8_t { kRequired, kOptional, kRefused };

template <typename Spec>
struct Case {
  friend void PrintTo(const Case& value, std::ostream* out) {
    *out << value.name;
  }

  std::string name;
  Spec spec;
  Support support;
};

std::vector<Case<ProductSpec>> ProductCases();
std::vector<Case<ConvolutionSpec>> ConvolutionCases();
std::vector<Case<AttentionSpec>> AttentionCases();

}  // namespace inferry::gpu::cuda

#endif  // TESTS_ENGINE_GPU_CUDA_SUPPORT_CASES_H_
