#include "tests/engine/gpu/test_device.h"

#include <functional>
#include <utility>

#include "absl/strings/match.h"
#include "engine/base/status.h"
#include "tests/engine/gpu/harness.h"
#include "tests/engine/gpu/host_routines.h"

namespace inferry::test {
namespace {

using gpu::Address;
using Work = std::function<absl::Status(gpu::Stream& real)>;

// It fails to launch what the rig loses.
struct TestFunction : gpu::Function {
  std::unique_ptr<gpu::Function> real;
  std::string source;
};

class TestStream : public gpu::Stream {
 public:
  TestStream(DeviceRig& rig, std::unique_ptr<gpu::Stream> real)
      : rig_(rig), real_(std::move(real)) {}

  // Now, or whenever the recording that is being made is enqueued.
  absl::Status Do(const Work& work) {
    if (recording_ == nullptr) return work(*real_);
    recording_->push_back(work);
    return absl::OkStatus();
  }

  absl::Status Upload(const std::byte* from, Address to,
                      size_t bytes) override {
    if (recording_ != nullptr) return absl::InternalError("a recorded upload");
    if (to.memory == rig_.too_large)
      return absl::ResourceExhaustedError("full after all");
    return real_->Upload(from, to, bytes);
  }
  absl::Status Download(Address from, std::byte* to, size_t bytes) override {
    if (recording_ != nullptr)
      return absl::InternalError("a recorded download");
    rig_.downloaded_bytes += bytes;
    return real_->Download(from, to, bytes);
  }
  absl::Status Finish() override { return real_->Finish(); }
  std::chrono::steady_clock::time_point Now() const override { return now_; }

  absl::Status Launch(const gpu::Function& function, uint32_t groups,
                      std::span<const Address> buffers,
                      std::span<const int32_t> numbers) override {
    const auto& own = static_cast<const TestFunction&>(function);
    if (!rig_.lost_kernel.empty() &&
        absl::StrContains(own.source, rig_.lost_kernel)) {
      return absl::OkStatus();
    }
    return Do([this, &own, groups,
               buffers = std::vector(buffers.begin(), buffers.end()),
               numbers = std::vector(numbers.begin(), numbers.end())](
                  gpu::Stream& real) {
      now_ += rig_.launch_time;
      return real.Launch(*own.real, groups, buffers, numbers);
    });
  }

  absl::StatusOr<std::unique_ptr<gpu::Recording>> Record(
      absl::FunctionRef<absl::Status()> enqueue) override {
    if (!rig_.records) return nullptr;
    auto recording = std::make_unique<TestRecording>();
    recording_ = &recording->works;
    const absl::Status status = enqueue();
    recording_ = nullptr;
    RETURN_IF_ERROR(status);
    return recording;
  }

 private:
  struct TestRecording : gpu::Recording {
    absl::Status Enqueue(gpu::Stream& stream) const override {
      auto& own = static_cast<TestStream&>(stream);
      ++own.rig_.replays;
      if (own.rig_.loses_recordings) return absl::OkStatus();
      for (const Work& work : works) RETURN_IF_ERROR(own.Do(work));
      return absl::OkStatus();
    }

    std::vector<Work> works;
  };

  DeviceRig& rig_;
  std::unique_ptr<gpu::Stream> real_;
  std::vector<Work>* recording_ = nullptr;
  std::chrono::steady_clock::time_point now_;
};

template <typename Spec>
class HostRoutine : public gpu::Routine {
 public:
  HostRoutine(const DeviceRig& rig, Spec spec)
      : rig_(rig), spec_(std::move(spec)) {}

  const char* name() const override { return "host"; }
  size_t workspace_bytes() const override { return 0; }
  absl::Status Enqueue(gpu::Stream& stream, Addresses operands,
                       Address /*workspace*/) const override {
    if (rig_.fails_to_launch) return absl::InternalError("no launch");
    return static_cast<TestStream&>(stream).Do(
        [this, at = std::vector(operands.begin(), operands.end())](
            gpu::Stream& real) {
          RunOnHost(spec_, real, at);
          return absl::OkStatus();
        });
  }

