#include <gmock/gmock.h>

#include <cstring>
#include <future>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "tests/engine/gpu/cuda/hardware/on_gpu.h"
#include "tests/engine/gpu/cuda/support/asserts.h"

namespace inferry::gpu::cuda {
namespace {

using ::testing::Each;

constexpr int32_t kCount = 1000;
constexpr size_t kBytes = kCount * sizeof(int32_t);

constexpr const char* kAdd = R"(
KERNEL run(BUFFER(x), BUFFER(y), int count, int addend) {
  const int i = GROUP_ID * GROUP_SIZE + THREAD_ID;
  if (i < count)
    ((GLOBAL int*)ADDRESS(y))[i] = ((GLOBAL int*)ADDRESS(x))[i] + addend;
})";

// Integers on the device, from 0, and a kernel that adds to them.
struct Counters {
  static absl::StatusOr<Counters> Make(Device& device) {
    Counters counters = {.group_size = device.info().group_size};
    ASSIGN_OR_RETURN(const std::string binary, device.Compile(kAdd));
    ASSIGN_OR_RETURN(counters.function, device.Load(binary));
    ASSIGN_OR_RETURN(counters.memory,
                     device.Allocate(kDeviceAlignment + kBytes));
    ASSIGN_OR_RETURN(counters.stream, device.NewStream());
    const std::vector<std::byte> zeros(kBytes);
    RETURN_IF_ERROR(
        counters.stream->Upload(zeros.data(), counters.address(), kBytes));
    RETURN_IF_ERROR(counters.stream->Finish());
    return counters;
  }

  Address address() const { return {memory.get(), kDeviceAlignment}; }

  absl::Status Add(int32_t addend) const {
    return stream->Launch(*function, (kCount + group_size - 1) / group_size,
                          std::vector{address(), address()},
                          std::vector{kCount, addend});
  }

  std::vector<int32_t> Read() const {
    std::vector<int32_t> values(kCount, -1);
    EXPECT_EQ(
        stream->Download(address(), reinterpret_cast<std::byte*>(values.data()),
                         kBytes),
        absl::OkStatus());
    EXPECT_EQ(stream->Finish(), absl::OkStatus());
    return values;
  }

