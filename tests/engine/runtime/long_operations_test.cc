// One long operation must pass checkpoints in proportion to its work, and end
// at the first that fails.

#include <algorithm>
#include <atomic>
#include <functional>
#include <numeric>
#include <ostream>
#include <random>
#include <string>

#include "engine/backends/partial_sort.h"
#include "engine/backends/reference/evaluate.h"
#include "engine/graph/compose.h"
#include "engine/graph/trees.h"
#include "engine/tensor/convert.h"
#include "gmock/gmock.h"
#include "tests/engine/support/graphs.h"
#include "tests/engine/support/stops.h"

namespace inferry::test {
namespace {

constexpr int64_t kCount = 1 << 16;

struct Work {
  Op op;
  Tensors inputs;
  // The fewest checkpoints. For the reference back end, that is more than
  // reading the inputs and writing the result would pass.
  int64_t checkpoints;
};

struct Case {
  const char* name;
  Work (*make)();
};

void PrintTo(const Case& test, std::ostream* out) { *out << test.name; }

Tensor Constant(DType dtype, const Shape& shape, double value) {
  return Must(
      MakeTensor(dtype, shape, std::vector(ElementCount(shape), value)));
}
Tensor Zeros(const Shape& shape) { return Constant(DType::kI64, shape, 0); }

// Unit squares in a row, none on another.
Tensor Squares(int64_t count) {
  std::vector<float> corners;
  for (int64_t i = 0; i < count; ++i) {
    const auto x = static_cast<float>(2 * i);
    corners.insert(corners.end(), {x, 0, x + 1, 1});
  }
  return Floats({1, count, 4}, corners);
}

Window Line(int64_t size) { return {{size}, {1}, {1}, {0}, {0}}; }

op::Forest Stumps(int count) {
  Trees trees = {.features = 1,
                 .roots = std::vector<Trees::Link>(count, 0),
                 .branches = {{0, 1, 0, ~0, ~1}},
                 .votes = {{0, 1}, {0, 2}},
                 .first_votes = {0, 1, 2}};
  return {std::make_shared<const Trees>(std::move(trees))};
}

Tensors MapAndBox(int64_t side, int64_t channels, int64_t boxes) {
  std::vector<float> corners(4 * boxes, static_cast<float>(side - 1));
  for (int64_t i = 0; i < boxes; ++i) corners[4 * i] = corners[4 * i + 1] = 0;
  return {RandomTensor({1, side, side, channels}), Floats({boxes, 4}, corners),
          Zeros({boxes})};
}

Work OnOneLine(Op op, int64_t checkpoints) {
  return {std::move(op), {RandomTensor({kCount})}, checkpoints};
}

// One head of one sequence.
Work SelfAttention(int64_t length, int64_t depth, int64_t checkpoints) {
  Tensors inputs(3, RandomTensor({length, depth}));
  inputs.resize(5, Integers({2}, {0, length}));
  return {op::Attention{1}, inputs, checkpoints};
}

// clang-format off
constexpr auto kReferenceCases = std::to_array<Case>({
    {"Unary", [] { return OnOneLine(op::Unary{UnaryKind::kErf}, 8); }},
    {"Binary", [] { return Work{op::Binary{BinaryKind::kAdd},
        {RandomTensor({256, 1}), RandomTensor({1, 256})}, 8}; }},
    {"Select", [] { return Work{op::Select{},
        {Constant(DType::kBool, {kCount}, 1), RandomTensor({1}), RandomTensor({1})}, 4}; }},
    {"Cast", [] { return OnOneLine(op::Cast{DType::kF16}, 4); }},
    {"Transpose", [] { return Work{op::Transpose{{1, 0}}, {RandomTensor({256, 256})}, 4}; }},
    {"Concat", [] { return Work{op::Concat{0}, Tensors(4, RandomTensor({kCount})), 2}; }},
    {"Pad", [] { return Work{op::Pad{PadMode::kWrap, {0}, {kCount}},
        {RandomTensor({9}), RandomTensor({})}, 4}; }},
    {"Gather", [] { return Work{op::Gather{0}, {RandomTensor({9}), Zeros({kCount})}, 12}; }},
    {"GatherNd", [] { return Work{op::GatherNd{0},
        {RandomTensor({9}), Zeros({kCount, 1})}, 12}; }},
    {"Scatter", [] { return Work{op::ScatterElements{0},
        {RandomTensor({9}), Zeros({kCount}), RandomTensor({kCount})}, 12}; }},
    {"ScatterAdd", [] { return Work{op::ScatterElements{0, ReduceKind::kSum},
        {RandomTensor({9}), Zeros({kCount}), RandomTensor({kCount})}, 12}; }},
    {"Reduce", [] { return OnOneLine(op::Reduce{ReduceKind::kSum, {0}}, 8); }},
    {"CumulativeSum", [] { return OnOneLine(op::CumulativeSum{0}, 15); }},
    {"Sort", [] { return OnOneLine(op::TopK{0, kCount, true}, 64); }},
    {"Softmax", [] { return OnOneLine(op::Softmax{0}, 24); }},
    {"LayerNorm", [] { return Work{op::LayerNorm{1e-5},
        Tensors(3, RandomTensor({kCount})), 24}; }},
    {"MatMul", [] { return Work{op::MatMul{}, Tensors(2, RandomTensor({128, 128})), 8}; }},
    {"Attention", [] { return SelfAttention(128, 16, 6); }},
    {"Conv", [] { return Work{op::Conv{Line(64)},
        {RandomTensor({1, 191, 16}), RandomTensor({16, 64, 16}), RandomTensor({16})}, 8}; }},
    {"Pool", [] { return Work{op::Pool{op::Pool::kMax, Line(256)},
        {RandomTensor({1, 511, 32})}, 8}; }},
    {"Quantize", [] { return Work{op::Quantize{},
        {RandomTensor({kCount}), Floats({1}, {0.1}), Constant(DType::kU8, {1}, 9)}, 8}; }},
    {"IntegerConv", [] { return Work{op::IntegerConv{},
        {Constant(DType::kU8, {128, 128}, 3), Constant(DType::kU8, {}, 1),
         Constant(DType::kI8, {128, 128}, 2), Constant(DType::kI8, {128}, 0)}, 12}; }},
    {"Resize", [] { return Work{op::Resize{{kCount}, Interpolation::kCubic},
        {RandomTensor({9})}, 32}; }},
    {"RoiAlign", [] { return Work{op::RoiAlign{1, 1, 200, 1, true}, MapAndBox(9, 8, 1), 8}; }},
    {"RoiPool", [] { return Work{op::RoiPool{1, 1, 1}, MapAndBox(32, 16, 128), 8}; }},
    {"GridSample", [] { return Work{op::GridSample{Interpolation::kCubic, PadMode::kEdge, true},
        {RandomTensor({1, 9, 9, 1}), RandomTensor({1, 128, 128, 2})}, 8}; }},
    {"Fourier", [] { return Work{op::Fourier{}, {RandomTensor({1 << 14, 2})}, 12}; }},
    {"FourierByChirp", [] { return Work{op::Fourier{}, {RandomTensor({5000, 2})}, 32}; }},
    {"Forest", [] { return Work{Stumps(1024), {RandomTensor({64, 1})}, 8}; }},
    {"CouplePairs", [] { return Work{op::CouplePairs{512},
        {Constant(DType::kF32, {1, 512 * 511 / 2}, 0.6)}, 32}; }},
    {"NonZero", [] { return OnOneLine(op::NonZero{Dim::Symbol("n")}, 8); }},
    {"NonMaxSuppression", [] { return Work{op::NonMaxSuppression{Dim::Symbol("n")},
        {Squares(4096), RandomTensor({1, 1, 4096}), Integers({}, {4096}),
         Floats({}, {0.5}), Floats({}, {-2})}, 8}; }},
    {"Survivors", [] { return Work{op::Survivors{0.5}, {Squares(4096), Zeros({1, 4096})}, 8}; }},
});

// Each is one line, row or box: a single task, unless the kernel cuts it.
constexpr auto kCpuCases = std::to_array<Case>({
    {"TopFew", [] { return Work{op::TopK{0, 5, true}, {RandomTensor({4 * kCount})}, 8}; }},
    {"Sort", [] { return OnOneLine(op::TopK{0, kCount, true}, 12); }},
    {"Pool", [] { return Work{op::Pool{op::Pool::kAverage, Line(2048)},
        {RandomTensor({1, 4095, 8})}, 8}; }},
    {"PoolOfLevels", [] { return Work{op::Pool{op::Pool::kMax, Line(1024)},
        {Constant(DType::kU8, {1, 2047, 8}, 3)}, 8}; }},
    {"RoiAlign", [] { return Work{op::RoiAlign{64, 64, 200, 1, true}, MapAndBox(9, 8, 1), 8}; }},
    {"Attention", [] { return SelfAttention(384, 1024, 8); }},
    {"Forest", [] { return Work{Stumps(4096), {RandomTensor({256, 1})}, 8}; }},
    {"Resize", [] { return Work{op::Resize{{8 * kCount}, Interpolation::kLinear},
        {RandomTensor({9})}, 12}; }},
});
// clang-format on

// `run` must give the control's error at any of its checkpoints, ask no more
// than `extra_calls` times after that, and be none the worse for it.
void ExpectStops(const std::function<absl::StatusOr<Tensors>()>& run,
                 int64_t least_checkpoints, int64_t extra_calls) {
  const Tensors expected = Must(run());
  int64_t checkpoints = 0;
  {
    const StopAfter never;
    Must(run());
    checkpoints = never.calls();
  }
  EXPECT_GE(checkpoints, least_checkpoints);
  for (const int64_t passes : Spread(checkpoints, 12)) {
    const StopAfter stop(passes);
    EXPECT_EQ(run().status(), StopAfter::Error()) << passes;
    EXPECT_EQ(stop.calls(), passes + 1 + extra_calls);
  }
  const StopAfter too_late(checkpoints);
  EXPECT_TRUE(HaveSameBits(Must(run()), expected));
}

using LongReferenceOperation = testing::TestWithParam<Case>;

TEST_P(LongReferenceOperation, StopsAtAnyOfItsCheckpoints) {
  const Work work = GetParam().make();
  ExpectStops([&] { return reference::Evaluate(work.op, work.inputs); },
              work.checkpoints, 0);
}

INSTANTIATE_TEST_SUITE_P(Each, LongReferenceOperation,
                         testing::ValuesIn(kReferenceCases),
                         testing::PrintToStringParamName());

using LongCpuKernel = testing::TestWithParam<Case>;

TEST_P(LongCpuKernel, StopsAtAnyOfItsCheckpoints) {
  const Work work = GetParam().make();
  std::vector<Type> types;
  for (const Tensor& input : work.inputs)
    types.push_back({input.dtype(), ToDims(input.shape())});
  const GraphPtr graph = MakeGraph(types, [&](Builder& b, const Values& x) {
    return b.EmitAll(work.op, x);
  });
  const auto network =
      Must(Network::Create(graph, CpuContext(), {.warm_up = false}));
  ASSERT_THAT(network->steps(), testing::ElementsAre(testing::Field(
                                    &StepReport::backend, "cpu")));
  // The network asks once more, for the error as the control words it.
  ExpectStops([&] { return network->Run(work.inputs, 1); }, work.checkpoints,
              1);
}

INSTANTIATE_TEST_SUITE_P(Each, LongCpuKernel, testing::ValuesIn(kCpuCases),
                         testing::PrintToStringParamName());

// As TensorFlow spells a 1-D convolution: the whole map is one row.
TEST(LongCpuRow, IsMultipliedInPieces) {
  constexpr int64_t kWidth = 30'000;
  const GraphPtr graph =
      MakeGraph({1, 1, Dim::Symbol("width"), 64}, [](Builder& b, Value x) {
        return Convolve(b, x, Weights(b, {64, 1, 11, 64}), Weights(b, {64}),
                        {{1, 11}, {1, 1}, {1, 1}, {0, 0}, {0, 0}});
      });
  const auto network =
      Must(Network::Create(graph, CpuContext(), {.warm_up = false}));
  ASSERT_THAT(network->steps(), testing::ElementsAre(testing::Field(
                                    &StepReport::method, "windowed")));
  const Tensors inputs = {RandomTensor({1, 1, kWidth + 10, 64})};
  ExpectStops([&] { return network->Run(inputs, 1); }, 10, 1);

  const Tensor whole = Must(network->Run(inputs, 1))[0].Reshaped({kWidth, 64});
  for (const int64_t at : Spread(kWidth, 40)) {
    const Tensor window = inputs[0]
                              .Reshaped({kWidth + 10, 64})
                              .Rows(at, 11)
                              .Reshaped({1, 1, 11, 64});
    EXPECT_LT(RelativeError(whole.Rows(at, 1),
                            Interpret(*graph, {window})[0].Reshaped({1, 64})),
              1e-5);
  }
}

TEST(LongRandomDraw, Stops) {
  const op::Random op = {op::Random::kNormal,
                         DType::kF32,
                         {kCount},
                         1,
                         std::make_shared<std::atomic<uint64_t>>()};
  const auto draw = [&] {
    *op.runs = 0;
    return reference::Evaluate(op, {});
  };
  ExpectStops(draw, 16, 0);
}

TEST(Pacer, VisitsEachIndexInOrderWithBoundedWorkBetweenCheckpoints) {
  for (const int64_t work : {int64_t{3}, int64_t{1000}, Pacer::kInterval * 5}) {
    const StopAfter never;
    Pacer pacer;
    int64_t seen = 0;
    int64_t since = 0;
    // Short loops add up.
    for (const int64_t count : {0, 1, 7, 40'000, 40'000, 100, 100, 40'000}) {
      int64_t next = 0;
      const absl::Status status = pacer.ForEach(count, work, [&](int64_t i) {
        ASSERT_EQ(i, next++);
        if (std::exchange(seen, never.calls()) != never.calls()) since = 0;
        ASSERT_LT(since, Pacer::kInterval);
        since += work;
      });
      EXPECT_EQ(status, absl::OkStatus());
      EXPECT_EQ(next, count);
    }
    EXPECT_LE(never.calls(), 120'208 * work / Pacer::kInterval);
  }
}

TEST(PartialSort, StartsAsTheStandardSortDoes) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<uint64_t> items(1 + random() % 100);
    for (uint64_t& item : items) item = random() % 50;
    const auto count = static_cast<int64_t>(1 + random() % items.size());
    std::vector<uint64_t> sorted = items;
    std::ranges::sort(sorted);
    Pacer pacer;
    ASSERT_TRUE(PartialSort(std::span(items), count, std::less(), pacer).ok());
    items.resize(count);
    sorted.resize(count);
    ASSERT_EQ(items, sorted);
  }
}

}  // namespace
}  // namespace inferry::test