 private:
  const DeviceRig& rig_;
  Spec spec_;
};

class TestDevice : public gpu::Device {
 public:
  explicit TestDevice(DeviceRig& rig) : rig_(rig) {
    // Its binaries have their source in front.
    info_.compiler += ", rigged";
    info_.multiplies_halves = rig.has_routines;
    info_.tuning = rig.tune ? "rigged" : "";
    info_.is_gpu = rig.is_gpu;
    if (rig.memory_bytes > 0) info_.memory_bytes = rig.memory_bytes;
  }

  const gpu::DeviceInfo& info() const override { return info_; }

  absl::StatusOr<gpu::Memory> Allocate(size_t bytes) override {
    if (bytes > rig_.largest_allocation) {
      if (rig_.on_refusal) rig_.on_refusal();
      return absl::ResourceExhaustedError("full");
    }
    ASSIGN_OR_RETURN(gpu::Memory memory, real_->Allocate(bytes));
    if (bytes <= rig_.largest_lazy_allocation) return memory;
    rig_.too_large = memory.get();
    return gpu::Memory(memory.get(),
                       [this, memory](void*) { rig_.too_large = nullptr; });
  }
  absl::StatusOr<std::shared_ptr<std::byte>> AllocateStaging(
      size_t bytes) override {
    ASSIGN_OR_RETURN(const std::shared_ptr<std::byte> staging,
                     real_->AllocateStaging(bytes));
    return std::shared_ptr<std::byte>(staging.get(),
                                      [this, staging](std::byte*) {
                                        if (rig_.on_freeing_staging)
                                          rig_.on_freeing_staging();
                                      });
  }
  absl::StatusOr<std::unique_ptr<gpu::Stream>> NewStream() override {
    return std::make_unique<TestStream>(rig_, Must(real_->NewStream()));
  }

  absl::StatusOr<std::string> Compile(const std::string& source) override {
    ++rig_.compilations;
    ASSIGN_OR_RETURN(const std::string binary, real_->Compile(source));
    return source + '\0' + binary;
  }
  absl::StatusOr<std::unique_ptr<gpu::Function>> Load(
      const std::string& binary) override {
    auto function = std::make_unique<TestFunction>();
    function->source = binary.substr(0, binary.find('\0'));
    ASSIGN_OR_RETURN(function->real,
                     real_->Load(binary.substr(function->source.size() + 1)));
    return function;
  }

  Planned Plan(const gpu::RoutineSpec& spec, int /*candidate*/) override {
    if (rig_.fails_to_plan) return absl::InternalError("no plan");
    return std::visit([this](const auto& one) { return Offer(one); }, spec);
  }
  absl::StatusOr<int> Tune(const gpu::RoutineSpec& /*spec*/) override {
    rig_.tune();
    return absl::UnavailableError("no winner, so that none is stored");
  }
  absl::Status CheckHealth() const override { return real_->CheckHealth(); }

 private:
  Planned Offer(const gpu::ProductSpec& spec) {
    rig_.epilogues.push_back(spec.epilogue);
    rig_.widening_products += spec.widens ? 1 : 0;
    return RoutineFor(spec);
  }
  Planned Offer(const gpu::ConvolutionSpec& spec) {
    rig_.epilogues.push_back(spec.epilogue);
    return RoutineFor(spec);
  }
  Planned Offer(const gpu::AttentionSpec& spec) {
    ++rig_.attentions;
    return rig_.has_attention ? RoutineFor(spec) : nullptr;
  }

  template <typename Spec>
  Planned RoutineFor(const Spec& spec) const {
    if (!rig_.has_routines) return nullptr;
    return std::make_unique<HostRoutine<Spec>>(rig_, spec);
  }

  DeviceRig& rig_;
  std::unique_ptr<gpu::Device> real_ = OpenTestDevice();
  gpu::DeviceInfo info_ = real_->info();
};

}  // namespace

std::unique_ptr<gpu::Device> MakeTestDevice(DeviceRig& rig) {
  return std::make_unique<TestDevice>(rig);
}

}  // namespace inferry::test
