#include "tests/engine/cpu/harness.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/reference/evaluate.h"
#include "engine/graph/builder.h"
#include "engine/tensor/convert.h"
#include "hwy/targets.h"
#include "tests/engine/support/graphs.h"
#include "tests/engine/support/stops.h"

namespace inferry::cpu {
namespace {

constexpr int kThreads = 3;

// The calls of ExpectAgrees in the current Repeat.
struct Tally {
  int cases = 0;
  int without_kernel = 0;  // The builder rewrote them, or the result is empty.
};
Tally* tally = nullptr;

ThreadPool& Pool() {
  static const auto kPool = ThreadPool::Create(kThreads).value();
  return *kPool;
}

// A tensor full of junk that ends, or else starts, at a forbidden page.
Tensor Guarded(DType dtype, const Shape& shape, bool at_end) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t bytes = ElementCount(shape) * SizeOf(dtype);
  const size_t room = CeilDiv(bytes, page) * page;
  const size_t total = room + 2 * page;
  auto* base = static_cast<std::byte*>(
      mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(base + page, room, PROT_READ | PROT_WRITE);
  std::memset(base + page, 0xff, room);
  return {dtype, shape,
          std::shared_ptr<std::byte>(
              base + page + (at_end ? room - bytes : 0),
              [base, total](std::byte*) { munmap(base, total); })};
}

bool Contains(const std::vector<int>& list, int value) {
  return std::find(list.begin(), list.end(), value) != list.end();
}

std::string Label(const Case& test) {
  std::string label = Describe(test.op) + (test.open ? ", open," : "");
  for (const Tensor& input : test.inputs) label += " " + TypeString(input);
  if (const auto* conv = std::get_if<op::Conv>(&test.op)) {
    label += ", dilations " + ToString(conv->window.dilations) + ", pads " +
             ToString(conv->window.pad_before) +
             ToString(conv->window.pad_after);
  }
  return label;
}

absl::StatusOr<Launch> Bind(const Kernel& kernel, const Case& test,
                            const TensorType& output) {
  std::vector<TensorType> types;
  types.reserve(test.inputs.size());
  for (const Tensor& input : test.inputs)
    types.push_back({input.dtype(), input.shape()});
  return kernel.bind({test.op, types, {&output, 1}});
}

struct Manner {
  int width;
  bool at_end;
  bool in_place;
};

absl::StatusOr<Tensor> RunOnce(const Kernel& kernel, const Launch& launch,
                               const Case& test, const TensorType& type,
                               const Manner& manner) {
  std::vector<Tensor> copies;
  std::vector<Buffer> buffers;
  for (int i = 0; i < std::ssize(test.inputs); ++i) {
    const Tensor& input = test.inputs[i];
    copies.push_back(Guarded(input.dtype(), input.shape(), manner.at_end));
    std::copy_n(input.bytes(), input.byte_size(), copies[i].mutable_bytes());
    buffers.push_back({Contains(kernel.absorbed_inputs, i)
                           ? nullptr
                           : copies[i].mutable_bytes()});
  }
  Tensor output = manner.in_place
                      ? copies[*kernel.overwritable_input]
                      : Guarded(type.dtype, type.shape, manner.at_end);
  const Buffer result{output.mutable_bytes()};
  Team team(Pool(), manner.width);
  absl::Status status = launch.run({buffers, {&result, 1}, team});
  if (!status.ok()) return status;
  return output;
}

template <typename T>
void ExpectNear(std::span<const T> got, std::span<const T> want,
                const Case& test) {
  for (size_t i = 0; i < want.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i])))
      continue;
    if (std::isinf(want[i]) ||
        !(std::abs(got[i] - want[i]) <=
          test.tolerance * (test.floor + std::abs(want[i])))) {
      FAIL() << "element " << i << " is " << got[i] << ", not " << want[i];
    }
  }
}

