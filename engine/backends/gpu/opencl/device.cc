#include "engine/backends/gpu/opencl/device.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <string>
#include <utility>

#include "engine/backends/gpu/driver/dialect.h"
#include "engine/backends/gpu/opencl/products.h"
#include "engine/backends/gpu/opencl/queue.h"
#include "engine/base/status.h"

namespace inferry::gpu::opencl {
namespace {

// What every vendor's compiler grants a kernel, however many registers it uses.
constexpr size_t kGroupSize = 64;

template <typename T>
absl::StatusOr<T> NumberOf(cl_device_id id, cl_device_info what) {
  T value = {};
  RETURN_IF_ERROR(Check(clGetDeviceInfo(id, what, sizeof(T), &value, nullptr),
                        "clGetDeviceInfo"));
  return value;
}

// What one of OpenCL's clGet...Info functions says about `subject`.
template <typename Query, typename... Subject>
absl::StatusOr<std::string> TextOf(const char* call, Query query,
                                   Subject... subject) {
  size_t bytes = 0;
  RETURN_IF_ERROR(Check(query(subject..., 0, nullptr, &bytes), call));
  std::string text(bytes + 1, '\0');
  RETURN_IF_ERROR(Check(query(subject..., bytes, text.data(), nullptr), call));
  text.resize(text.find('\0'));
  return text;
}

class OpenClDevice : public Device {
 public:
  OpenClDevice(cl_device_id id, DeviceInfo info, Owned<cl_context> context,
               bool rounds_correctly)
      : id_(id),
        info_(std::move(info)),
        context_(std::move(context)),
        options_(rounds_correctly ? "-w -cl-fp32-correctly-rounded-divide-sqrt"
                                  : "-w") {}

  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<Memory> Allocate(size_t bytes) override {
    return CreateBuffer(context_.get(), bytes);
  }

  absl::StatusOr<std::shared_ptr<std::byte>> AllocateStaging(
      size_t bytes) override {
    auto* memory = static_cast<std::byte*>(std::malloc(bytes));
    if (memory == nullptr) return absl::ResourceExhaustedError("out of memory");
    return std::shared_ptr<std::byte>(memory, std::free);
  }

  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    ASSIGN_OR_RETURN(Owned<cl_command_queue> queue,
                     Create("clCreateCommandQueue", clCreateCommandQueue,
                            clReleaseCommandQueue, context_.get(), id_, 0));
    return std::make_unique<Queue>(context_.get(), std::move(queue));
  }

  absl::StatusOr<std::string> Compile(const std::string& source) override {
    const std::string whole = absl::StrCat(
        "#define GROUP_SIZE ", info_.group_size, kOpenClDialect, source);
    const char* text = whole.c_str();
    ASSIGN_OR_RETURN(
        const Owned<cl_program> program,
        Create("clCreateProgramWithSource", clCreateProgramWithSource,
               clReleaseProgram, context_.get(), 1, &text, nullptr));
    RETURN_IF_ERROR(Build(program.get()));
    size_t bytes = 0;
    RETURN_IF_ERROR(
        Check(clGetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES,
                               sizeof(bytes), &bytes, nullptr),
              "clGetProgramInfo"));
    std::string binary(bytes, '\0');
    char* into = binary.data();
    RETURN_IF_ERROR(
        Check(clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof(into),
                               static_cast<void*>(&into), nullptr),
              "clGetProgramInfo"));
    return binary;
  }

  absl::StatusOr<std::unique_ptr<Function>> Load(
      const std::string& binary) override {
    const auto* data = reinterpret_cast<const unsigned char*>(binary.data());
    const size_t bytes = binary.size();
    ASSIGN_OR_RETURN(const Owned<cl_program> program,
                     Create("clCreateProgramWithBinary",
                            clCreateProgramWithBinary, clReleaseProgram,
                            context_.get(), 1, &id_, &bytes, &data, nullptr));
    RETURN_IF_ERROR(Build(program.get()));
    auto loaded = std::make_unique<LoadedKernel>();
    ASSIGN_OR_RETURN(loaded->kernel,
                     Create("clCreateKernel", clCreateKernel, clReleaseKernel,
                            program.get(), "run"));
    loaded->group_size = info_.group_size;
    return loaded;
  }

  // CLBlast's own convolution is channels-first. The back end makes products of
  // convolutions and attention instead.
  Planned Plan(const RoutineSpec& spec, int /*candidate*/) override {
    const auto* const product = std::get_if<ProductSpec>(&spec);
    return product != nullptr ? PlanProduct(*product) : nullptr;
  }
  absl::StatusOr<int> Tune(const RoutineSpec& /*spec*/) override { return 0; }
  // OpenCL names no error that lasts.
  absl::Status CheckHealth() const override { return absl::OkStatus(); }

 private:
  absl::Status Build(cl_program program) const {
    const cl_int code =
        clBuildProgram(program, 1, &id_, options_, nullptr, nullptr);
    if (code != CL_BUILD_PROGRAM_FAILURE) return Check(code, "clBuildProgram");
    ASSIGN_OR_RETURN(const std::string log,
                     TextOf("clGetProgramBuildInfo", clGetProgramBuildInfo,
                            program, id_, CL_PROGRAM_BUILD_LOG));
    return absl::InternalError("a kernel does not compile: " + log);
  }

  cl_device_id id_;
  const DeviceInfo info_;
  const Owned<cl_context> context_;
  const char* const options_;
};

}  // namespace

absl::StatusOr<DeviceInfo> Describe(cl_device_id id) {
  const auto text = [id](cl_device_info what) {
    return TextOf("clGetDeviceInfo", clGetDeviceInfo, id, what);
  };
  DeviceInfo info;
  ASSIGN_OR_RETURN(info.name, text(CL_DEVICE_NAME));
  ASSIGN_OR_RETURN(const std::string version, text(CL_DEVICE_VERSION));
  ASSIGN_OR_RETURN(const std::string driver, text(CL_DRIVER_VERSION));
  info.compiler = absl::StrCat(info.name, ", ", version, ", ", driver);
  ASSIGN_OR_RETURN(info.memory_bytes,
                   NumberOf<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE));
  ASSIGN_OR_RETURN(const cl_device_type type,
                   NumberOf<cl_device_type>(id, CL_DEVICE_TYPE));
  info.is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0;
  ASSIGN_OR_RETURN(const size_t most,
                   NumberOf<size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE));
  info.group_size =
      static_cast<int>(std::min(kGroupSize, std::bit_floor(most)));
  return info;
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(cl_device_id id) {
  ASSIGN_OR_RETURN(DeviceInfo info, Describe(id));
  ASSIGN_OR_RETURN(
      const cl_device_fp_config floats,
      NumberOf<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG));
  ASSIGN_OR_RETURN(Owned<cl_context> context,
                   Create("clCreateContext", clCreateContext, clReleaseContext,
                          nullptr, 1, &id, nullptr, nullptr));
  return std::make_unique<OpenClDevice>(
      id, std::move(info), std::move(context),
      (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0);
}

}  // namespace inferry::gpu::opencl
