// Networks on the real plug-in, over the stand-in for NVIDIA's driver.

#include <gmock/gmock.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "engine/backends/gpu/device/gpu.h"
#include "engine/base/status.h"
#include "tests/engine/gpu/cuda/stand_in/stand_in.h"
#include "tests/engine/support/graphs.h"

namespace inferry::test {
namespace {

using gpu::cuda::StandIn;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class OnStandIn : public testing::Test {
 protected:
  OnStandIn() {
    setenv("INFERRY_PLUGIN_DIR", INFERRY_PLUGIN_DIR, /*overwrite=*/1);
    setenv("INFERRY_KERNEL_CACHE", cache_.c_str(), /*overwrite=*/1);
  }
  ~OnStandIn() override { std::filesystem::remove_all(cache_); }

  absl::Status Open(bool tunes_when_idle = false) {
    Close();
    ASSIGN_OR_RETURN(context,
                     Context::Create({.name = "cuda:0",
                                      .tunes_when_idle = tunes_when_idle,
                                      .warn =
                                          [this](const std::string& text) {
                                            warnings.push_back(text);
                                          },
                                      .beside = &CpuContext()}));
    ASSIGN_OR_RETURN(network,
                     Network::Create(graph_, *context, {.warm_up = false}));
    return absl::OkStatus();
  }
  void Close() {
    network = nullptr;
    context = nullptr;
  }

  void ExpectRight(int64_t rows = 3) {
    const Tensors inputs = {RandomTensor({rows, 8})};
    EXPECT_LT(RelativeError(Must(network->Run(inputs))[0],
                            Interpret(*graph_, inputs)[0]),
              1e-5);
  }
  absl::Status TryRun() const {
    return network->Run(Tensors{RandomTensor({3, 8})}).status();
  }

  StandIn& driver = StandIn::Reset();
  std::vector<std::string> warnings;
  std::unique_ptr<Context> context;
  std::unique_ptr<Network> network;

 private:
  const std::filesystem::path cache_ =
      absl::StrCat(testing::TempDir(), "/stand-in-", getpid());
  const GraphPtr graph_ =
      MakeGraph({Dim::Symbol("rows"), 8}, [](Builder& b, Value x) {
        return Dense(b, x, Weights(b, {4, 8}), Weights(b, {4}));
      });
};

TEST_F(OnStandIn, AnyThreadReplaysAndNothingIsLeft) {
  const int handles = gpu::cuda::CountLiveHandles();
  ASSERT_EQ(Open(), absl::OkStatus());
  ExpectRight();
  const int launches = driver.graph_launches;
  for (const int64_t rows : {3, 3, 500, 3, 3})
    std::jthread([&] { ExpectRight(rows); }).join();
  EXPECT_GE(driver.graph_launches, launches + 3);
  EXPECT_GT(gpu::cuda::CountLiveHandles(), handles);
  std::jthread([&] { Close(); }).join();
  EXPECT_EQ(gpu::cuda::CountLiveHandles(), handles);
  EXPECT_THAT(warnings, ElementsAre());
}

TEST_F(OnStandIn, AFaultInAKernelLastsAndIsReported) {
  ASSERT_EQ(Open(), absl::OkStatus());
  ExpectRight();
  driver.fault = CUDA_ERROR_OUT_OF_MEMORY;
  EXPECT_TRUE(absl::IsResourceExhausted(TryRun()));
  EXPECT_EQ(context->ReportDevice().fault, "");
  driver.fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  EXPECT_FALSE(TryRun().ok());
  driver.fault = CUDA_SUCCESS;
  EXPECT_THAT(context->ReportDevice().fault,
              HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS"));
  EXPECT_THAT(std::string(TryRun().message()),
              HasSubstr("until the process restarts"));
  EXPECT_EQ(context->ReportDevice().failed_routines, 0);
}

// Its kernels compute nothing here. gpu_test checks their answers.
TEST_F(OnStandIn, AProductThatFailsGoesToOurKernel) {
  ASSERT_EQ(Open(), absl::OkStatus());
  ExpectRight();
  driver.fails_products = true;
  EXPECT_EQ(driver.kernel_launches, 0);
  EXPECT_TRUE(network->Run(Tensors{RandomTensor({5, 8})}).ok());
  EXPECT_GT(driver.kernel_launches, 0);
  EXPECT_THAT(warnings,
              ElementsAre(HasSubstr("CUBLAS_STATUS_EXECUTION_FAILED")));
}

TEST_F(OnStandIn, AFailedCaptureIsToldOnceAndNotTriedAgain) {
  ASSERT_EQ(Open(), absl::OkStatus());
  ExpectRight();
  ExpectRight(2);
  driver.fails_captures = true;
  const int captures = driver.captures;
  for (int run = 0; run < 5; ++run) ExpectRight(2);
  EXPECT_EQ(driver.captures, captures + 1);
  EXPECT_EQ(context->ReportDevice().failed_recordings, 1);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("recording them failed")));
}

TEST_F(OnStandIn, ALongWaitBlocks) {
  ASSERT_EQ(Open(), absl::OkStatus());
  ExpectRight();
  EXPECT_EQ(driver.blocking_waits, 0);
  driver.is_slow = true;
  ExpectRight();
  EXPECT_GT(driver.blocking_waits, 0);
}

TEST_F(OnStandIn, TheFastestCandidateIsFoundOnceForAllProcesses) {
  ASSERT_EQ(Open(), absl::OkStatus());
  ExpectRight();
  EXPECT_EQ(driver.last_candidate, 1);
  const int timings = driver.timings;
  ASSERT_EQ(Open(), absl::OkStatus());
  driver.last_candidate = -1;
  ExpectRight();
  EXPECT_EQ(driver.last_candidate, 1);
  EXPECT_EQ(driver.timings, timings);
}

TEST_F(OnStandIn, AServerTakesTheFirstCandidateUntilItHasBeenIdle) {
  ASSERT_EQ(Open(/*tunes_when_idle=*/true), absl::OkStatus());
  // The other lane keeps the device busy.
  auto lane = Must(context->gpu()->TakeLane(1, 1));
  ExpectRight();
  EXPECT_EQ(driver.last_candidate, 0);
  EXPECT_EQ(driver.timings, 0);
  lane = nullptr;
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (context->gpu()->routines().round() == 0 &&
         std::chrono::steady_clock::now() < deadline)
    std::this_thread::yield();
  ExpectRight();
  EXPECT_EQ(driver.last_candidate, 1);
}

TEST_F(OnStandIn, OldAndFaultyVersionsAreRefused) {
  driver.cudnn_version = 91001;
  EXPECT_THAT(std::string(Open().message()),
              HasSubstr("install 9.10.2 or later"));
  driver.driver_version = 11080;
  EXPECT_THAT(std::string(Open().message()),
              HasSubstr("driver is for CUDA 11"));
}

}  // namespace
}  // namespace inferry::test
