// A network as typed values and the operations between them.

#ifndef ENGINE_GRAPH_GRAPH_H_
#define ENGINE_GRAPH_GRAPH_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/graph/op.h"
#include "engine/tensor/tensor.h"

namespace inferry {

struct Specialization;

// Names a tensor within one graph.
struct Value {
  bool operator==(const Value&) const = default;
  bool valid() const { return id >= 0; }

  int id = -1;
};

using Values = std::vector<Value>;

struct Node {
  template <typename T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
  // "node \"conv1\" (Conv 3x3)", for messages.
  std::string Label() const;

  Op op;
  Values inputs;
  Values outputs;
  std::string name;
};

struct Port {
  std::string name;
  Value value;
};

// Made by a Builder, after which it is immutable and thread-safe. Nodes are in
// an order in which they can run, and each is needed for an output.
class Graph {
 public:
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  int value_count() const { return static_cast<int>(values_.size()); }

  const Type& type(Value value) const { return values_[value.id].type; }
  // Null unless `value` is a constant.
  const Tensor* constant(Value value) const;
  // Null for an input or a constant.
  const Node* producer(Value value) const;

  // By value id: how often it is an operand or an output.
  std::vector<int> UseCounts() const;

  // Null unless the graph holds for only some sizes of its inputs. Passes drop
  // it. See graph/specialization.h.
  const std::shared_ptr<const Specialization>& specialization() const {
    return specialization_;
  }
  Graph With(std::shared_ptr<const Specialization> specialization) const {
    Graph copy = *this;
    copy.specialization_ = std::move(specialization);
    return copy;
  }

 private:
  friend class Builder;

  struct ValueInfo {
    Type type;
    int producer = -1;
    std::optional<Tensor> constant;
  };

  void RemoveDeadCode();

  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<Node> nodes_;
  std::vector<ValueInfo> values_;
  std::shared_ptr<const Specialization> specialization_;
};

// The symbols whose values `op` needs, in its subgraphs too. May repeat.
std::vector<SymbolId> SymbolsUsedBy(const Op& op);

}  // namespace inferry

#endif  // ENGINE_GRAPH_GRAPH_H_
