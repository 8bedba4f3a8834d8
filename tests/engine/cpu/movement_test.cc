#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "engine/tensor/convert.h"
#include "tests/engine/cpu/harness.h"

namespace inferry::cpu {
namespace {

TEST(Transpose, AnyOrder) {
  Repeat(100, [](Random& random) {
    const int rank = random.Int(2, 5);
    Axes order(rank);
    std::iota(order.begin(), order.end(), 0);
    for (int i = 1; i < rank; ++i) std::swap(order[i], order[random.Int(0, i)]);
    Shape shape = random.AnyShape(rank);
    if (ElementCount(shape) < 2000) shape[random.Int(0, rank - 1)] *= 13;
    ExpectAgrees(
        {op::Transpose{order}, {random.Values(shape, random.AnyType())}});
  });
}

TEST(Transpose, StacksOfMatrices) {
  OnEachTarget(40, [](Random& random) {
    const Shape shape = {random.Pick({1, 3}),
                         random.Pick({2, 4, 5, 19, 97, 2500}),
                         random.Pick({1, 1, 3}), random.Pick({4, 7, 24, 101})};
    const Axes order =
        random.Pick<Axes>({{0, 2, 3, 1}, {0, 3, 1, 2}, {2, 3, 0, 1}});
    ExpectAgrees({op::Transpose{order}, {random.Values(shape)}});
  });
  OnEachTarget(1, [](Random& random) {
    ExpectAgrees({op::Transpose{{0, 2, 1}}, {random.Values({2, 2, 7501})}});
  });
}

TEST(Slice, StepsInBothDirections) {
  Repeat(100, [](Random& random) {
    const Shape shape = random.AnyShape(random.Int(1, 4));
    op::Slice slice;
    for (const int64_t size : shape) {
      const int64_t step = random.Pick({1, 1, 1, 2, 3, -1, -2});
      const int64_t skipped = random.Int(0, size / 2);
      slice.starts.emplace_back(step > 0 ? skipped : size - 1 - skipped);
      slice.steps.push_back(step);
      slice.sizes.emplace_back(CeilDiv(size - skipped, std::abs(step)));
    }
    ExpectAgrees({slice, {random.Values(shape, random.AnyType())}});
  });
}

TEST(Broadcast, AnyAxes) {
  Repeat(50, [](Random& random) {
    Shape shape = random.AnyShape(random.Int(1, 4));
    Shape input = random.Narrowed(shape);
    const int64_t axis = random.Int(0, std::ssize(shape) - 1);
    input[axis] = 1;
    ++shape[axis];
    ExpectAgrees({op::Broadcast{ToDims(shape)},
                  {random.Values(input, random.AnyType())}});
  });
}

TEST(Concat, PartsMayBeEmpty) {
  Repeat(80, [](Random& random) {
    Shape shape = random.AnyShape(random.Int(1, 4));
    const int axis = random.Int(0, shape.size() - 1);
    const DType dtype = random.AnyType();
    Case test{.op = op::Concat{axis}, .open = true};
    for (int64_t i = 0, longest = shape[axis]; i < 3; ++i) {
      shape[axis] = random.Int(0, longest);
      test.inputs.push_back(random.Values(shape, dtype));
    }
    ExpectAgrees(test);
  });
}

TEST(Pad, EveryModeWithCropping) {
  Repeat(120, [](Random& random) {
    using enum PadMode;
    Shape shape = random.AnyShape(random.Int(1, 3));
    op::Pad pad{random.Pick({kConstant, kEdge, kReflect, kWrap})};
    if (pad.mode == kConstant && random.Int(0, 5) == 0) shape.back() = 0;
    for (const int64_t size : shape) {
      const int64_t most = random.Coin() ? 0 : 3;
      const int64_t least = size > 2 && most > 0 ? -1 : 0;
      pad.before.emplace_back(random.Int(least, most));
      pad.after.emplace_back(random.Int(least, most));
    }
    const DType dtype = random.AnyType();
    ExpectAgrees(
        {pad, {random.Values(shape, dtype), random.Values({}, dtype)}});
  });
}

TEST(Gather, CountsFromEitherEnd) {
  Repeat(60, [](Random& random) {
    const Shape shape = random.AnyShape(random.Int(1, 3));
    const int axis = random.Int(0, shape.size() - 1);
    const Shape index_shape(random.Int(0, 2), random.Int(1, 3));
    std::vector<int64_t> indices(ElementCount(index_shape));
    for (int64_t& index : indices)
      index = random.Int(-shape[axis], shape[axis] - 1);
    ExpectAgrees({op::Gather{axis},
                  {random.Values(shape, random.AnyType()),
                   MakeTensor(DType::kI64, index_shape, indices).value()}});
  });
}

TEST(Gather, RefusesAnIndexOutOfRange) {
  for (const int64_t index : {int64_t{5}, int64_t{-6}, INT64_MIN}) {
    const std::vector<int64_t> indices = {0, index};
    const absl::Status status =
        StatusOfRun({op::Gather{0},
                     {Random().Values({5, 3}),
                      MakeTensor(DType::kI64, {2}, indices).value()}});
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
    EXPECT_NE(status.message().find(std::to_string(index)), std::string::npos);
  }
}

TEST(RoiAlign, BoxesOfAnySizeOnAndOffTheMap) {
  OnEachTarget(40, [](Random& random) {
    const int64_t boxes = random.Int(1, 6);
    std::vector<int64_t> pictures(boxes);
    for (int64_t& picture : pictures) picture = random.Int(0, 1);
    ExpectAgrees(
        {.op =
             op::RoiAlign{random.Int(1, 7), random.Int(1, 4), random.Int(0, 3),
                          random.Pick({1.0, 0.25}), random.Coin()},
         .inputs = {random.Values({2, random.Int(1, 12), random.Int(1, 12),
                                   random.Pick({1, 16, 37})}),
                    random.Values({boxes, 4}, DType::kF32, 20),
                    MakeTensor(DType::kI64, {boxes}, pictures).value()},
         .tolerance = 2e-6});
  });
}

TEST(RoiAlign, RefusesAMissingPictureAndABoundlessBox) {
  Random random;
  for (const auto& [picture, corner] :
       {std::pair<int64_t, float>{2, 1}, {-1, 1}, {0, 1e9}, {0, NAN}}) {
    EXPECT_EQ(
        StatusOfRun(
            {op::RoiAlign{2, 2, 0, 1, true},
             {random.Values({2, 4, 4, 3}),
              MakeTensor(DType::kF32, {1, 4},
                         std::vector<float>{0, 0, corner, corner})
                  .value(),
              MakeTensor(DType::kI64, {1}, std::vector{picture}).value()}})
            .code(),
        absl::StatusCode::kInvalidArgument);
  }
}

TEST(Resize, EveryFilterAndRule) {
  OnEachTarget(60, [](Random& random) {
    const int rank = random.Int(1, 4);
    op::Resize resize{
        .interpolation = static_cast<Interpolation>(random.Int(0, 2)),
        .coordinates = static_cast<op::Resize::Coordinates>(random.Int(0, 5)),
        .rounding = static_cast<op::Resize::Rounding>(random.Int(0, 3)),
        .antialias = random.Coin()};
    Shape shape;
    std::vector<float> scales;
    for (int i = 0; i < rank; ++i) {
      shape.push_back(random.Int(2, rank > 2 ? 7 : 70));
      scales.push_back(random.Pick({1.0F, 1.0F, 0.6F, 1.3F, 2.0F}));
      resize.dims.emplace_back(static_cast<int64_t>(shape[i] * scales[i]));
    }
    const DType dtype = resize.interpolation == Interpolation::kNearest
                            ? random.AnyType()
                            : DType::kF32;
    Case test{.op = resize,
              .inputs = {random.Values(shape, dtype)},
              .tolerance = 2e-6};
    if (random.Coin()) {
      test.inputs.push_back(MakeTensor(DType::kF32, {rank}, scales).value());
      if (random.Coin()) test.constants = {1};
    }
    ExpectAgrees(test);
  });
}

}  // namespace
}  // namespace inferry::cpu
