// Where networks run: the back ends, threads and working memory they share.

#ifndef ENGINE_RUNTIME_CONTEXT_H_
#define ENGINE_RUNTIME_CONTEXT_H_

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/parallel/thread_pool.h"

namespace inferry {

class ArenaPool;
class Backend;

struct ContextOptions {
  // "cpu", or "reference" for the unoptimised graph on the plain back end.
  std::string name = "cpu";
  // 0 takes every core that the process may use.
  int threads = 0;
  // Each network keeps its most recent plans up to this size.
  size_t plan_cache_bytes = size_t{64} << 20;
  // A run whose intermediate tensors need more than this is refused.
  size_t max_run_bytes = size_t{4} << 30;
};

// Thread-safe. Must outlive its networks.
class Context {
 public:
  static absl::StatusOr<std::unique_ptr<Context>> Create(
      const ContextOptions& options);
  ~Context();

  const ContextOptions& options() const { return options_; }
  ThreadPool& pool() const { return *pool_; }
  ArenaPool& arenas() const { return *arenas_; }

  // In order of preference. The last runs every operation.
  const std::vector<std::unique_ptr<Backend>>& backends() const {
    return backends_;
  }
  // Whether graphs go through the passes before they run here.
  bool optimizes() const { return backends_.size() > 1; }

 private:
  Context();

  ContextOptions options_;
  std::vector<std::unique_ptr<Backend>> backends_;
  std::unique_ptr<ArenaPool> arenas_;
  std::unique_ptr<ThreadPool> pool_;  // Last, so that its jobs end first.
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_CONTEXT_H_
