// Assertions on absl::Status and absl::StatusOr, for programs that do not link
// the engine.

#ifndef TESTS_ENGINE_GPU_CUDA_SUPPORT_ASSERTS_H_
#define TESTS_ENGINE_GPU_CUDA_SUPPORT_ASSERTS_H_

#include <gtest/gtest.h>

#include <utility>

#include "engine/base/status.h"

#define ASSERT_SUCCEEDS(...) ASSERT_EQ((__VA_ARGS__), absl::OkStatus())

#define INFERRY_ASSERT_VALUE(result, lhs, ...) \
  auto result = (__VA_ARGS__);                 \
  ASSERT_SUCCEEDS((result).status());          \
  lhs = *std::move(result)
#define ASSERT_VALUE(lhs, ...) \
  INFERRY_ASSERT_VALUE(INFERRY_JOIN(macro_result, __LINE__), lhs, __VA_ARGS__)

#endif  // TESTS_ENGINE_GPU_CUDA_SUPPORT_ASSERTS_H_
