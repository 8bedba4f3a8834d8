#include "tests/engine/gpu/harness.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <random>
#include <utility>

#include "engine/backends/gpu/device/drivers.h"
#include "engine/backends/gpu/device/gpu.h"
#include "engine/tensor/convert.h"

namespace inferry::test {
namespace {

std::string ContextName() {
  setenv("INFERRY_PLUGIN_DIR", INFERRY_PLUGIN_DIR, /*replace=*/0);
  const char* name = std::getenv("INFERRY_TEST_CONTEXT");
  return Must(ResolveContextName(name != nullptr ? name : "opencl:0"));
}

}  // namespace

const Context& GpuContext() {
  // Never destroyed: a driver may have shut down by then.
  static const Context* const kContext =
      Must(Context::Create({.name = ContextName(), .beside = &CpuContext()}))
          .release();
  return *kContext;
}

std::unique_ptr<gpu::Device> OpenTestDevice() {
  const std::string name = ContextName();
  const size_t colon = name.find(':');
  return Must(gpu::OpenDevice(name.substr(0, colon),
                              std::stoi(name.substr(colon + 1))));
}

std::unique_ptr<Context> ContextOn(std::unique_ptr<gpu::Device> device) {
  return Must(Context::Create(
      {.name = ContextName(),
       .beside = &CpuContext(),
       .gpu = Must(gpu::Gpu::Create(ContextName(), std::move(device)))}));
}

GraphPtr GraphFor(const Tensors& inputs, const Body& body) {
  std::vector<Type> types;
  for (const Tensor& input : inputs) {
    types.push_back({input.dtype(), ToDims(input.shape())});
  }
  return MakeGraph(types, body);
}

std::unique_ptr<Network> Load(const GraphPtr& graph, const Context& context,
                              Precision precision) {
  return Must(Network::Create(graph, context,
                              {.warm_up = false, .precision = precision}));
}

Tensor RandomIntegers(DType dtype, const Shape& shape, int low, int high) {
  static std::minstd_rand random(1);
  std::vector<int64_t> values(ElementCount(shape));
  for (int64_t& value : values)
    value = low + static_cast<int64_t>(random() % (high - low + 1));
  return Must(MakeTensor(dtype, shape, values));
}

Tensor AwkwardTensor(const Shape& shape) {
  Tensor tensor = RandomTensor(shape);
  const std::span<float> values = tensor.mutable_values<float>();
  for (float& value : values) value *= 4;
  for (const float value : {NAN, INFINITY, -INFINITY, 0.0F}) {
    const auto last = static_cast<int>(tensor.size() - 1);
    values[RandomIntegers(DType::kI64, {}, 0, last).values<int64_t>()[0]] =
        value;
  }
  return tensor;
}

Names BackEndsOf(const Network& network) {
  Names names;
  for (const StepReport& step : network.steps()) {
    if (step.backend != "view") names.push_back(step.backend);
  }
  return names;
}

void ExpectClose(const Tensors& actual, const Tensors& expected,
                 double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t n = 0; n < actual.size(); ++n) {
    SCOPED_TRACE("output " + std::to_string(n));
    ASSERT_EQ(TypeString(actual[n]), TypeString(expected[n]));
    if (!IsFloat(expected[n].dtype())) {
      EXPECT_EQ(ToVector<int64_t>(actual[n]), ToVector<int64_t>(expected[n]));
      continue;
    }
    const std::vector<double> got = ToVector<double>(actual[n]);
    const std::vector<double> want = ToVector<double>(expected[n]);
    double squares = 0;
    for (const double x : want) squares += std::isfinite(x) ? x * x : 0;
    const double typical =
        std::sqrt(squares / static_cast<double>(want.size()));
    for (size_t i = 0; i < got.size(); ++i) {
      if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i])))
        continue;
      ASSERT_TRUE(std::isfinite(want[i]) &&
                  std::abs(got[i] - want[i]) <=
                      tolerance * (typical + std::abs(want[i])))
          << "element " << i << " is " << got[i] << ", not " << want[i];
    }
  }
}

void ExpectAgrees(const Tensors& inputs, const Body& body,
                  const Context& context, Precision precision) {
  // Sixteen roundings or so, of 10, 10 and 7 bits.
  constexpr std::array kTolerances = {2e-5, 8e-3, 8e-3, 6e-2};
  const GraphPtr graph = GraphFor(inputs, body);
  const auto network = Load(graph, context, precision);
  EXPECT_THAT(BackEndsOf(*network), testing::Each(context.name()));
  EXPECT_FALSE(BackEndsOf(*network).empty());
  const absl::StatusOr<Tensors> outputs = network->Run(inputs);
  ASSERT_TRUE(outputs.ok()) << outputs.status();
  ExpectClose(*outputs, Interpret(*graph, inputs),
              kTolerances[static_cast<int>(precision)]);
}

}  // namespace inferry::test
