// The networks of a model whose ranks depend on sizes, for the sizes that its
// first graph does not hold for.

#ifndef ENGINE_RUNTIME_VARIANTS_H_
#define ENGINE_RUNTIME_VARIANTS_H_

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

  // Of the first graph.
  const Specialization& specialization() const { return *specialization_; }

  // One that holds for `inputs`. Compiling it stalls no run that has its own.
  absl::StatusOr<std::shared_ptr<const Network>> For(
      std::span<const Tensor> inputs);

  MemoryReport memory() const;

 private:
  std::shared_ptr<const Network> Find(std::span<const Tensor> inputs);
  void Add(std::shared_ptr<const Network> network);

  const std::shared_ptr<const Specialization> specialization_;
  const Context& context_;
  const Precision precision_;
  // So that a burst of like requests compiles once, and others one at a time.
  std::mutex compiling_;
  mutable std::mutex mutex_;
  std::list<std::shared_ptr<const Network>> networks_;  // Latest first.
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_VARIANTS_H_
