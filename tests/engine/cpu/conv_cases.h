// Random convolutions for the harness.

#ifndef TESTS_ENGINE_CPU_CONV_CASES_H_
#define TESTS_ENGINE_CPU_CONV_CASES_H_

#include <optional>
#include <string_view>

#include "tests/engine/cpu/harness.h"

namespace inferry::cpu {

// Filters are scaled so that sums are near 1.
inline constexpr double kSumTolerance = 1e-5;

Sliding Square(Shape input, int64_t size, int64_t stride = 1);
std::optional<op::Unary> AnyActivation(Random& random);

// With a tail and an openness of its own choosing.
Case ConvCase(Random& random, Sliding sliding, int64_t depth, int64_t outputs,
              int64_t groups = 1);

Kernel KernelOf(const Case& test);

// With a constant bias. Checks that `method` runs it.
void ExpectMethodAgrees(std::string_view method, Case test);

}  // namespace inferry::cpu

#endif  // TESTS_ENGINE_CPU_CONV_CASES_H_
