// The first stage of compiling, done once for a network: each node gets a
// kernel, and the nodes are cut into segments. Sizes are still symbolic.

#ifndef ENGINE_RUNTIME_PROGRAM_H_
#define ENGINE_RUNTIME_PROGRAM_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/backends/backend.h"
#include "engine/graph/graph.h"
#include "engine/runtime/report.h"
#include "engine/tensor/precision.h"

namespace inferry {

struct DeviceSegment;
struct Program;

struct Step {
  bool is_view() const { return IsAnyOf<op::Reshape>(node.op); }
  // Whether a run hands operand `index` to this step.
  bool Reads(int index) const;
  StepReport Report(std::string output) const;

  Node node;
  const char* backend;
  // The nodes that are fused before `node`, and the inputs of all in turn.
  std::vector<Node> earlier;
  Values operands;
  // Empty for a view, ReadSizes, an If and a Loop.
  Kernel kernel;
  // An If's two branches or a Loop's body, in place of the graphs in its node.
  std::vector<Program> branches;
  bool on_device = false;
};

// Steps whose sizes are all known before the first of them runs, and that all
// run on the host or all on a device. Between segments, tensors are on the
// host.
struct Segment {
  bool on_device() const { return !steps.empty() && steps.front().on_device; }

  std::vector<Step> steps;
  Values imports;  // What they read from before, constants aside.
  Values exports;  // What they make that is needed later.
  std::vector<SymbolId> symbols;

  // On a device: its constants by value id, until MoveToDevice sets `device`.
  std::unordered_map<int, Tensor> device_constants;
  std::shared_ptr<DeviceSegment> device;

  // The data-dependent step that follows them, if that is why they end.
  std::optional<Step> closing_step;
  Values dead_afterwards;
};

// Immutable once compiled, and then thread-safe. Does not refer to its graph.
struct Program {
  Values inputs;
  Values outputs;
  std::vector<Segment> segments;
  std::vector<Type> types;  // By value id.
  // By value id. Those that the host reads, and that no kernel has taken in.
  std::unordered_map<int, Tensor> constants;
  size_t weight_bytes = 0;
  size_t device_weight_bytes = 0;  // Of those.
  Precision precision = Precision::kF32;
  // Why it does not compute in the precision that was asked for.
  std::optional<std::string> warning;
};

// Gives each node to `device`, if there is one and it takes the node, or else
// to the first of the host's `backends` that does. Loops stay on the host.
absl::StatusOr<Program> Compile(
    const Graph& graph, std::span<const std::unique_ptr<Backend>> backends,
    const Backend* device = nullptr);

// The steps in order, with those of its subgraphs after an If or a Loop.
std::vector<StepReport> ReportSteps(const Program& program);

}  // namespace inferry

#endif  // ENGINE_RUNTIME_PROGRAM_H_
