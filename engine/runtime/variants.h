// Networks that are compiled late, for inputs that a model's first graph does
// not hold for: its ranks depend on their sizes, or its files leave them open.

#ifndef ENGINE_RUNTIME_VARIANTS_H_
#define ENGINE_RUNTIME_VARIANTS_H_

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>

#include "absl/status/statusor.h"
#include "engine/runtime/network.h"

namespace inferry {

struct Specialization;

// Keeps those that were used last, bounded in number and bytes. Thread-safe.
class Variants {
 public:
  // `context` must outlive this.
  Variants(std::shared_ptr<const Specialization> specialization,
           const Context& context, Precision precision);

  // For a model whose files leave the ranks of its inputs open.
  using Lower = std::function<absl::StatusOr<std::shared_ptr<const Graph>>(
      std::span<const Tensor> inputs)>;
  Variants(Lower lower, const Context& context, Precision precision);

  // Of the first graph. Only after the first constructor.
  const Specialization& specialization() const { return *specialization_; }

  // One that holds for `inputs`. Compiling it stalls no run that has its own.
  absl::StatusOr<std::shared_ptr<const Network>> For(
      std::span<const Tensor> inputs);

  // The same if it has been compiled, or else null.
  std::shared_ptr<const Network> Find(std::span<const Tensor> inputs);

  MemoryReport memory() const;

 private:
  bool Takes(const Network& network, std::span<const Tensor> inputs) const;
  void Add(std::shared_ptr<const Network> network);

  const std::shared_ptr<const Specialization> specialization_;
  const Lower lower_;
  const Context& context_;
  const Precision precision_;
  // So that a burst of like requests compiles once, and others one at a time.
  std::atomic<bool> is_compiling_ = false;
  mutable std::mutex mutex_;
  std::list<std::shared_ptr<const Network>> networks_;  // Latest first.
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_VARIANTS_H_
