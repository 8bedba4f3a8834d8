#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>
#include <thread>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/cpu/instruction_sets.h"
#include "engine/backends/reference/evaluate.h"
#include "engine/graph/builder.h"
#include "engine/tensor/convert.h"
#include "tests/engine/cpu/conv_cases.h"

namespace inferry::cpu {
namespace {

TEST(Conv, AnyWindow) {
  Repeat(250, [](Random& random) {
    const Sliding sliding =
        AnySliding(random, random.Int(1, 3), random.Int(0, 4) == 0);
    ExpectAgrees(ConvCase(random, sliding, random.Pick({1, 3, 8, 17, 32}),
                          random.Pick({1, 5, 16, 24, 67})));
  });
}

// With AVX-512 it has, though on most such processors it only emulates bf16.
bool OneDnnMustHaveBF16() {
#if defined(__x86_64__)
  return std::getenv("ONEDNN_MAX_CPU_ISA") == nullptr &&
         __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl");
#else
  return false;
#endif
}

TEST(Conv, RoundsItsFactorsToBF16) {
  const auto rounded = [](const Tensor& tensor) {
    return ConvertTo(DType::kF32, ConvertTo(DType::kBF16, tensor).value())
        .value();
  };
  int ran = 0;
  Repeat(40, [&](Random& random) {
    const int rank = static_cast<int>(random.Int(0, 2));
    Case test = ConvCase(random,
                         rank == 0 ? Sliding{{}, {random.Int(1, 70)}}
                                   : AnySliding(random, rank, false),
                         random.Pick({3, 17, 32}), random.Pick({5, 24, 150}));
    const auto graph = GraphOf(test);
    const Kernel kernel =
        MakeBackend(DType::kBF16)
            ->Prepare({*graph, graph->UseCounts(), graph->nodes()[0]})
            .value()
            .value();
    if (std::string_view(kernel.method) == "oneDNN bf16") {
      ++ran;
      // The kernel has the filters as they were, and must round them itself.
      for (const int i : {0, 1}) test.inputs[i] = rounded(test.inputs[i]);
    }
    ExpectKernelAgrees(kernel, test);
  });
  if (ran == 0 && !OneDnnMustHaveBF16())
    GTEST_SKIP() << "oneDNN's bf16 code needs AVX-512";
  EXPECT_GE(ran, 20);
}

TEST(Conv, RoundsItsFactorsOnArm) {
  if (!kIsArm || !MultipliesNatively(DType::kF16) ||
      !MultipliesNatively(DType::kBF16))
    GTEST_SKIP() << "it needs Arm's f16 and bf16 instructions";
  Repeat(40, [&](Random& random) {
    const DType half = random.Pick({DType::kF16, DType::kBF16});
    const bool is_dense = half == DType::kF16 || random.Coin();
    Case test = ConvCase(random,
                         is_dense ? Sliding{{}, {random.Int(1, 70)}}
                                  : Square({2, 9, 7}, 3, random.Int(1, 2)),
                         random.Pick({3, 16, 45, is_dense ? 771 : 48}),
                         random.Pick({2, 7, 26, 45}));
    test.constants = {1, 2};
    const auto graph = GraphOf(test);
    const Kernel kernel =
        MakeBackend(half)
            ->Prepare({*graph, graph->UseCounts(), graph->nodes()[0]})
            .value()
            .value();
    ASSERT_EQ(kernel.method, absl::StrCat("packed ", NameOf(half)));
    // The kernel has the filters as they were, and must round them itself.
    for (const int i : {0, 1})
      test.inputs[i] =
          ConvertTo(DType::kF32, ConvertTo(half, test.inputs[i]).value())
              .value();
    ExpectKernelAgrees(kernel, test);
  });
}

TEST(Conv, PackedProductOverSlicesOfDepthAndPanels) {
  OnEachTarget(12, [](Random& random) {
    ExpectMethodAgrees(
        "packed",
        ConvCase(random, {{}, {random.Pick({1, 5, 13, 49, 270})}},
                 random.Pick({2, 33, 385}), random.Pick({2, 17, 48, 131})));
  });
}

TEST(Conv, Windowed) {
  OnEachTarget(40, [](Random& random) {
    Sliding sliding = AnySliding(random, 2, random.Coin());
    sliding.window.size[0] = 2;
    for (const int axis : {0, 1}) {
      const int64_t extent = sliding.window.extent(axis);
      sliding.window.strides[axis] =
          std::min(sliding.window.strides[axis], extent);
      sliding.input[axis + 1] += extent;
    }
    ExpectMethodAgrees(
        "windowed", ConvCase(random, sliding, random.Pick({2, 3, 8, 50, 132}),
                             random.Pick({5, 16, 29, 40, 67})));
  });
}

TEST(Conv, WinogradWithOddChannelsAndEdges) {
  OnEachTarget(6, [](Random& random) {
    for (const bool large : {false, true}) {
      Sliding sliding =
          Square({random.Int(1, 2), large ? random.Int(15, 21) : 7,
                  large ? random.Int(15, 21) : 8},
                 3);
      if (large) {
        sliding.window.pad_before = {random.Int(0, 2), random.Int(0, 2)};
        sliding.window.pad_after = {random.Int(0, 5), 1};
      }
      Case test = large
                      ? ConvCase(random, sliding, random.Pick({47, 64}),
                                 random.Pick({53, 83}))
                      : ConvCase(random, sliding, random.Pick({161, 176}), 150);
      test.open = false;
      ExpectMethodAgrees(large ? "Winograd 4x4" : "Winograd 2x2", test);
    }
  });
}

TEST(Conv, WinogradOfStrideTwo) {
  OnEachTarget(6, [](Random& random) {
    Sliding sliding = Square(
        {random.Int(1, 2), random.Int(41, 48), random.Int(41, 48)}, 3, 2);
    sliding.window.pad_before = {random.Int(0, 2), random.Int(0, 2)};
    sliding.window.pad_after = {random.Int(0, 4), random.Int(0, 1)};
    Case test = ConvCase(random, sliding, random.Pick({189, 192}), 197);
    test.open = false;
    ExpectMethodAgrees("Winograd 2x2", test);
  });
}

TEST(Conv, WinogradWithDilation) {
  OnEachTarget(5, [](Random& random) {
    const int64_t dilation = random.Int(2, 4);
    Sliding sliding =
        Square({random.Int(1, 2), random.Int(21, 27), random.Int(21, 27)}, 3);
    sliding.window.dilations = {dilation, dilation};
    sliding.window.pad_before = {dilation, random.Int(0, 5)};
    sliding.window.pad_after = {random.Int(0, 5), dilation};
    Case test = ConvCase(random, sliding, 47, 53);
    test.open = true;
    ExpectMethodAgrees("Winograd 4x4", test);
  });
}

TEST(Conv, WinogradAlongOneAxis) {
  OnEachTarget(24, [](Random& random) {
    const int64_t taps = random.Pick({3, 5, 7});
    const int rank = random.Pick({1, 2, 2});
    const int axis = static_cast<int>(random.Int(0, rank - 1));
    Sliding sliding = {.input = {random.Int(1, 2)}};
    Window& window = sliding.window;
    for (int i = 0; i < rank; ++i) {
      window.size.push_back(i == axis ? taps : 1);
      window.strides.push_back(1);
      window.dilations.push_back(random.Int(1, 3));
      window.pad_before.emplace_back(random.Int(0, window.size[i]));
      window.pad_after.emplace_back(random.Int(0, window.size[i]));
      sliding.input.push_back(i == axis ? random.Int(140, 150)
                                        : random.Int(1, 3));
    }
    const std::string outputs = taps == 7 ? "2" : "4";
    ExpectMethodAgrees(
        "Winograd " + (axis + 1 == rank ? "1x" + outputs : outputs + "x1"),
        ConvCase(random, sliding, random.Pick({125, 128}), 117));
  });
}

TEST(Conv, WinogradOfFiveTaps) {
  OnEachTarget(4, [](Random& random) {
    const Shape map = {random.Int(1, 2), random.Int(11, 14),
                       random.Int(11, 14)};
    ExpectMethodAgrees("Winograd 2x2",
                       ConvCase(random, Square(map, 5), 47, 53));
  });
}

TEST(Conv, ToFewerChannelsThanLanes) {
  OnEachTarget(30, [](Random& random) {
    const Shape map = {random.Int(1, 2), random.Int(1, 9), random.Int(1, 20)};
    const int64_t size = random.Pick({1, 3, 5});
    Sliding sliding = Square(map, size, size == 1 ? 1 : random.Int(1, 2));
    if (size == 1) sliding = {{}, map};
    ExpectMethodAgrees(size == 1 ? "packed" : "windowed",
                       ConvCase(random, sliding, random.Pick({3, 8, 33, 400}),
                                random.Int(1, 5)));
  });
}

TEST(Conv, OneRowOfManyColumns) {
  OnEachTarget(12, [](Random& random) {
    ExpectMethodAgrees("packed",
                       ConvCase(random, {{}, {1}}, random.Pick({2, 33, 385}),
                                random.Pick({64, 127, 128, 300, 1000})));
  });
}

TEST(Conv, WideWindows) {
  OnEachTarget(12, [](Random& random) {
    const int64_t taps = random.Pick({17, 39, 100});
    const Sliding sliding = {{{random.Int(1, 3), taps},
                              {1, random.Int(1, 3)},
                              {1, 1},
                              {random.Int(0, 3), random.Int(0, taps + 2)},
                              {2, taps}},
                             {random.Int(1, 2), 3, random.Int(1, 150)}};
    ExpectMethodAgrees("windowed", ConvCase(random, sliding, 3, 8));
    ExpectAgrees(ConvCase(random, sliding, 1, 1));
  });
}

TEST(Conv, TapByTapWhereManyTapsAreInThePadding) {
  OnEachTarget(15, [](Random& random) {
    Sliding sliding = {.input = {random.Int(1, 2)}};
    Window& window = sliding.window;
    for (const int axis : {0, 1}) {
      window.size.push_back(random.Pick({2, 3, 3}));
      window.strides.push_back(random.Pick({1, 1, 2}));
      window.dilations.push_back(random.Pick({5, 12, 36}));
      const int64_t before = random.Int(0, window.extent(axis) + 1);
      window.pad_before.emplace_back(before);
      window.pad_after.emplace_back(
          std::max<int64_t>(window.extent(axis) - 1 - before, 0));
      sliding.input.push_back(random.Int(1, 24));
    }
    ExpectMethodAgrees("tap by tap",
                       ConvCase(random, sliding, random.Pick({32, 39, 262}),
                                random.Pick({5, 67})));
  });
}

TEST(Conv, Groups) {
  Repeat(80, [](Random& random) {
    const int64_t groups = random.Pick({2, 3, 8});
    ExpectAgrees(ConvCase(random, AnySliding(random, random.Int(1, 3), false),
                          random.Pick({1, 2, 4, 5, 16}),
                          groups * random.Pick({2, 3, 4, 16}), groups));
  });
}

TEST(Conv, GroupsOfWholePanels) {
  OnEachTarget(16, [](Random& random) {
    const int64_t groups = random.Pick({2, 3});
    const Shape map = {random.Int(1, 2), random.Int(5, 9), random.Int(7, 12)};
    const int64_t size = random.Pick({1, 3, 3});
    ExpectMethodAgrees(
        "windowed",
        ConvCase(random, Square(map, size, size == 1 ? 1 : random.Int(1, 2)),
                 random.Pick({1, 5, 16, 50}), groups * random.Pick({64, 128}),
                 groups));
  });
}

TEST(Conv, Depthwise) {
  OnEachTarget(60, [](Random& random) {
    const int64_t channels = random.Pick({1, 3, 4, 7, 16, 24, 37});
    ExpectAgrees(ConvCase(random,
                          AnySliding(random, random.Int(1, 3), random.Coin()),
                          1, channels, channels));
  });
}

TEST(Conv, DepthwiseSquares) {
  OnEachTarget(160, [](Random& random) {
    const int64_t channels = random.Pick({16, 24, 37});
    Sliding sliding = Square({1, random.Int(1, 9), random.Int(1, 50)},
                             random.Pick({3, 5, 7}), random.Int(1, 2));
    sliding.window.dilations[1] = random.Pick({1, 1, 2, 3});
    const int64_t extent = sliding.window.extent(1);
    const int64_t before = random.Int(0, extent);
    sliding.window.pad_before[1] = before;
    sliding.window.pad_after[1] =
        std::max(random.Int(0, extent), extent - before - sliding.input[2]);
    ExpectAgrees(ConvCase(random, sliding, 1, channels, channels));
  });
}

TEST(Conv, DenseLayersOfAnyRank) {
  OnEachTarget(30, [](Random& random) {
    Shape rows(random.Int(0, 2));
    for (int64_t& size : rows) size = random.Pick({1, 2, 7, 50});
    ExpectAgrees(
        ConvCase(random, {{}, rows}, random.Int(1, 70), random.Int(1, 70)));
  });
}

TEST(Conv, CutIntoSlicesAndBlocks) {
  Repeat(3, [](Random& random) {
    ExpectAgrees(ConvCase(random, Square({2, 45, 31}, 3), 16, 40));
    ExpectAgrees(ConvCase(random, Square({1, 101, 64}, 7, 2), 3, 32));
    ExpectAgrees(ConvCase(random, Square({1, 15, 13}, 3), 72, 150));
    ExpectAgrees(ConvCase(random, Square({3, 7, 7}, 1), 300, 330));
    ExpectAgrees(ConvCase(random, Square({1, 27, 27}, 1, 2), 260, 384));
    ExpectAgrees(ConvCase(random, {{}, {1, 197}}, 384, 260));
  });
}

TEST(Conv, StridedPointwise) {
  Repeat(20, [](Random& random) {
    Sliding sliding =
        Square({random.Int(1, 3), random.Int(1, 16), random.Int(1, 16)}, 1);
    sliding.window.strides = {random.Int(1, 3), random.Int(1, 3)};
    ExpectAgrees(ConvCase(random, sliding, random.Pick({3, 32}), 20));
  });
}

TEST(Conv, LeavesTheThreadsArithmeticAsItWas) {
  Random random;
  ExpectAgrees(ConvCase(random, {{}, {4}}, 8, 8));
  const volatile float smallest_normal = std::numeric_limits<float>::min();
  EXPECT_GT(smallest_normal / 2, 0);
}

TEST(Conv, SlicesWhollyInThePadding) {
  Repeat(2, [](Random& random) {
    Sliding sliding = Square({1, 4, 30}, 3);
    sliding.window.pad_before[0] = sliding.window.pad_after[0] = 40;
    ExpectAgrees(ConvCase(random, sliding, 32, 32));
    sliding.input[1] = 0;
    ExpectAgrees(ConvCase(random, sliding, 8, 8));
  });
}

TEST(Conv, OneChannelIntoOneStridedColumn) {
  Random random;
  for (const int64_t width : {1, 2, 3, 4})
    ExpectAgrees(ConvCase(random, Square({1, 9, width}, 3, 4), 1, 5));
}

TEST(Conv, VastWindowsStridesAndPads) {
  constexpr int64_t kVast = 60000;
  Repeat(4, [](Random& random) {
    for (const Sliding& sliding : std::vector<Sliding>{
             {{{2048}, {512}, {1}, {1024}, {1024}}, {1, 3000}},
             {{{40, 40}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, {1, 40, 41}},
             {{{2, 2}, {kVast, kVast}, {1, 1}, {0, 0}, {0, 0}}, {1, 3, 3}},
             {{{2, 2}, {kVast, kVast}, {1, 1}, {kVast, kVast}, {0, 0}},
              {1, 3, 3}},
             {{{3, 3}, {1, 1}, {kVast, kVast}, {kVast, kVast}, {kVast, kVast}},
              {1, 3, 3}},
             {{{3, 3}, {1, 1}, {36, 36}, {36, 36}, {36, 36}}, {1, 17, 17}}}) {
      // Longer sums would lose more to rounding than the tolerance allows.
      const int64_t deepest = ElementCount(sliding.window.size) > 9 ? 2 : 16;
      ExpectAgrees(ConvCase(random, sliding, random.Coin() ? 1 : deepest, 5));
    }
  });
}

TEST(Conv, NanSurvivesRelu) {
  Random random;
  Case test = ConvCase(random, Square({1, 9, 9}, 3), 16, 16);
  std::get<op::Conv>(test.op).activation = {UnaryKind::kClamp, 0, INFINITY};
  test.inputs[0].mutable_values<float>()[700] = NAN;
  ExpectAgrees(test);
}

TEST(Conv, OneKernelServesManySizesAndPadsAtOnce) {
  Random random;
  Case test = ConvCase(random, Square({1, 8, 8}, 3), 64, 160);
  test.inputs.resize(3);
  auto& conv = std::get<op::Conv>(test.op);
  conv.residual = false;
  conv.window.pad_after[0] = Dim::Symbol("pad");
  test.open = true;
  const Kernel kernel = KernelOf(test);
  std::vector<std::jthread> threads;
  for (const int64_t side : {1, 4, 7, 7, 12}) {
    conv.window.pad_after[0] = 1 + side % 2;
    test.inputs[0] = random.Values({2, side, side + 1, 64});
    threads.emplace_back([&kernel, test] { ExpectKernelAgrees(kernel, test); });
  }
}

TEST(Conv, LetsGoOfTheOriginalFilters) {
  Random random;
  for (const int64_t groups : {1, 32}) {
    Case test = ConvCase(random, Square({1, 8, 8}, 3), 32 / groups, 32, groups);
    auto owner = std::make_shared<Tensor>(test.inputs[1]);
    const std::weak_ptr<Tensor> watch = owner;
    const size_t bytes = owner->byte_size();
    test.inputs[1] = {
        DType::kF32, owner->shape(),
        std::shared_ptr<std::byte>(owner, owner->mutable_bytes())};
    const Kernel kernel = KernelOf(test);
    owner.reset();
    test.inputs.clear();
    EXPECT_TRUE(watch.expired());
    EXPECT_EQ(kernel.absorbed_inputs.at(0), 1);
    EXPECT_GE(kernel.weight_bytes, bytes);
  }
}

TEST(Conv, NodesShareThePackedFormOfOneConstant) {
  Random random;
  Case test{.op = op::Conv{},
            .inputs = {random.Values({5, 32}),
                       random.Values({32, 32}, DType::kF32, 0.2F),
                       random.Values({32})},
            .tolerance = kSumTolerance};
  Builder builder(reference::Evaluate);
  const Value filters = builder.Constant(test.inputs[1]);
  const Value bias = builder.Constant(test.inputs[2]);
  Value x = builder.Input("x", {DType::kF32, {5, 32}});
  for (int i = 0; i < 2; ++i) x = builder.Emit(test.op, {x, filters, bias});
  builder.Output("y", x);
  const auto graph = std::move(builder).Finish().value();
  const auto backend = MakeBackend();
  const Kernel first =
      **backend->Prepare({*graph, graph->UseCounts(), graph->nodes()[0]});
  const Kernel second =
      **backend->Prepare({*graph, graph->UseCounts(), graph->nodes()[1]});
  EXPECT_GT(first.weight_bytes, 0);
  EXPECT_EQ(second.weight_bytes, 0);
  ExpectKernelAgrees(second, test);
}

TEST(Conv, DeclinesFiltersThatVary) {
  Random random;
  Case test = ConvCase(random, {{}, {4}}, 8, 8);
  test.constants.clear();
  const auto graph = GraphOf(test);
  EXPECT_FALSE(MakeBackend()
                   ->Prepare({*graph, graph->UseCounts(), graph->nodes()[0]})
                   .value());
}

TEST(OneDnn, StartsNoThreadsOfItsOwn) {
  const auto count_threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"),
                         {});
  };
  Random random;
  ExpectAgrees(
      {op::Binary{BinaryKind::kAdd}, {random.Values({2}), random.Values({2})}});
  const auto with_the_pool = count_threads();
  // A new thread, since OpenMP's team for an old one may exist already.
  std::thread([&] {
    ExpectAgrees(ConvCase(random, Square({1, 20, 20}, 3), 32, 32));
    ExpectAgrees({.op = op::MatMul{},
                  .inputs = {random.Values({200, 64}, DType::kF32, 0.2F),
                             random.Values({64, 200})},
                  .tolerance = kSumTolerance});
    EXPECT_LE(count_threads(), with_the_pool + 1);
  }).join();
}

}  // namespace
}  // namespace inferry::cpu