void ExpectClose(const Tensor& actual, const Tensor& expected,
                 const Case& test) {
  if (expected.dtype() == DType::kU8 && test.near_ties > 0) {
    double off = 0;
    for (int64_t i = 0, count = expected.size(); i < count; ++i) {
      const int steps =
          std::abs(actual.values<uint8_t>()[i] - expected.values<uint8_t>()[i]);
      ASSERT_LE(steps, 1) << "element " << i;
      off += steps;
    }
    EXPECT_LE(off,
              std::ceil(test.near_ties * static_cast<double>(expected.size())));
    return;
  }
  if (expected.dtype() == DType::kF32)
    return ExpectNear(actual.values<float>(), expected.values<float>(), test);
  if (expected.dtype() == DType::kF64 && test.tolerance > 0)
    return ExpectNear(actual.values<double>(), expected.values<double>(), test);
  EXPECT_EQ(std::memcmp(actual.bytes(), expected.bytes(), actual.byte_size()),
            0);
}

std::shared_ptr<const Graph> Build(const Case& test) {
  Builder builder(reference::Evaluate);
  Values operands;
  for (int i = 0; i < std::ssize(test.inputs); ++i) {
    const Tensor& input = test.inputs[i];
    Dims dims = ToDims(input.shape());
    for (int axis = 0; test.open && axis + 1 < input.rank(); ++axis)
      dims[axis] = Dim::Symbol("size");
    operands.push_back(
        Contains(test.constants, i)
            ? builder.Constant(input)
            : builder.Input(std::to_string(i), {input.dtype(), dims}));
  }
  builder.Output("y", builder.Emit(test.op, operands));
  return std::move(builder).Finish().value();
}

// Runs whatever the builder makes of `test`.
void ExpectNetworkAgrees(const Case& test) {
  SCOPED_TRACE(Label(test) + ", rewritten");
  std::vector<Tensor> variables;
  for (int i = 0; i < std::ssize(test.inputs); ++i) {
    if (!Contains(test.constants, i)) variables.push_back(test.inputs[i]);
  }
  const Tensor actual =
      Network::Create(Build(test), test::CpuContext(), {.warm_up = false})
          .value()
          ->Run(variables)
          .value()[0];
  const Tensor expected = reference::Evaluate(test.op, test.inputs).value()[0];
  ASSERT_EQ(TypeString(actual), TypeString(expected));
  if (expected.size() > 0) ExpectClose(actual, expected, test);
}

}  // namespace

Random::Random() : engine_(GTEST_FLAG_GET(random_seed)) {}

int64_t Random::Int(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(engine_() % (high - low + 1));
}

Shape Random::AnyShape(int rank) {
  Shape shape(rank);
  for (int64_t& size : shape) size = Int(1, 4);
  if (rank == 0) return shape;
  const int64_t most = Pick<int64_t>({100, 100, 2000, 30000});
  int64_t& long_size = shape[Int(0, rank - 1)];
  long_size = 1;
  long_size = Int(1, CeilDiv(most, ElementCount(shape)));
  return shape;
}

Shape Random::Narrowed(Shape shape) {
  for (int64_t& size : shape) size = Int(0, 2) == 0 ? 1 : size;
  return shape;
}

DType Random::AnyType() {
  return Pick({DType::kF32, DType::kI64, DType::kU8, DType::kI16});
}

Tensor Random::Values(const Shape& shape, DType dtype, float reach) {
  if (dtype == DType::kF32) {
    Tensor tensor = Tensor::Uninitialized(dtype, shape).value();
    float* values = tensor.mutable_values<float>().data();
    for (int64_t i = 0, count = tensor.size(); i < count; ++i)
      values[i] = reach * (static_cast<float>(engine_()) * 0x1p-31F - 1);
    return tensor;
  }
  std::vector<int64_t> values(ElementCount(shape));
  for (int64_t& value : values)
    value = dtype == DType::kBool ? Int(0, 1) : Int(-9, 9);
  return MakeTensor(dtype, shape, values).value();
}

Tensor Random::Awkward(const Shape& shape) {
  Tensor tensor = Values(shape);
  for (const float value : {NAN, INFINITY, -INFINITY}) {
    if (tensor.size() > 0 && Coin())
      tensor.mutable_values<float>()[Int(0, tensor.size() - 1)] = value;
  }
  return tensor;
}

