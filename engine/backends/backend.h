// What a back end gives the runtime. Compiling has two stages: a Kernel once
// for a network, and a Launch from it once for each set of sizes.

#ifndef ENGINE_BACKENDS_BACKEND_H_
#define ENGINE_BACKENDS_BACKEND_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"
#include "engine/parallel/team.h"

namespace inferry {
namespace gpu {
struct StepRun;
}  // namespace gpu

// A tensor's memory during a run. What the handle means is up to the back end
// that owns the memory; on the host it is the address.
struct Buffer {
  template <typename T>
  T* host() const {
    return static_cast<T*>(handle);
  }

  void* handle = nullptr;
  // Elements from one line of the last axis to the next, where the tensor is
  // part of a wider one; else 0. Only a kernel that allows it is given one.
  int64_t pitch = 0;
  size_t offset = 0;  // On a device: bytes from the start of `handle`.
};

struct RunArgs {
  std::span<const Buffer> inputs;
  std::span<const Buffer> outputs;
  Team& team;
  const gpu::StepRun* device = nullptr;  // Set for a GPU's kernels.
};

// Immutable, so overlapping runs may share it. On a device, `run` only
// enqueues.
struct Launch {
  std::function<absl::Status(const RunArgs&)> run;
  size_t bytes = 0;  // What it holds, for the plan cache's bound.

  // On a device: the memory that it needs while it runs and, if it checks
  // indices, the size of the axis that they address.
  size_t scratch_bytes = 0;
  int64_t indexed_size = 0;
  // On a device: whether one of its library routines has been replaced.
  std::function<bool()> is_outdated;
};

struct TensorType {
  DType dtype;
  Shape shape;
};

// Every size is constant and has passed InferTypes. No output is empty.
struct BindArgs {
  const Op& op;
  std::span<const TensorType> inputs;
  std::span<const TensorType> outputs;
  // The fields above are those of a Fusion's last node; these are all of them.
  std::span<const BindArgs> parts;
};

struct Kernel {
  // Thread-safe.
  std::function<absl::StatusOr<Launch>(const BindArgs&)> bind;
  // Constant operands that it has taken in; their buffers are null in a run.
  std::vector<int> absorbed_inputs;
  // The bytes it holds in their place.
  size_t weight_bytes = 0;
  // An operand of the output's type whose memory the output may share.
  std::optional<int> overwritable_input;
  // Its algorithm, where the back end has several for the operation.
  const char* method = "";
  // Whether its inputs' buffers, and its output's, may have a pitch.
  bool reads_pitched = false;
  bool writes_pitched = false;
  // For a Concat or a Slice: whether a plan may save it work by placing one
  // tensor inside another. The buffer of an operand that is in place is null.
  bool may_alias = false;
  // In place of `bind`, where the data decide the size of the one output.
  std::function<absl::StatusOr<Tensor>(std::span<const Tensor>, Team&)> select;
};

// Nodes that one kernel runs together, where the last of them stood. No other
// node needs the outputs of the earlier ones, so those get no memory. The
// kernel's inputs are those of all the nodes in turn, null where they are such
// outputs.
struct Fusion {
  std::vector<const Node*> nodes;  // Each comes after those it depends on.
  Kernel kernel;
};

struct FusionSite {
  // The node that made `value`, if that has just so many uses; else null.
  const Node* SoleProducer(Value value, int count = 1) const {
    return use_counts[value.id] == count ? graph.producer(value) : nullptr;
  }

  const Graph& graph;
  const std::vector<int>& use_counts;
  const Node& last;
};

// Thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const char* name() const = 0;

  // For `site.last` alone; empty if this back end does not run it. The kernel
  // outlives the graph.
  virtual absl::StatusOr<std::optional<Kernel>> Prepare(
      const FusionSite& /*site*/) const {
    return std::nullopt;
  }

  // The fusion that ends at `site`, if there is one. Sites are offered from the
  // end of the graph, so a fusion may take any node that only it needs. A
  // device's back end gives every step this way, even of one node.
  virtual absl::StatusOr<std::optional<Fusion>> Fuse(
      const FusionSite& /*site*/) const {
    return std::nullopt;
  }
};

}  // namespace inferry

#endif  // ENGINE_BACKENDS_BACKEND_H_
