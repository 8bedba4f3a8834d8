#include "tests/engine/gpu/cuda/support/plug_in.h"

#include <gmock/gmock.h>

#include <string>

#include "engine/backends/gpu/cuda/calls.h"
#include "tests/engine/gpu/cuda/support/asserts.h"

namespace inferry::gpu::cuda {
namespace {

TEST(PlugIn, LoadsAndSaysThatTheDriverIsAStub) {
  ASSERT_VALUE(Driver* const driver, LoadPlugIn());
  for (const absl::Status& status :
       {driver->List().status(), driver->Open(0).status()}) {
    EXPECT_EQ(status.code(), absl::StatusCode::kFailedPrecondition);
    EXPECT_THAT(std::string(status.message()), ::testing::HasSubstr("stub"));
  }
}

TEST(Calls, TellExhaustionFromRefusalAndFailure) {
  EXPECT_TRUE(
      absl::IsResourceExhausted(StatusOf(CUDA_ERROR_OUT_OF_MEMORY, "call")));
  EXPECT_TRUE(
      absl::IsResourceExhausted(StatusOf(CUBLAS_STATUS_ALLOC_FAILED, "call")));
  EXPECT_TRUE(
      absl::IsUnimplemented(StatusOf(CUBLAS_STATUS_NOT_SUPPORTED, "call")));
  EXPECT_TRUE(absl::IsUnimplemented(
      StatusOf(CUDNN_STATUS_NOT_SUPPORTED_SHAPE, "call")));
  EXPECT_TRUE(absl::IsFailedPrecondition(
      StatusOf(CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE, "call")));
  EXPECT_TRUE(
      absl::IsInternal(StatusOf(CUDNN_STATUS_EXECUTION_FAILED, "call")));
  EXPECT_EQ(StatusOf(CUBLAS_STATUS_EXECUTION_FAILED, "call"),
            absl::InternalError("call: CUBLAS_STATUS_EXECUTION_FAILED"));
}

}  // namespace
}  // namespace inferry::gpu::cuda
