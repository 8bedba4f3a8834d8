// What every pass does: copy a graph node by node, replacing some.

#ifndef ENGINE_PASSES_REWRITER_H_
#define ENGINE_PASSES_REWRITER_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/graph/builder.h"
#include "engine/passes/passes.h"

namespace inferry {

// Builds the new graph. A rule looks back at what it has built so far, so that
// rewrites chain; whatever a replacement leaves unused is dropped at the end.
// Not thread-safe.
class Rewriter : public Builder {
 public:
  explicit Rewriter(const Graph& source);

  // With other types for the inputs.
  Rewriter(const Graph& source, const std::vector<Type>& inputs);

  const Graph& source() const { return source_; }

  // The new value for one of the source.
  Value Map(Value old);
  Values Map(const Values& old);
  void Replace(Value old, Value value) { mapped_[old.id] = value; }

  // Whether the source uses `old` once, so that absorbing it repeats no work.
  bool UsedOnce(Value old) const { return UseCount(old) == 1; }
  int UseCount(Value old) const { return use_counts_[old.id]; }

  // Adds the source's outputs, in their own element types.
  Rewritten FinishOutputs() &&;

 private:
  const Graph& source_;
  std::vector<int> use_counts_;
  Values mapped_;
};

// Returns the value that replaces the only output of `node`, or an invalid one
// to have `op` added on `inputs`. Those two start as the node's own, in the new
// graph, and the rule may change them.
using Rule = absl::FunctionRef<Value(Rewriter& r, const Node& node, Op& op,
                                     Values& inputs)>;

std::vector<Type> InputTypes(const Graph& graph);

Rewritten Rewrite(const Graph& graph, Rule rule);
Rewritten Rewrite(const Graph& graph, Rule rule,
                  const std::vector<Type>& input_types);

}  // namespace inferry

#endif  // ENGINE_PASSES_REWRITER_H_