  int group_size;
  std::unique_ptr<Function> function;
  Memory memory;
  std::unique_ptr<Stream> stream;
};

using DeviceTest = OnGpu;

TEST_F(DeviceTest, IsAsListed) {
  ASSERT_VALUE(const auto devices, driver->List());
  EXPECT_EQ(device->info().name, devices[0].name);
  EXPECT_THAT(device->info().compiler, ::testing::HasSubstr("NVRTC"));
  EXPECT_GT(device->info().memory_bytes, 1 << 30);
  EXPECT_EQ(driver->Open(devices.size()).status().code(),
            absl::StatusCode::kFailedPrecondition);
}

TEST_F(DeviceTest, GoesOnAfterRunningOutOfMemory) {
  EXPECT_EQ(device->Allocate(2 * device->info().memory_bytes).status().code(),
            absl::StatusCode::kResourceExhausted);
  ASSERT_VALUE(const Counters counters, Counters::Make(*device));
  EXPECT_THAT(counters.Read(), Each(0));
}

TEST_F(DeviceTest, RefusesWhatIsNoKernel) {
  EXPECT_FALSE(device->Compile("KERNEL run(").ok());
  EXPECT_FALSE(device->Load("not a binary").ok());
}

using StreamTest = OnGpu;

TEST_F(StreamTest, CopiesThroughStagingAtOffsets) {
  std::vector<int32_t> values(kCount);
  std::iota(values.begin(), values.end(), 1);
  ASSERT_VALUE(const auto staging, device->AllocateStaging(2 * kBytes));
  ASSERT_VALUE(const Memory memory, device->Allocate(2 * kBytes));
  ASSERT_VALUE(const auto stream, device->NewStream());
  std::memcpy(staging.get(), values.data(), kBytes);
  ASSERT_SUCCEEDS(stream->Upload(staging.get(), {memory.get(), 12}, kBytes));
  ASSERT_SUCCEEDS(
      stream->Download({memory.get(), 16}, staging.get() + kBytes, kBytes - 4));
  ASSERT_SUCCEEDS(stream->Finish());
  EXPECT_EQ(std::memcmp(staging.get() + kBytes, &values[1], kBytes - 4), 0);
}

TEST_F(StreamTest, LaunchesFromAnyThread) {
  ASSERT_VALUE(const Counters counters, Counters::Make(*device));
  ASSERT_SUCCEEDS(counters.Add(2));
  ASSERT_SUCCEEDS(
      std::async(std::launch::async, [&] { return counters.Add(-7); }).get());
  EXPECT_THAT(counters.Read(), Each(-5));
}

TEST_F(StreamTest, RecordsWithoutRunning) {
  ASSERT_VALUE(const Counters counters, Counters::Make(*device));
  ASSERT_SUCCEEDS(counters.Add(0));
  ASSERT_VALUE(const auto recording, counters.stream->Record([&] {
    RETURN_IF_ERROR(counters.Add(1));
    return counters.Add(10);
  }));
  ASSERT_NE(recording, nullptr);
  EXPECT_THAT(counters.Read(), Each(0));
  ASSERT_SUCCEEDS(recording->Enqueue(*counters.stream));
  ASSERT_SUCCEEDS(recording->Enqueue(*counters.stream));
  EXPECT_THAT(counters.Read(), Each(22));
}

TEST_F(StreamTest, GoesOnAfterAFailedRecording) {
  ASSERT_VALUE(const Counters counters, Counters::Make(*device));
  const auto fail = [&] {
    RETURN_IF_ERROR(counters.Add(1));
    return absl::AbortedError("failed");
  };
  EXPECT_EQ(counters.stream->Record(fail).status(),
            absl::AbortedError("failed"));
  const auto raise = []() -> absl::Status {
    throw std::runtime_error("thrown");
  };
  EXPECT_EQ(counters.stream->Record(raise).status(),
            absl::InternalError("thrown"));
  // Waiting for the stream spoils the recording every time.
  EXPECT_FALSE(
      counters.stream->Record([&] { return counters.stream->Finish(); }).ok());
  ASSERT_SUCCEEDS(counters.Add(3));
  EXPECT_THAT(counters.Read(), Each(3));
}

TEST_F(StreamTest, RecordsWhileAnotherThreadUsesTheDevice) {
  ASSERT_VALUE(const Counters counters, Counters::Make(*device));
  ASSERT_SUCCEEDS(counters.Add(0));
  const auto allocate_load_plan_run_and_free = [&] {
    ASSIGN_OR_RETURN(const Counters others, Counters::Make(*device));
    RETURN_IF_ERROR(device->AllocateStaging(kBytes).status());
    RETURN_IF_ERROR(
        device
            ->Plan(
                ConvolutionSpec{.channels = 8,
                                .filters = 8,
                                .axes = {{.input = 8, .output = 6, .size = 3}}},
                0)
            .status());
    RETURN_IF_ERROR(others.Add(5));
    EXPECT_THAT(others.Read(), Each(5));
    return absl::OkStatus();
  };
  ASSERT_VALUE(const auto recording, counters.stream->Record([&] {
    RETURN_IF_ERROR(counters.Add(1));
    RETURN_IF_ERROR(
        std::async(std::launch::async, allocate_load_plan_run_and_free).get());
    return counters.Add(1);
  }));
  ASSERT_NE(recording, nullptr);
  ASSERT_SUCCEEDS(recording->Enqueue(*counters.stream));
  EXPECT_THAT(counters.Read(), Each(2));
}

}  // namespace
}  // namespace inferry::gpu::cuda
