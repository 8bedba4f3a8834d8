// Runs graphs on the device that $INFERRY_TEST_CONTEXT names, by default
// opencl:0, and compares them with the reference back end.

#ifndef TESTS_ENGINE_GPU_HARNESS_H_
#define TESTS_ENGINE_GPU_HARNESS_H_

#include <functional>
#include <memory>
#include <string>

#include "engine/backends/gpu/driver/driver.h"
#include "tests/engine/support/graphs.h"

namespace inferry::test {

using Body = std::function<Values(Builder&, const Values&)>;

const Context& GpuContext();
// That device once more, and a context around what a test has made of it.
std::unique_ptr<gpu::Device> OpenTestDevice();
std::unique_ptr<Context> ContextOn(std::unique_ptr<gpu::Device> device);

// A graph whose inputs have the types of `inputs`.
GraphPtr GraphFor(const Tensors& inputs, const Body& body);
std::unique_ptr<Network> Load(const GraphPtr& graph,
                              const Context& context = GpuContext(),
                              Precision precision = Precision::kF32);

// Whole numbers from `low` to `high`.
Tensor RandomIntegers(DType dtype, const Shape& shape, int low = -9,
                      int high = 9);
// A random tensor with a NaN, both infinities and a zero.
Tensor AwkwardTensor(const Shape& shape);

// Each step's back end, views aside.
Names BackEndsOf(const Network& network);

// Integers, NaNs and infinities must match. Other floats may be off by
// `tolerance` times their own size and the tensor's root mean square.
void ExpectClose(const Tensors& actual, const Tensors& expected,
                 double tolerance);

// Every step must be on the device.
void ExpectAgrees(const Tensors& inputs, const Body& body,
                  const Context& context = GpuContext(),
                  Precision precision = Precision::kF32);

}  // namespace inferry::test

#endif  // TESTS_ENGINE_GPU_HARNESS_H_
