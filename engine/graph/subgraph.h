// Writes the graphs that lie inside an operation: branches and loop bodies.

#ifndef ENGINE_GRAPH_SUBGRAPH_H_
#define ENGINE_GRAPH_SUBGRAPH_H_

#include <cstdint>
#include <string>
#include <vector>

#include "engine/graph/builder.h"

namespace inferry {

// A loop that is known to take more iterations is refused.
inline constexpr int64_t kMaxLoopIterations = int64_t{1} << 20;

// `value` of `outer` as `inner` sees it. What is known of it stays known; else
// it becomes an input of `inner`, and is added to `operands`.
Value Capture(Builder& outer, Value value, const std::string& name,
              Builder& inner, Values& operands);

// Whether `size` depends on a symbol to which a node of `graph` gives a value.
bool IsDefinedIn(const Graph& graph, const Dim& size);

// Adds an op::Loop to a builder. Its graph does not grow with the count.
//
//   LoopBuilder loop(b, b.dim(x, 0));
//   Builder& body = loop.body();
//   const Value sum = body.Add(loop.Carry(zeros), loop.Row(x));
//   const Values out = loop.Finish({sum}, {sum});  // The total, running
//   totals.
//
// A Value belongs to one builder: bring each into the body through Capture,
// Carry or Row. Errors stick to the outer builder. Not thread-safe.
class LoopBuilder {
 public:
  LoopBuilder(Builder& outer, const Dim& count);
  // An i64 scalar, and the bool scalar that decides the first iteration.
  LoopBuilder(Builder& outer, Value most, Value condition);

  Builder& body() { return body_; }
  // An i64 scalar from 0.
  Value iteration() const { return iteration_; }

  // The same in every iteration. An invalid Value stays invalid.
  Value Capture(Value value);
  // `initial` at first, then what the iteration before gave. Only the sizes of
  // the `varying` axes may change.
  Value Carry(Value initial, const Axes& varying = {});
  // The iteration's slice of the first axis, without that axis.
  Value Row(Value sequence);

  // Takes values of the body: one `next` for each Carry in turn, and perhaps
  // whether to go on. Gives the last carried values, then each of `collected`
  // stacked on a new first axis; as many even after an error. Call it once.
  Values Finish(const Values& next, const Values& collected = {},
                Value condition = {});

 private:
  Builder& outer_;
  Builder body_;
  Value iteration_;
  Values operands_;
  op::Loop loop_;
};

}  // namespace inferry

#endif  // ENGINE_GRAPH_SUBGRAPH_H_
