// The contexts of one process, which share its threads.

#ifndef ENGINE_RUNTIME_CONTEXTS_H_
#define ENGINE_RUNTIME_CONTEXTS_H_

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/runtime/context.h"

namespace inferry {

// Opens each device once, when it is first asked for. Thread-safe.
class Contexts {
 public:
  struct Opened {
    std::vector<const Context*> contexts;
    std::vector<std::string> warnings;
  };

  // The CPU's options. The other contexts have the same limits.
  static absl::StatusOr<std::unique_ptr<Contexts>> Create(
      const ContextOptions& options);

  const Context& cpu() const { return *cpu_; }

  // It lives as long as this.
  absl::StatusOr<const Context*> Open(const std::string& name);
  // Each of `names` once, in order. A device that is missing is an error, or a
  // warning if "cpu" is among them.
  absl::StatusOr<Opened> OpenAll(std::span<const std::string> names);

  // Those of the devices that are open.
  std::vector<DeviceReport> Report() const;

 private:
  explicit Contexts(std::unique_ptr<Context> cpu) : cpu_(std::move(cpu)) {}

  const std::unique_ptr<Context> cpu_;
  // Opening takes seconds, and must not hold up a report. A change needs both.
  std::mutex opening_mutex_;
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Context>> others_;
};

// A device, or with a name like "cuda" a driver that has none.
struct DeviceListing {
  std::string name;         // "cuda:0".
  std::string alias;        // "gpu:0", or nothing.
  std::string description;  // The device's own name, or what is missing.
  size_t memory_bytes = 0;
};

std::vector<DeviceListing> ListDevices();

}  // namespace inferry

#endif  // ENGINE_RUNTIME_CONTEXTS_H_
