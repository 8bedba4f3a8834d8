#include "tests/engine/support/graphs.h"

#include <cmath>
#include <limits>
#include <random>

#include "absl/strings/str_cat.h"
#include "engine/backends/reference/evaluate.h"
#include "engine/tensor/convert.h"

namespace inferry::test {

Tensor RandomTensor(const Shape& shape) {
  static std::mt19937 random(7);
  std::vector<float> values(ElementCount(shape));
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (float& value : values) value = uniform(random);
  return Floats(shape, values);
}

Tensor Floats(const Shape& shape, const std::vector<float>& values) {
  return Must(MakeTensor(DType::kF32, shape, values));
}

Tensor Integers(const Shape& shape, const std::vector<int64_t>& values) {
  return Must(MakeTensor(DType::kI64, shape, values));
}

Value Weights(Builder& b, const Shape& shape) {
  return b.Constant(RandomTensor(shape));
}

Value ConvChannelsFirst(Builder& b, Value x, int64_t filters, int64_t size,
                        int64_t groups) {
  const Value weights =
      Weights(b, {filters, size, size, b.dim(x, 1).value() / groups});
  return ToChannelsFirst(
      b, Convolve(b, ToChannelsLast(b, x), weights, Weights(b, {filters}),
                  SquareWindow(size, 1, size / 2), groups));
}

GraphPtr MakeGraph(const std::vector<Type>& inputs,
                   const std::function<Values(Builder&, const Values&)>& body) {
  Builder b(reference::Evaluate);
  Values values;
  for (const Type& type : inputs) {
    values.push_back(b.Input(absl::StrCat("x", values.size()), type));
  }
  const Values outputs = body(b, values);
  for (size_t i = 0; i < outputs.size(); ++i) {
    b.Output(absl::StrCat("y", i), outputs[i]);
  }
  return Must(std::move(b).Finish());
}

GraphPtr MakeGraph(const Dims& input,
                   const std::function<Value(Builder&, Value)>& body) {
  return MakeGraph(
      {Type{DType::kF32, input}},
      [&](Builder& b, const Values& x) { return Values{body(b, x[0])}; });
}

Names OperationsOf(const Graph& graph) {
  Names names;
  for (const Node& node : graph.nodes()) {
    if (!IsAnyOf<op::Reshape>(node.op)) names.push_back(Describe(node.op));
  }
  return names;
}

Tensors Interpret(const Graph& graph, const Tensors& inputs) {
  Tensors tensors(graph.value_count());
  SymbolValues symbols;
  const auto set = [&](Value value, const Tensor& tensor) {
    tensors[value.id] = tensor;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      if (const auto symbol = graph.type(value).dims[axis].symbol()) {
        symbols.Set(*symbol, tensor.shape()[axis]);
      }
    }
  };
  const auto get = [&](Value value) {
    const Tensor* constant = graph.constant(value);
    return constant != nullptr ? *constant : tensors[value.id];
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    set(graph.inputs()[i].value, inputs[i]);
  }
  for (const Node& node : graph.nodes()) {
    Op op = node.op;
    ForEachSize(op, [&](Dim& size) { size = symbols.Evaluate(size); });
    Tensors operands;
    for (const Value input : node.inputs) operands.push_back(get(input));
    Tensors results;
    if (const auto* choice = node.as<op::If>()) {
      const auto middle =
          operands.begin() + 1 + std::ssize(choice->then_branch->inputs());
      results =
          operands[0].values<uint8_t>()[0] != 0
              ? Interpret(*choice->then_branch, {operands.begin() + 1, middle})
              : Interpret(*choice->else_branch, {middle, operands.end()});
    } else {
      results = Must(reference::Evaluate(op, operands));
    }
    for (size_t i = 0; i < results.size(); ++i)
      set(node.outputs[i], results[i]);
  }
  Tensors outputs;
  for (const Port& port : graph.outputs()) outputs.push_back(get(port.value));
  return outputs;
}

double RelativeError(const Tensor& actual, const Tensor& expected) {
  if (TypeString(actual) != TypeString(expected)) {
    return std::numeric_limits<double>::infinity();
  }
  const std::vector<double> a = ToVector<double>(actual);
  const std::vector<double> b = ToVector<double>(expected);
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    error += (a[i] - b[i]) * (a[i] - b[i]);
    norm += b[i] * b[i];
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

const Context& CpuContext() {
  static const auto kContext =
      Must(Context::Create({.threads = 2, .cores = 2}));
  return *kContext;
}

}  // namespace inferry::test
