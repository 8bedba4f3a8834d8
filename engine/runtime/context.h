// Where networks run: the back ends, threads and working memory they share.

#ifndef ENGINE_RUNTIME_CONTEXT_H_
#define ENGINE_RUNTIME_CONTEXT_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/parallel/thread_pool.h"
#include "engine/runtime/report.h"

namespace inferry {

namespace gpu {
class Gpu;
}  // namespace gpu

class ArenaPool;
class Backend;
class Context;

struct ContextOptions {
  // "cpu", "gpu:N", "cuda:N", "opencl:N", or "reference" for the unoptimised
  // graph on the plain back end.
  std::string name = "cpu";
  // 0 takes every core that the process may use.
  int threads = 0;
  // If set, the machine is taken as one NUMA node of so many cores.
  int cores = 0;
  // Each network keeps its most recent plans up to this size.
  size_t plan_cache_bytes = size_t{64} << 20;
  // A run whose intermediate tensors need more than this is refused.
  size_t max_run_bytes = size_t{4} << 30;
  // A run whose loops, nested ones included, take more turns than this fails.
  int64_t max_loop_iterations = int64_t{1} << 20;
  // A GPU then takes its libraries' first choices for new sizes, and times the
  // others once it is idle. Otherwise the first run of each size does that.
  bool tunes_when_idle = false;
  // Hears of what makes a GPU slower, on any thread. May be null.
  std::function<void(const std::string&)> warn;
  // If set, its threads and host arenas are shared, and `threads` is ignored.
  const Context* beside = nullptr;
  // If set, a device that is open already, in place of the one that is named.
  std::shared_ptr<gpu::Gpu> gpu;
};

// `name` in lower case, and with "gpu" replaced by the driver that it stands
// for. InvalidArgument for an unknown name, FailedPrecondition for no GPU.
absl::StatusOr<std::string> ResolveContextName(const std::string& name);

// Thread-safe. Must outlive its networks.
class Context {
 public:
  // FailedPrecondition if a driver, a library or the device is missing.
  static absl::StatusOr<std::unique_ptr<Context>> Create(
      const ContextOptions& options);
  ~Context();

  const ContextOptions& options() const { return options_; }
  const std::string& name() const { return options_.name; }  // Resolved.
  ThreadPool& pool() const { return *pool_; }
  ArenaPool& arenas() const { return *arenas_; }

  // Null on the CPU.
  gpu::Gpu* gpu() const { return options_.gpu.get(); }
  // Requires gpu().
  DeviceReport ReportDevice() const;

  // Those of the host, in order of preference. The last runs every operation.
  const std::vector<std::unique_ptr<Backend>>& backends() const {
    return backends_;
  }
  // Whether graphs go through the passes before they run here.
  bool optimizes() const { return backends_.size() > 1; }

 private:
  Context();

  ContextOptions options_;
  std::vector<std::unique_ptr<Backend>> backends_;
  std::shared_ptr<ArenaPool> arenas_;
  std::shared_ptr<ThreadPool> pool_;  // Last, so that its jobs end first.
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_CONTEXT_H_
