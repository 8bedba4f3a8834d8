#include "tests/engine/cpu/conv_cases.h"

#include <gtest/gtest.h>

#include <cmath>
#include <utility>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/tensor/convert.h"

namespace inferry::cpu {

Sliding Square(Shape input, int64_t size, int64_t stride) {
  const int64_t pad = size / 2;
  return {{{size, size}, {stride, stride}, {1, 1}, {pad, pad}, {pad, pad}},
          std::move(input)};
}

std::optional<op::Unary> AnyActivation(Random& random) {
  using enum UnaryKind;
  if (random.Coin()) return std::nullopt;
  return op::Unary{
      random.Pick({kClamp, kClamp, kSilu, kGelu, kLeakyRelu, kHardSwish}),
      0.125, 0.75};
}

Case ConvCase(Random& random, Sliding sliding, int64_t depth, int64_t outputs,
              int64_t groups) {
  op::Conv conv{sliding.window, groups, AnyActivation(random), false,
                AnyActivation(random)};
  if (random.Coin()) conv.slopes = ToVector<float>(random.Values({outputs}));
  sliding.input.push_back(depth * groups);
  Shape filters = conv.window.size;
  filters.push_back(depth);
  const float reach = 1 / std::sqrt(ElementCount(filters));
  filters.insert(filters.begin(), outputs);
  Case test{.op = conv,
            .inputs = {random.Values(sliding.input),
                       random.Values(filters, DType::kF32, reach),
                       random.Values({outputs})},
            .constants = {1, 2},
            .tolerance = kSumTolerance};
  if (random.Coin()) {
    const auto graph = GraphOf(test);
    const Dims& dims = graph->type(graph->outputs()[0].value).dims;
    test.inputs.push_back(random.Values(ConstantShape(dims).value()));
    std::get<op::Conv>(test.op).residual = true;
  }
  test.open = random.Coin();
  // Our own products need a constant bias, so this leaves the layer to oneDNN.
  if (random.Coin()) test.constants = {1};
  return test;
}

Kernel KernelOf(const Case& test) {
  const auto graph = GraphOf(test);
  return MakeBackend()
      ->Prepare({*graph, graph->UseCounts(), graph->nodes()[0]})
      .value()
      .value();
}

void ExpectMethodAgrees(std::string_view method, Case test) {
  test.constants = {1, 2};
  const Kernel kernel = KernelOf(test);
  ASSERT_EQ(std::string_view(kernel.method), method);
  ExpectKernelAgrees(kernel, test);
}

}  // namespace inferry::cpu
