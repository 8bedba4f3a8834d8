// Graphs whose ranks depend on sizes, as after a Squeeze with no axes.
//
// Every value of a graph has one rank. So an importer that meets such a node
// assumes an answer to a question about the inputs' sizes, such as "is the
// batch 1?". The graph then holds for all sizes that give the same answers, and
// the model is lowered again for others. Thread-safe.

#ifndef ENGINE_GRAPH_SPECIALIZATION_H_
#define ENGINE_GRAPH_SPECIALIZATION_H_

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/builder.h"

namespace inferry {

// Lowers a whole model. It calls DeclareInputs before it assumes anything.
using ModelLowering =
    std::function<absl::StatusOr<std::shared_ptr<const Graph>>()>;

struct Assumption {
  Dim question;  // 1 or 0, by the sizes of the inputs.
  bool answer;
  std::string node;  // The name of the first that asked.
};

struct Specialization {
  // Whether the graph is right for `tensors`, which are of its inputs' types.
  bool HoldsFor(std::span<const Tensor> tensors) const;

  std::vector<Type> inputs;
  std::vector<Assumption> assumptions;  // At least one.
  ModelLowering lower;
};

// Calls `lower` for the likeliest sizes, a batch of 1 and no other open size 1,
// and for a few others if that fails. If it assumed anything, `keep` is asked
// for a lowering that owns what it reads, for the graph's specialization().
absl::StatusOr<std::shared_ptr<const Graph>> LowerForLikelySizes(
    const ModelLowering& lower, const std::function<ModelLowering()>& keep);

// The graph that holds for `inputs`. InvalidArgument if the model cannot take
// their sizes.
absl::StatusOr<std::shared_ptr<const Graph>> LowerFor(
    const Specialization& specialization, std::span<const Tensor> inputs);

// The rest is for a lowering, on the thread that the functions above call it
// on. Elsewhere, nothing can be assumed.

// Starts a graph with these inputs, and forgets what was assumed before.
void DeclareInputs(const Builder& b, const Values& inputs);
bool HasAssumed();

// The value of one bool, if the sizes of the inputs decide it.
std::optional<bool> AssumeCondition(const Builder& b, Value condition);

// `x` without its axes of size 1. Where data decides a size, a run in which it
// is 1 fails.
Value SqueezeAll(Builder& b, Value x);

}  // namespace inferry

#endif  // ENGINE_GRAPH_SPECIALIZATION_H_
