// Makes graphs. Importers and passes both write through it.

#ifndef ENGINE_GRAPH_BUILDER_H_
#define ENGINE_GRAPH_BUILDER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"

namespace inferry {

// Computes an operation on constants. Pass reference::Evaluate, from
// engine/backends/reference/evaluate.h.
using Evaluator = absl::StatusOr<std::vector<Tensor>> (*)(
    const Op& op, std::span<const Tensor> inputs);

// As each operation is added, the builder checks and infers its types, folds it
// if its operands are constant, works out shape arithmetic symbolically, skips
// it if it does nothing, and reuses an equal node. Finish removes dead code.
//
// The first error sticks: later calls do nothing and return an invalid Value,
// whose type is an f32 scalar. So check status() once, after a run of calls,
// and read sizes through dim(), which is safe for any axis.
//
// graph/compose.h has the layers that are made of these. Not thread-safe.
class Builder {
 public:
  explicit Builder(Evaluator evaluator) : evaluator_(evaluator) {}

  Evaluator evaluator() const { return evaluator_; }

  const absl::Status& status() const { return status_; }
  // Records `error` unless there is one already. Returns an invalid Value.
  Value Fail(absl::Status error);

  // Names the nodes that follow, for messages and `inferry inspect`.
  void SetName(std::string name) { name_ = std::move(name); }
  const std::string& name() const { return name_; }

  // Each open size of an input must be one bare symbol.
  Value Input(std::string name, Type type);
  void Output(std::string name, Value value);
  absl::StatusOr<std::shared_ptr<const Graph>> Finish() &&;

  // Adds any operation, and returns its first output or all of them.
  Value Emit(Op op, const Values& inputs);
  Values EmitAll(Op op, const Values& inputs);

  // Results are copies, since adding a node moves the graph's storage.
  Type type(Value value) const;
  DType dtype(Value value) const;
  Dims dims(Value value) const { return type(value).dims; }
  int rank(Value value) const;
  // A negative axis counts from the end. One out of range is an error.
  Dim dim(Value value, int64_t axis);
  std::optional<Tensor> constant(Value value) const;
  std::optional<Node> producer(Value value) const;

  Value Constant(absl::StatusOr<Tensor> tensor);
  Value Scalar(DType dtype, double value);
  Value ScalarLike(Value like, double value) {
    return Scalar(dtype(like), value);
  }

  // Sizes as an i64 vector, and back. ToSizes needs a value of fixed shape, and
  // reads at run time the elements that cannot be worked out before.
  Value FromSizes(const Dims& sizes);
  Dims ToSizes(Value value);
  // The elements of a small value as far as they are known to be whole numbers
  // or sizes, the rest being unknown. Empty for a large or open shape.
  Dims KnownElements(Value value) const;

  // Elementwise. Operands broadcast as in NumPy.
  Value Apply(UnaryKind kind, Value x, double alpha = 0, double beta = 0);
  Value Apply(BinaryKind kind, Value a, Value b);
  Value Add(Value a, Value b) { return Apply(BinaryKind::kAdd, a, b); }
  Value Sub(Value a, Value b) { return Apply(BinaryKind::kSub, a, b); }
  Value Mul(Value a, Value b) { return Apply(BinaryKind::kMul, a, b); }
  Value Div(Value a, Value b) { return Apply(BinaryKind::kDiv, a, b); }
  Value Select(Value condition, Value then, Value otherwise);
  Value Cast(Value x, DType to) { return Emit(op::Cast{to}, {x}); }

  // Every size is spelled out: there is no 0 or -1 shorthand.
  Value Reshape(Value x, Dims dims) {
    return Emit(op::Reshape{std::move(dims)}, {x});
  }
  Value Transpose(Value x, Axes order) {
    return Emit(op::Transpose{std::move(order)}, {x});
  }
  // `x` with leading axes of size 1 up to `rank`.
  Value WithRank(Value x, int rank);

 private:
  Value AddValue(Type type, int producer, std::optional<Tensor> constant);
  Values AddNode(Op op, const Values& inputs, std::vector<Type> types);
  std::optional<Value> Simplify(const Op& op, const Values& inputs,
                                const Type& result);
  std::optional<Values> Fold(const Op& op, const Values& inputs,
                             const std::vector<Type>& results);
  Value EmitElementwise(Op op, Values inputs);

  Evaluator evaluator_;
  absl::Status status_;
  std::string name_;
  Graph graph_;
  // Nodes by a hash of their operands, and small constants by their bytes.
  std::unordered_multimap<uint64_t, int> nodes_by_operands_;
  std::unordered_map<std::string, Value> small_constants_;
  std::unordered_map<int, Dims> known_elements_;
};

// Whether the transposition leaves every element where it is.
bool MovesNoData(const Dims& dims, const Axes& order);

}  // namespace inferry

#endif  // ENGINE_GRAPH_BUILDER_H_
