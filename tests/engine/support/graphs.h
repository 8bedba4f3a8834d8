// Making small graphs and tensors, and running them, in tests.

#ifndef TESTS_ENGINE_SUPPORT_GRAPHS_H_
#define TESTS_ENGINE_SUPPORT_GRAPHS_H_

#include <cstdlib>
#include <functional>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/graph/compose.h"
#include "engine/runtime/context.h"
#include "engine/runtime/network.h"

namespace inferry::test {

using GraphPtr = std::shared_ptr<const Graph>;
using Names = std::vector<std::string>;
using Tensors = std::vector<Tensor>;

// Ends the test program, with the message, on an error.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) {
    std::cerr << result.status() << "\n";
    std::abort();
  }
  return *std::move(result);
}

// f32 values in [-1, 1), which differ from call to call but not from run to
// run.
Tensor RandomTensor(const Shape& shape);
Tensor Floats(const Shape& shape, const std::vector<float>& values);
Tensor Integers(const Shape& shape, const std::vector<int64_t>& values);

Value Weights(Builder& b, const Shape& shape);
// A padded convolution of a channels-first map, as an importer writes it.
Value ConvChannelsFirst(Builder& b, Value x, int64_t filters, int64_t size = 3,
                        int64_t groups = 1);

// A graph of inputs x0, x1, ... and outputs y0, y1, ...
GraphPtr MakeGraph(const std::vector<Type>& inputs,
                   const std::function<Values(Builder&, const Values&)>& body);
// The same with one f32 input and one output.
GraphPtr MakeGraph(const Dims& input,
                   const std::function<Value(Builder&, Value)>& body);

// What each node does, in order, views aside.
Names OperationsOf(const Graph& graph);

// The graph's outputs by the definitions of its operations, node by node and
// with no pass or plan. It must not hold a Loop.
Tensors Interpret(const Graph& graph, const Tensors& inputs);

// Infinite if the types differ.
double RelativeError(const Tensor& actual, const Tensor& expected);

const Context& CpuContext();

}  // namespace inferry::test

#endif  // TESTS_ENGINE_SUPPORT_GRAPHS_H_
