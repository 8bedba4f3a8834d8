#include "tests/engine/gpu/cuda/hardware/on_gpu.h"

#include <cstdlib>
#include <memory>

#include "tests/engine/gpu/cuda/support/asserts.h"
#include "tests/engine/gpu/cuda/support/plug_in.h"

namespace inferry::gpu::cuda {
namespace {

absl::StatusOr<Driver*> DriverWithGpu() {
  ASSIGN_OR_RETURN(Driver* const driver, LoadPlugIn());
  ASSIGN_OR_RETURN(const auto devices, driver->List());
  if (devices.empty()) return absl::FailedPreconditionError("no device");
  return driver;
}

class Devices final : public ::testing::Environment {
 public:
  absl::Status Open(Driver& driver) {
    if (device) return absl::OkStatus();
    ASSIGN_OR_RETURN(device, driver.Open(0));
    return absl::OkStatus();
  }

  // While CUDA still runs.
  void TearDown() override { device.reset(); }

  std::unique_ptr<Device> device;
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): as GoogleTest's own.
auto* const kDevices =
    static_cast<Devices*>(::testing::AddGlobalTestEnvironment(new Devices));

}  // namespace

void OnGpu::SetUp() {
  const absl::StatusOr<Driver*> found = DriverWithGpu();
  if (absl::IsFailedPrecondition(found.status()) &&
      !std::getenv("INFERRY_REQUIRE_GPU"))
    GTEST_SKIP() << "It needs an NVIDIA GPU: " << found.status().message();
  ASSERT_VALUE(driver, found);
  ASSERT_SUCCEEDS(kDevices->Open(*driver));
  device = kDevices->device.get();
}

}  // namespace inferry::gpu::cuda
