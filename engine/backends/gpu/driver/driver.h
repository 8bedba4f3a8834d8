// What the GPU back end needs of a driver. Each driver is a plug-in that is
// loaded at run time, so it may use these headers, Abseil and the standard
// library, but nothing that is compiled into the engine.
//
// Memory that runs out is ResourceExhausted, a missing driver or device is
// FailedPrecondition, and any other failure is Internal and names the call.

#ifndef ENGINE_BACKENDS_GPU_DRIVER_DRIVER_H_
#define ENGINE_BACKENDS_GPU_DRIVER_DRIVER_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/backends/gpu/driver/routines.h"

namespace inferry::gpu {

// An allocation starts at a multiple of this many bytes, as does a workspace.
inline constexpr size_t kDeviceAlignment = 256;

// An allocation, freed with its last owner on any thread. What it points to is
// up to the driver.
using Memory = std::shared_ptr<void>;

struct Address {
  void* memory = nullptr;  // That of a Memory, or null for no operand.
  size_t offset = 0;       // In bytes.
};

struct DeviceInfo {
  std::string name;  // "NVIDIA H100 80GB HBM3".
  // Everything that a compiled kernel depends on besides its source.
  std::string compiler;
  size_t memory_bytes = 0;
  bool is_gpu = true;  // False for a processor that poses as a device.
  // Threads in each group of a launch: a power of two, at most 256.
  int group_size = 256;
  bool multiplies_halves = false;  // Its libraries do, without widening them.
  // Everything that Device::Tune's result depends on besides the spec. Empty if
  // the device does not tune.
  std::string tuning;
};

// A kernel that is loaded on a device. Several streams may launch it at once.
class Function {
 public:
  virtual ~Function() = default;
};

class Stream;

// A library's plan for one spec. Several streams may run it at once.
class Routine {
 public:
  virtual ~Routine() = default;

  virtual const char* name() const = 0;  // "cuDNN", for reports.
  virtual size_t workspace_bytes() const = 0;
  // `operands` are in the order that the spec gives, and are aligned as it
  // says. The output overlaps no other. May be recorded.
  virtual absl::Status Enqueue(Stream& stream,
                               std::span<const Address> operands,
                               Address workspace) const = 0;
};

// Launches and routines with their addresses, to be enqueued in one call.
class Recording {
 public:
  virtual ~Recording() = default;

  // On the stream that recorded it.
  virtual absl::Status Enqueue(Stream& stream) const = 0;
};

// A queue of work, done in order. Streams overlap one another. Any thread may
// use it, one at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  // Host memory must stay as it is until Finish.
  virtual absl::Status Upload(const std::byte* from, Address to,
                              size_t bytes) = 0;
  virtual absl::Status Download(Address from, std::byte* to, size_t bytes) = 0;

  // The kernel's parameters are a BUFFER for each of `buffers`, then an int for
  // each of `numbers`.
  virtual absl::Status Launch(const Function& function, uint32_t groups,
                              std::span<const Address> buffers,
                              std::span<const int32_t> numbers) = 0;

  // Takes down, without running it, what `enqueue` gives this stream: launches
  // and routines that have each run before. It may be called again. Null,
  // without calling `enqueue`, if the driver makes no recordings.
  virtual absl::StatusOr<std::unique_ptr<Recording>> Record(
      absl::FunctionRef<absl::Status()> enqueue) = 0;

  // Waits for all that is enqueued.
  virtual absl::Status Finish() = 0;

  // The clock by which runs are timed, and so cut into pieces.
  virtual std::chrono::steady_clock::time_point Now() const {
    return std::chrono::steady_clock::now();
  }
};

// Thread-safe, even while a stream records. It outlives all that it makes.
class Device {
 public:
  // Null if the driver's libraries have nothing for the spec.
  using Planned = absl::StatusOr<std::unique_ptr<Routine>>;

  // The spec is faster without its epilogue, and a pass over the output.
  static constexpr int kPlainerWins = -1;

  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;

  // `bytes` is above 0.
  virtual absl::StatusOr<Memory> Allocate(size_t bytes) = 0;
  // Host memory that the device copies fastest.
  virtual absl::StatusOr<std::shared_ptr<std::byte>> AllocateStaging(
      size_t bytes) = 0;
  virtual absl::StatusOr<std::unique_ptr<Stream>> NewStream() = 0;

  // `source` defines a kernel called `run`, in the terms of dialect.h. The
  // result may be stored, and loaded where info().compiler is the same.
  virtual absl::StatusOr<std::string> Compile(const std::string& source) = 0;
  virtual absl::StatusOr<std::unique_ptr<Function>> Load(
      const std::string& binary) = 0;

  // The libraries list their candidates for a spec, the most promising first.
  // This gives the one at `candidate`, or else the first that they can make. It
  // runs nothing.
  virtual Planned Plan(const RoutineSpec& spec, int candidate) = 0;
  // Times the candidates, and gives the place of the fastest, or kPlainerWins.
  // It needs a device that is otherwise idle, and holds up no Plan.
  virtual absl::StatusOr<int> Tune(const RoutineSpec& spec) = 0;

  // An error once a fault has broken the device for the rest of the process. It
  // is known when a stream has finished after the fault. Cheap.
  virtual absl::Status CheckHealth() const = 0;
};

// Thread-safe.
class Driver {
 public:
  virtual ~Driver() = default;

  // Real GPUs come first.
  virtual absl::StatusOr<std::vector<DeviceInfo>> List() = 0;
  // What it had to leave out of that list, and why.
  virtual std::vector<std::string> Warnings() const { return {}; }
  // `index` is a place in that list.
  virtual absl::StatusOr<std::unique_ptr<Device>> Open(int index) = 0;
};

}  // namespace inferry::gpu

// A plug-in's one exported function. Its driver lives as long as the process.
// The number changes with these headers, so that a stale plug-in is refused.
extern "C" __attribute__((visibility("default"))) inferry::gpu::Driver*
InferryGpuDriver2();

#endif  // ENGINE_BACKENDS_GPU_DRIVER_DRIVER_H_