Sliding AnySliding(Random& random, int rank, bool wild) {
  Sliding result{.input = {random.Int(1, 2)}};
  Window& window = result.window;
  for (int i = 0; i < rank; ++i) {
    window.size.push_back(random.Pick({1, 2, 3, 3, rank > 2 ? 1 : 5}));
    window.strides.push_back(random.Pick({1, 1, 2, 3}));
    window.dilations.push_back(random.Pick({1, 1, 1, 2, 4}));
    const int64_t most = window.extent(i) + (wild ? 2 : -1);
    const int64_t before = random.Int(0, most);
    const int64_t after = random.Int(0, most);
    window.pad_before.emplace_back(before);
    window.pad_after.emplace_back(after);
    result.input.push_back(
        std::max<int64_t>(window.extent(i) - before - after, 1) +
        random.Int(0, std::array{300, 14, 3}[rank - 1]));
  }
  return result;
}

std::shared_ptr<const Graph> GraphOf(const Case& test) {
  std::shared_ptr<const Graph> graph = Build(test);
  const bool kept = graph->nodes().size() == 1 &&
                    graph->nodes()[0].op == test.op &&
                    graph->nodes()[0].inputs.size() == test.inputs.size();
  return kept ? graph : nullptr;
}

void ExpectKernelAgrees(const Kernel& kernel, const Case& test) {
  SCOPED_TRACE(Label(test));
  const Tensor expected = reference::Evaluate(test.op, test.inputs).value()[0];
  if (expected.size() == 0) return;
  const TensorType type{expected.dtype(), expected.shape()};
  const absl::StatusOr<Launch> launch = Bind(kernel, test, type);
  ASSERT_TRUE(launch.ok()) << launch.status();
  const bool may_share = kernel.overwritable_input.has_value();
  std::vector<Tensor> results;
  for (const Manner& manner :
       {Manner{1, true, false}, Manner{kThreads, false, may_share}}) {
    const absl::StatusOr<Tensor> actual =
        RunOnce(kernel, *launch, test, type, manner);
    ASSERT_TRUE(actual.ok()) << actual.status();
    ExpectClose(*actual, expected, test);
    results.push_back(*actual);
  }
  EXPECT_TRUE(test::HaveSameBits({results.data(), 1}, {&results[1], 1}))
      << "the threads change the bits";
}

void ExpectAgrees(const Case& test) {
  std::shared_ptr<const Graph> graph = GraphOf(test);
  const bool needs_kernel =
      graph != nullptr &&
      Product(graph->type(graph->outputs()[0].value).dims) != 0;
  if (tally != nullptr) {
    ++tally->cases;
    tally->without_kernel += needs_kernel ? 0 : 1;
  } else {
    EXPECT_TRUE(needs_kernel) << Label(test) << " reaches no kernel";
  }
  if (graph == nullptr) return ExpectNetworkAgrees(test);
  const auto kernel =
      MakeBackend()->Prepare({*graph, graph->UseCounts(), graph->nodes()[0]});
  ASSERT_TRUE(kernel.ok()) << Label(test) << ": " << kernel.status();
  ASSERT_TRUE(kernel->has_value()) << Label(test) << " was declined";
  graph.reset();
  ExpectKernelAgrees(**kernel, test);
}

absl::Status StatusOfRun(const Case& test) {
  const std::shared_ptr<const Graph> graph = GraphOf(test);
  const Node& node = graph->nodes()[0];
  const Kernel kernel = MakeBackend()
                            ->Prepare({*graph, graph->UseCounts(), node})
                            .value()
                            .value();
  const Type& output = graph->type(node.outputs[0]);
  const TensorType type{output.dtype, ConstantShape(output.dims).value()};
  return RunOnce(kernel, Bind(kernel, test, type).value(), test, type,
                 {kThreads, true, false})
      .status();
}

void Repeat(int rounds, const std::function<void(Random&)>& body) {
  Random random;
  Tally counts;
  tally = &counts;
  for (int i = 0; i < rounds && !testing::Test::HasFailure(); ++i) {
    SCOPED_TRACE("round " + std::to_string(i));
    body(random);
  }
  tally = nullptr;
  EXPECT_LE(2 * counts.without_kernel, counts.cases)
      << "most cases reach no kernel";
}

void OnEachTarget(int rounds, const std::function<void(Random&)>& body) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    Repeat(rounds, body);
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace inferry::cpu
