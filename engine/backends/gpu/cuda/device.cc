#include "engine/backends/gpu/cuda/device.h"

#include <array>
#include <string>
#include <utility>

#include "engine/backends/gpu/cuda/compiler.h"
#include "engine/backends/gpu/cuda/context.h"
#include "engine/backends/gpu/cuda/function.h"
#include "engine/backends/gpu/cuda/planner.h"
#include "engine/backends/gpu/cuda/stream.h"

namespace inferry::gpu::cuda {
namespace {

absl::StatusOr<Compiler> CompilerFor(CUdevice device) {
  int major = 0;
  int minor = 0;
  CUDA_TRY(cuDeviceGetAttribute, &major,
           CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  CUDA_TRY(cuDeviceGetAttribute, &minor,
           CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return Compiler::For(10 * major + minor);
}

class CudaDevice final : public Device {
 public:
  CudaDevice(DeviceInfo info, Compiler compiler,
             std::unique_ptr<Context> context)
      : info_(std::move(info)),
        compiler_(std::move(compiler)),
        context_(std::move(context)),
        lanes_(*context_) {}

  absl::Status StartLibraries() {
    ASSIGN_OR_RETURN(planner_, Planner::Make(lanes_));
    ASSIGN_OR_RETURN(tuner_, Planner::Make(lanes_));
    return absl::OkStatus();
  }

  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<Memory> Allocate(size_t bytes) override {
    return context_->Allocate(bytes);
  }
  absl::StatusOr<std::shared_ptr<std::byte>> AllocateStaging(
      size_t bytes) override {
    return context_->AllocatePinned(bytes);
  }
  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    return CudaStream::Open(lanes_);
  }

  absl::StatusOr<std::string> Compile(const std::string& source) override {
    ASSIGN_OR_RETURN(Compiler::Output output, CatchExceptions([&] {
                       return compiler_.Compile(source);
                     }));
    return std::move(output.binary);
  }
  absl::StatusOr<std::unique_ptr<Function>> Load(
      const std::string& binary) override {
    return CudaFunction::Load(*context_, binary);
  }

  Planned Plan(const RoutineSpec& spec, int candidate) override {
    return planner_->Plan(spec, candidate);
  }
  absl::StatusOr<int> Tune(const RoutineSpec& spec) override {
    return tuner_->Tune(spec);
  }
  absl::Status CheckHealth() const override { return context_->CheckHealth(); }

 private:
  DeviceInfo info_;
  Compiler compiler_;
  // Each of these uses those before it.
  std::unique_ptr<Context> context_;
  LanePool lanes_;
  std::unique_ptr<Planner> planner_;
  std::unique_ptr<Planner> tuner_;
};

}  // namespace

absl::StatusOr<DeviceInfo> DescribeDevice(CUdevice device) {
  DeviceInfo info = {.group_size = kGroupSize, .multiplies_halves = true};
  std::array<char, 256> name = {};
  CUDA_TRY(cuDeviceGetName, name.data(), name.size() - 1, device);
  info.name = name.data();
  CUDA_TRY(cuDeviceTotalMem, &info.memory_bytes, device);
  // A GPU that is too old must not hide the others. Opening it says why.
  if (const auto compiler = CompilerFor(device); compiler.ok())
    info.compiler = compiler->description();
  return info;
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(CUdevice device) {
  ASSIGN_OR_RETURN(DeviceInfo info, DescribeDevice(device));
  ASSIGN_OR_RETURN(const int limit, CandidateLimit());
  if (limit > 1) {
    info.tuning =
        absl::StrCat(info.name, ", cuDNN ", cudnnGetVersion(), ", cuBLASLt ",
                     cublasLtGetVersion(), ", ", limit, " candidates");
  }
  ASSIGN_OR_RETURN(Compiler compiler, CompilerFor(device));
  ASSIGN_OR_RETURN(auto context, Context::Retain(device));
  auto opened = std::make_unique<CudaDevice>(
      std::move(info), std::move(compiler), std::move(context));
  RETURN_IF_ERROR(opened->StartLibraries());
  return opened;
}

}  // namespace inferry::gpu::cuda
